//! Finds the response in what a POST was answered with.

use std::time::Duration;

use bytes::Bytes;
use tokio::time::{Instant, sleep};

use super::session::Session;
use crate::error::{Error, ErrorKind, Result};
use crate::transport::http::events::{Bookmark, Event, Events};
use crate::transport::http::reply::{Reply, describe, release};
use crate::transport::{Inbox, Response};
use crate::util::backoff;

/// How many resumptions in a row may fail, or end at once with nothing to show.
const MAX_FRUITLESS: u32 = 3;
const AT_ONCE: Duration = Duration::from_secs(1);

/// Reads the response to request `id`. With a session, a stream that breaks is resumed.
pub(super) async fn read(
    mut reply: Reply,
    id: Option<i64>,
    inbox: &Inbox,
    session: Option<&Session>,
) -> Result<Response> {
    let mut search = Search { id, inbox, stray_error: None };
    let secrets = reply.secrets.clone();
    let response = if reply.is_event_stream().await? {
        Box::pin(search.in_stream(reply, session)).await?
    } else {
        let body = reply.body(inbox.max_message_size).await?;
        search.in_frame(&body).or(search.stray_error).or_else(|| bare_error(&body)).ok_or_else(
            || {
                let sent = describe(&secrets.redact(&body));
                let message = format!("the server sent {sent} instead of the response");
                Error::new(ErrorKind::InvalidResponse, message)
            },
        )?
    };
    Ok(secrets.redact_error(response))
}

/// An error that lacks even "jsonrpc" is still plain enough as the body of a POST's reply.
fn bare_error(body: &Bytes) -> Option<Response> {
    Some(Response::new(body.clone())).filter(|response| response.error().is_some())
}

struct Search<'a> {
    id: Option<i64>,
    inbox: &'a Inbox,
    /// An error with another id. It is taken for ours if nothing better comes.
    stray_error: Option<Response>,
}

impl Search<'_> {
    fn in_frame(&mut self, frame: &Bytes) -> Option<Response> {
        let mut found = None;
        self.inbox.deliver(frame, |id, response| {
            if id.is_none_or(|id| id.as_number() == self.id) {
                found.get_or_insert(response);
            } else if response.error().is_some() {
                self.stray_error = Some(response);
            }
        });
        found
    }

    async fn in_stream(&mut self, first: Reply, session: Option<&Session>) -> Result<Response> {
        let mut bookmark = Bookmark::default();
        let (mut reply, mut fruitless) = (Result::<Reply>::Ok(first), 0);
        loop {
            let began = Instant::now();
            let cause = match reply {
                Ok(reply) => match self.in_events(reply, &mut bookmark, &mut fruitless).await {
                    Err(cause) if cause.kind() == ErrorKind::ConnectionLost => cause,
                    outcome => return outcome,
                },
                Err(refusal) => {
                    let message = format!("the stream broke and cannot be resumed: {refusal}");
                    let cause = Error::new(ErrorKind::ConnectionLost, message);
                    if !refusal.is_retryable() || refusal.retry_after().is_some() {
                        return Err(cause);
                    }
                    cause
                }
            };
            fruitless = if began.elapsed() < AT_ONCE { fruitless + 1 } else { 1 };
            let resumable = bookmark.header().is_some() && fruitless <= MAX_FRUITLESS;
            let Some(session) = session.filter(|_| resumable && self.stray_error.is_none()) else {
                return self.stray_error.take().ok_or(cause);
            };
            sleep(bookmark.retry.unwrap_or_default().max(backoff(fruitless + 1))).await;
            reply = Box::pin(session.get(&bookmark)).await;
        }
    }

    async fn in_events(
        &mut self,
        reply: Reply,
        bookmark: &mut Bookmark,
        fruitless: &mut u32,
    ) -> Result<Response> {
        let mut chunks = reply.into_chunks();
        let mut events = Events::new(&mut chunks, self.inbox.max_message_size);
        while let Some(event) = events.next(bookmark).await? {
            *fruitless = 0;
            match event {
                Event::Message(frame) => {
                    if let Some(response) = self.in_frame(&frame) {
                        release(chunks);
                        return Ok(response);
                    }
                }
                Event::Endpoint(_) => {
                    let message = "the server speaks HTTP+SSE, so use `Sse` or `Http`";
                    return Err(Error::new(ErrorKind::InvalidResponse, message));
                }
                Event::Other => {}
            }
        }
        Err(Error::new(ErrorKind::ConnectionLost, "the stream ended before the response"))
    }
}
