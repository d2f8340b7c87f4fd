//! Finds the response in what a POST was answered with.

use std::time::Duration;

use bytes::Bytes;

use super::session::Session;
use crate::backoff::{Backoff, LONGEST_RETRY_AFTER};
use crate::error::{Error, ErrorKind, Result};
use crate::runtime::{Instant, sleep};
use crate::transport::http::body::Body;
use crate::transport::http::events::{Bookmark, Event, Events};
use crate::transport::http::reply::Reply;
use crate::transport::{Inbox, Response};

const RESUMING: Backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(1));

/// How long resuming goes on while the server cannot be reached. While it answers, only the
/// request's own limits end that.
const UNREACHABLE_TIME: Duration = Duration::from_secs(5);

/// Reads the response to request `id`. With a session, a stream that breaks is resumed.
pub(super) async fn read(
    mut reply: Reply,
    id: Option<i64>,
    inbox: &Inbox,
    session: Option<&Session>,
) -> Result<Response> {
    let mut finder = ResponseFinder { id, inbox, stray_error: None };
    if reply.is_event_stream().await? {
        return Box::pin(finder.find_in_stream(reply.body, session)).await;
    }
    reply.body.request.clone_from(&inbox.pending);
    let body = reply.body.read(inbox.max_message_size).await?;
    finder.find_in_frame(&body).or(finder.stray_error).or_else(|| bare_error(&body)).ok_or_else(
        || {
            let message =
                format!("the server sent {} instead of the response", reply.describe(&body));
            Error::new(ErrorKind::InvalidResponse, message)
        },
    )
}

/// An error that lacks even "jsonrpc" is still plain enough as the body of a POST's reply.
fn bare_error(body: &Bytes) -> Option<Response> {
    Some(Response::new(body.clone())).filter(|response| response.error_code().is_some())
}

struct ResponseFinder<'a> {
    id: Option<i64>,
    inbox: &'a Inbox,
    /// An error with another id. It is taken for ours if nothing better comes.
    stray_error: Option<Response>,
}

impl ResponseFinder<'_> {
    fn find_in_frame(&mut self, frame: &Bytes) -> Option<Response> {
        let mut found = None;
        self.inbox.deliver(frame, |id, response| {
            if id.is_none_or(|id| id.as_number() == self.id) {
                found.get_or_insert(response);
            } else if response.error_code().is_some() {
                self.stray_error = Some(response);
            }
        });
        found
    }

    async fn find_in_stream(
        &mut self,
        mut body: Body,
        session: Option<&Session>,
    ) -> Result<Response> {
        let (mut bookmark, mut backoff) = (Bookmark::default(), RESUMING);
        loop {
            let cause = match self.find_in_events(body, &mut bookmark, &mut backoff).await {
                Err(cause) if cause.kind() == ErrorKind::ConnectionLost => cause,
                outcome => return outcome,
            };
            let resumable = bookmark.header().is_some() && self.stray_error.is_none();
            let Some(session) = session.filter(|_| resumable) else {
                return self.stray_error.take().ok_or(cause);
            };
            body = Box::pin(resume(session, &bookmark, &mut backoff)).await?;
        }
    }

    async fn find_in_events(
        &mut self,
        mut body: Body,
        bookmark: &mut Bookmark,
        backoff: &mut Backoff,
    ) -> Result<Response> {
        let mut events = Events::new(&mut body, self.inbox.max_message_size);
        events.request.clone_from(&self.inbox.pending);
        while let Some(event) = events.next(bookmark).await? {
            match event {
                Event::Message(frame) => {
                    backoff.reset();
                    if let Some(response) = self.find_in_frame(&frame) {
                        body.release();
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

async fn resume(session: &Session, bookmark: &Bookmark, backoff: &mut Backoff) -> Result<Body> {
    let (mut retry_after, mut last_reached) = (None, Instant::now());
    loop {
        sleep(backoff.fail(bookmark.retry.max(retry_after))).await;
        let fault = match session.get(bookmark).await {
            Ok(reply) if reply.is_labelled_event_stream() => return Ok(reply.body),
            Ok(_) => Error::new(ErrorKind::InvalidResponse, "the server sent no event stream"),
            Err(fault) => fault,
        };
        retry_after = fault.retry_after();
        if fault.status().is_some() {
            last_reached = Instant::now();
        }
        if !fault.may_pass()
            || retry_after > Some(LONGEST_RETRY_AFTER)
            || last_reached.elapsed() > UNREACHABLE_TIME
        {
            let message = format!("the stream broke and cannot be resumed: {fault}");
            return Err(Error::new(ErrorKind::ConnectionLost, message));
        }
    }
}
