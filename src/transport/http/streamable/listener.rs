//! Keeps a session's GET stream open.

use std::sync::Arc;

use http::StatusCode;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};

use super::session::Session;
use crate::error::Result;
use crate::transport::Inbox;
use crate::transport::http::events::{Bookmark, Event, Events};
use crate::transport::http::reply::Reply;
use crate::util::{HEALTHY, backoff};

/// How often a stream that was once open may be refused, before it is given up.
const MAX_REFUSALS: u32 = 10;

/// Starts the backoff at some 400 ms, since nobody is waiting for this stream.
const FIRST_STEP: u32 = 5;

/// Runs until the server turns out to offer no stream. `opened` is dropped after the first try.
pub(super) async fn listen(session: Arc<Session>, opened: oneshot::Sender<()>) {
    let mut opened = Some(opened);
    let mut bookmark = Bookmark::default();
    let (mut refusals_left, mut step) = (0, FIRST_STEP);
    loop {
        let began = Instant::now();
        let reply = Box::pin(session.get(&bookmark)).await;
        let first_try = opened.take().is_some();
        let mut retry_after = None;
        match reply {
            Ok(reply) if reply.is_labelled_event_stream() => {
                if !first_try && bookmark.header().is_none() {
                    session.inbox.missed();
                }
                refusals_left = MAX_REFUSALS;
                if relay(reply, &session.inbox, &mut bookmark)
                    .await
                    .is_err_and(|e| !e.is_retryable())
                {
                    // Resuming would only bring the same oversized event again.
                    bookmark.last_id.clear();
                }
            }
            Err(refusal) if refusal.is_retryable() => retry_after = refusal.retry_after(),
            Err(refusal)
                if refusals_left > 0
                    && refusal.status() != Some(StatusCode::METHOD_NOT_ALLOWED) =>
            {
                refusals_left -= 1;
                // Only a POST can tell whether the session is gone. This makes a `watch` send one.
                session.inbox.missed();
                bookmark.last_id.clear();
            }
            _ => return,
        }
        if began.elapsed() >= HEALTHY {
            step = FIRST_STEP;
        }
        let asked = bookmark.retry.max(retry_after).unwrap_or_default();
        sleep(asked.max(backoff(step))).await;
        step = step.saturating_add(1);
    }
}

async fn relay(reply: Reply, inbox: &Inbox, bookmark: &mut Bookmark) -> Result<()> {
    let mut events = Events::new(reply.into_chunks(), inbox.max_message_size);
    while let Some(event) = events.next(bookmark).await? {
        if let Event::Message(frame) = event {
            inbox.deliver(&frame, |_, _| {});
        }
    }
    Ok(())
}
