//! Keeps a session's GET stream open.

use std::sync::Arc;
use std::time::Duration;

use scopeguard::guard;
use tokio::sync::oneshot;

use super::session::Session;
use crate::backoff::Backoff;
use crate::error::{Error, Result};
use crate::runtime::{Instant, sleep, timeout};
use crate::transport::http::events::{Bookmark, Event, Events};
use crate::transport::http::reply::Reply;

const REOPENING: Backoff = Backoff::new(Duration::from_millis(400), Duration::from_secs(30));

/// How long the response's head gets. It grows, as some servers send none before their first event.
const HEAD_TIME: Backoff = Backoff::new(Duration::from_secs(5), Duration::from_secs(600));

const HANDSHAKE_TIME: Duration = Duration::from_secs(2);

/// How often a stream that was once open may be refused, before it is given up.
const MAX_REFUSALS: u32 = 10;

/// Runs until the server turns out to offer no stream. `opened` is dropped after the first try.
pub(super) async fn listen(session: Arc<Session>, opened: oneshot::Sender<()>) {
    let _closed = guard((), |()| session.late_replies.close());
    let mut opened = Some(opened);
    let mut bookmark = Bookmark::default();
    let (mut refusals_left, mut reopening, mut head_times) = (0, REOPENING, HEAD_TIME);
    let mut head_time = head_times.fail(None);
    loop {
        let began = Instant::now();
        let open = || Box::pin(timeout(head_time, session.get(&bookmark)));
        let mut reply = open().await;
        // The first try races the end of the handshake, before which some servers refuse a stream.
        if opened.is_some()
            && matches!(&reply, Ok(Err(refusal)) if is_too_early(refusal))
            && timeout(HANDSHAKE_TIME, session.initialized.notified()).await.is_ok()
        {
            reply = open().await;
        }
        let first_try = opened.take().is_some();
        let mut retry_after = None;
        match reply {
            Ok(Ok(reply)) if reply.is_labelled_event_stream() => {
                if !first_try && bookmark.header().is_none() {
                    session.inbox.missed();
                }
                refusals_left = MAX_REFUSALS;
                if let Err(error) = relay(reply, &session, &mut bookmark).await
                    && !error.is_retryable()
                {
                    tracing::warn!(%error, "cannot read the stream of notifications");
                    // Resuming would only bring the same oversized event again.
                    bookmark.last_id.clear();
                }
            }
            Err(_silence) => head_time = head_times.fail(None),
            Ok(Err(fault)) if fault.may_pass() => retry_after = fault.retry_after(),
            Ok(Err(refusal)) if refusals_left > 0 && refusal.status().is_none_or(|s| s != 405) => {
                refusals_left -= 1;
                // Only a POST can tell whether the session is gone. This makes a `watch` send one.
                session.inbox.missed();
                bookmark.last_id.clear();
            }
            Ok(Err(error)) if !first_try => {
                session.inbox.missed();
                return tracing::warn!(%error, "gave up on the stream of notifications");
            }
            _ => return tracing::debug!("the server offers no stream of notifications"),
        }
        reopening.reset_if_healthy(began.elapsed());
        sleep(reopening.fail(bookmark.retry.max(retry_after))).await;
    }
}

/// 405 is how a server says that it has no stream at all.
fn is_too_early(refusal: &Error) -> bool {
    !refusal.may_pass() && refusal.status().is_some_and(|status| status != 405)
}

async fn relay(reply: Reply, session: &Session, bookmark: &mut Bookmark) -> Result<()> {
    let mut events = Events::new(reply.body, session.inbox.max_message_size);
    while let Some(event) = events.next(bookmark).await? {
        if let Event::Message(frame) = event {
            session
                .inbox
                .deliver(&frame, |id, response| session.late_replies.deliver(id, response));
        }
    }
    Ok(())
}
