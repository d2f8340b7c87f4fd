//! Sends a request again where that is safe.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::{Caller, Connection, Request};
use crate::error::{Error, ErrorKind, Result};
use crate::protocol::{RpcError, method};
use crate::util::backoff;
use crate::wire::Response;

const MAX_ATTEMPTS: u32 = 4;

/// A `Retry-After` longer than this is reported to the caller instead of waited out.
pub(super) const LONGEST_WAIT: Duration = Duration::from_secs(10);

impl Connection {
    /// Sends a request, healing the connection first if need be. It is sent again only if it
    /// never ran, if it only reads, or if the caller said that it may be.
    pub async fn send(
        self: &Arc<Self>,
        request: &Request,
        caller: &Arc<Caller>,
    ) -> Result<Response> {
        let is_the_call = request.method == caller.options.method;
        let mut silence = self.request_timeout();
        silence.0 = caller.options.request_timeout.unwrap_or(silence.0);
        let mut failures = 0;
        loop {
            let link = self.link().await?;
            let ran_before = caller.may_have_run();
            caller.may_have_run.store(ran_before || is_the_call, Relaxed);
            let error = match self.exchange(&link, request, caller, silence).await {
                Ok(response) => {
                    link.proven.store(true, Relaxed);
                    return Ok(response);
                }
                Err(error) => error,
            };
            if !error.may_have_run() {
                caller.may_have_run.store(ran_before, Relaxed);
            }

            let outdated =
                error.has_code(RpcError::UNSUPPORTED_PROTOCOL_VERSION) && !error.may_have_run();
            if outdated {
                self.outdate(&link, &error);
            }
            failures += 1;
            let passing = outdated && self.settings.healing || self.may_recover(&error);
            let safe = !error.may_have_run()
                || method::is_repeatable(&request.method)
                || is_the_call && caller.options.idempotent;
            match wait_after(&error, failures).filter(|_| passing && safe) {
                Some(Duration::ZERO) => {}
                Some(wait) => Box::pin(tokio::time::sleep(wait)).await,
                None => return Err(error),
            }
        }
    }

    /// Sends a notification, healing the connection first if need be.
    pub async fn send_notification(
        self: &Arc<Self>,
        request: &Request,
        caller: &Caller,
    ) -> Result<()> {
        let mut failures = 0;
        loop {
            let link = self.link().await?;
            caller.may_have_run.store(true, Relaxed);
            let Err(error) = self.notify(&link, request, caller).await else { return Ok(()) };
            caller.may_have_run.store(error.may_have_run(), Relaxed);
            failures += 1;
            let again = !error.may_have_run() && self.may_recover(&error);
            tokio::time::sleep(wait_after(&error, failures).filter(|_| again).ok_or(error)?).await;
        }
    }
}

/// How long to wait before the next attempt, if there is to be one.
fn wait_after(error: &Error, failures: u32) -> Option<Duration> {
    let wait = backoff(failures).max(error.retry_after().unwrap_or_default());
    // Trying again after a timeout would multiply the limit that the caller set.
    (failures < MAX_ATTEMPTS && wait <= LONGEST_WAIT && error.kind() != ErrorKind::Timeout)
        .then_some(wait)
}
