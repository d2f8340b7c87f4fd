//! Handlers that are kept from one input round to the next.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tokio_util::task::AbortOnDropHandle;

use super::errors::{internal_error, invalid_params};
use super::options::ServerOptions;
use super::random::random_id;
use super::rounds::Round;
use super::running::Running;
use super::shutdown::Lifetime;
use crate::protocol::RpcError;
use crate::util::lock;

/// A handler may be dropped only after the lock is released, since its destructors run then.
#[derive(Default)]
pub struct PausedCalls(Arc<Mutex<HashMap<String, Kept>>>);

pub struct Paused {
    pub running: Running,
    pub round: Round,
    pub fingerprint: [u8; 32],
}

struct Kept {
    call: Paused,
    _expiry: AbortOnDropHandle<()>,
}

impl PausedCalls {
    /// Gives the id that resumes the call.
    pub fn pause(
        &self,
        call: Paused,
        options: &ServerOptions,
        lifetime: &Lifetime,
    ) -> Result<String, RpcError> {
        let id = random_id().map_err(internal_error)?;
        let mut calls = lock(&self.0);
        if calls.len() >= options.max_paused_calls {
            let count = calls.len();
            return Err(internal_error(format!("{count} calls wait for input (max_paused_calls)")));
        }
        let (all, expired, ttl) = (Arc::downgrade(&self.0), id.clone(), options.request_state_ttl);
        let _expiry = lifetime.spawn_background(async move {
            tokio::time::sleep(ttl).await;
            drop(all.upgrade().map(|all| lock(&all).remove(&expired)));
        });
        calls.insert(id.clone(), Kept { call, _expiry });
        Ok(id)
    }

    pub fn resume(&self, id: &str, fingerprint: [u8; 32]) -> Result<Paused, RpcError> {
        let mut calls = lock(&self.0);
        let matches = calls.get(id).is_some_and(|kept| kept.call.fingerprint == fingerprint);
        let kept = if matches { calls.remove(id) } else { None };
        kept.map(|kept| kept.call).ok_or_else(|| {
            invalid_params(
                "the call that asked is not waiting here: it went on already, it expired \
                 (request_state_ttl), or it is on another replica",
            )
        })
    }

    pub fn clear(&self) {
        let _dropped_unlocked = std::mem::take(&mut *lock(&self.0));
    }
}
