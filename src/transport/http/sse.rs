//! The HTTP+SSE transport of 2024-11-05: one stream for all replies, and a POST for each message.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::{Stream, TryFutureExt};
use http::{HeaderMap, HeaderValue, StatusCode};

use super::address::Address;
use super::endpoint::{Endpoint, HttpRequest};
use super::events::{Bookmark, Event, Events};
use super::options::Options;
use crate::error::{Error, ErrorKind, Result};
use crate::runtime::AbortOnDropHandle;
use crate::transport::while_started::WhileStarted;
use crate::transport::{Inbox, Location, Multiplexer, Outgoing, Properties, Response, Transport};
use crate::util::spawn;
use crate::wire::{self, Message, Secrets};

/// How much is read of a body that should have been a stream, to say what it was.
const DESCRIBED_SIZE: usize = 256 * 1024;

/// The HTTP+SSE transport, which Streamable HTTP replaced. [`Http`](super::Http) falls back to it
/// by itself.
#[must_use]
pub struct Sse {
    endpoint: Arc<Endpoint>,
    running: WhileStarted<(Arc<Channel>, AbortOnDropHandle<()>)>,
}

struct Channel {
    multiplexer: Multiplexer,
    post_to: Address,
    /// Those that opened the stream.
    secrets: Secrets,
    /// The [identity](Endpoint::identity) that opened it.
    owner: u64,
}

impl Sse {
    /// Checks the URL of the event stream. Nothing is sent yet.
    pub fn new(url: impl AsRef<str>) -> Result<Self> {
        Endpoint::new(url.as_ref()).map(Arc::new).map(Self::at)
    }

    http_options!();

    pub(super) fn at(endpoint: Arc<Endpoint>) -> Self {
        Self { endpoint, running: WhileStarted::default() }
    }

    fn options(&mut self) -> &mut Options {
        &mut Arc::make_mut(&mut self.endpoint).options
    }

    fn end_stream(&self) {
        if let Some((channel, _reader)) = self.running.take() {
            let closed = Error::new(ErrorKind::ConnectionLost, "the stream was closed");
            channel.multiplexer.fail(closed);
        }
    }

    async fn post(&self, channel: &Channel, message: &Outgoing) -> Result<Secrets> {
        let inbox = channel.multiplexer.inbox().for_request(message);
        let (headers, body) = (message.headers.clone(), message.body.clone());
        let mut request = HttpRequest::post(headers, body, message.pending.is_some());
        request.session_owner = Some(channel.owner);
        let reply = self.endpoint.send(&channel.post_to, request, &inbox).await?;
        let mut reply = reply.success(&inbox).await?;
        let secrets = reply.body.secrets.clone();
        // Some servers put the response here, and leave the stream silent.
        if message.id.is_none()
            || reply.status != StatusCode::OK
            || reply.is_labelled_event_stream()
        {
            reply.body.release();
        } else if let Ok(body) = reply.body.read(inbox.max_message_size).await
            && let Message::Response { id: Some(_) } = wire::classify(&body)
        {
            channel.multiplexer.receive(&body);
        }
        Ok(secrets)
    }
}

#[async_trait]
impl Transport for Sse {
    async fn start(&self, inbox: Inbox) -> Result<()> {
        self.end_stream();
        let request = HttpRequest::get_events(HeaderMap::new(), true);
        let address = &self.endpoint.address;
        let mut reply = self.endpoint.send(address, request, &inbox).await?.success(&inbox).await?;
        if !reply.is_event_stream().await? {
            let body = reply.body.read(DESCRIBED_SIZE).await.unwrap_or_default();
            let message =
                format!("the server sent {} instead of an event stream", reply.describe(&body));
            return Err(Error::new(ErrorKind::InvalidResponse, message));
        }

        let base = reply.redirected_to.filter(|url| url.origin() == address.url.origin());
        let (secrets, owner) = (reply.body.secrets.clone(), reply.identity);
        let mut events = Events::new(reply.body, inbox.max_message_size);
        let multiplexer = Multiplexer::new(inbox);
        let reference = relay(&mut events, &multiplexer).await?;
        let post_to =
            Address::resolve(base.as_deref().unwrap_or(&address.url), &reference, &secrets)?;
        let channel =
            Arc::new(Channel { multiplexer: multiplexer.clone(), post_to, secrets, owner });
        let guard = multiplexer.fail_on_drop();
        let reader = spawn(async move {
            let _guard = guard;
            loop {
                if let Err(cause) = relay(&mut events, &multiplexer).await {
                    break multiplexer.fail(cause);
                }
            }
        });
        self.running.set((channel, reader));
        Ok(())
    }

    async fn request(&self, request: Outgoing) -> Result<Response> {
        let channel = self.running.get(|(channel, _)| channel.clone())?;
        let mut secrets = channel.secrets.clone();
        secrets.add_headers(&request.headers);
        let post = self.post(&channel, &request).map_ok(|sent| secrets.extend(&sent));
        let mut response = channel.multiplexer.request(&request, post).await?;
        response.secrets = secrets;
        Ok(response)
    }

    async fn send(&self, message: Outgoing) -> Result<()> {
        let channel = self.running.get(|(channel, _)| channel.clone())?;
        channel.multiplexer.send(self.post(&channel, &message).map_ok(drop)).await
    }

    async fn close(&self) -> Result<()> {
        self.end_stream();
        self.endpoint.settle().await;
        Ok(())
    }

    fn for_authorization(&self, authorization: &HeaderValue) -> Option<Box<dyn Transport>> {
        Some(Box::new(Self::at(self.endpoint.for_authorization(authorization))))
    }

    fn location(&self) -> Option<Location> {
        self.endpoint.location()
    }

    fn properties(&self) -> Properties {
        self.endpoint.properties(false)
    }
}

/// Passes messages on until an `endpoint` event comes, and returns what that names.
async fn relay(
    events: &mut Events<impl Stream<Item = Result<Bytes>> + Unpin>,
    multiplexer: &Multiplexer,
) -> Result<String> {
    let mut bookmark = Bookmark::default();
    while let Some(event) = events.next(&mut bookmark).await? {
        match event {
            Event::Message(frame) => multiplexer.receive(&frame),
            Event::Endpoint(reference) => return Ok(reference),
            Event::Other => {}
        }
    }
    Err(Error::new(ErrorKind::ConnectionLost, "the server ended the event stream"))
}

impl fmt::Debug for Sse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sse").field("origin", &self.endpoint).finish_non_exhaustive()
    }
}
