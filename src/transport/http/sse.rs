//! The HTTP+SSE transport of 2024-11-05: one stream for all replies, and a POST for each message.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::{Stream, TryFutureExt};
use http::HeaderMap;
use url::Url;

use super::endpoint::{Endpoint, HttpRequest};
use super::events::{Bookmark, Event, Events};
use super::options::Options;
use super::reply::{describe, release};
use crate::error::{Error, ErrorKind, Result};
use crate::transport::secrets::Secrets;
use crate::transport::slot::Slot;
use crate::transport::{Inbox, Multiplexer, Outgoing, Properties, Response, Transport};
use crate::util::Background;

/// How much is read of a body that should have been a stream, to say what it was.
const GLANCE: usize = 256 * 1024;

/// The HTTP+SSE transport, which Streamable HTTP replaced. [`Http`](super::Http) falls back to it
/// by itself.
#[must_use]
pub struct Sse {
    endpoint: Arc<Endpoint>,
    running: Slot<(Arc<Channel>, Background)>,
}

struct Channel {
    multiplexer: Multiplexer,
    post_to: Url,
    /// Those that opened the stream.
    secrets: Secrets,
}

impl Sse {
    /// Checks the URL of the event stream. Nothing is sent yet.
    pub fn new(url: impl AsRef<str>) -> Result<Self> {
        Endpoint::new(url.as_ref()).map(Arc::new).map(Self::at)
    }

    http_options!();

    pub(super) fn at(endpoint: Arc<Endpoint>) -> Self {
        Self { endpoint, running: Slot::default() }
    }

    fn options(&mut self) -> &mut Options {
        &mut Arc::make_mut(&mut self.endpoint).options
    }

    async fn post(&self, channel: &Channel, message: &Outgoing) -> Result<Secrets> {
        let inbox = channel.multiplexer.inbox().for_request(message);
        let (headers, body) = (message.headers.clone(), message.body.clone());
        let request = HttpRequest::post(headers, body, message.call.is_some());
        let reply = self.endpoint.send(&channel.post_to, request, &inbox).await?;
        let reply = reply.success_in_session().await.inspect_err(|error| {
            if error.kind() == ErrorKind::SessionExpired {
                channel.multiplexer.fail(error.clone());
            }
        })?;
        let secrets = reply.secrets.clone();
        release(reply.into_chunks());
        Ok(secrets)
    }
}

#[async_trait]
impl Transport for Sse {
    async fn start(&self, inbox: Inbox) -> Result<()> {
        self.close().await?;
        let request = HttpRequest::get_events(HeaderMap::new(), true);
        let mut reply =
            self.endpoint.send(&self.endpoint.url, request, &inbox).await?.success().await?;
        if !reply.is_event_stream().await? {
            let body = reply.body(GLANCE).await.unwrap_or_default();
            let sent = describe(&reply.secrets.redact(&body));
            let message = format!("the server sent {sent} instead of an event stream");
            return Err(Error::new(ErrorKind::InvalidResponse, message));
        }

        let (base, secrets) = (reply.url().clone(), reply.secrets.clone());
        let mut events = Events::new(reply.into_chunks(), inbox.max_message_size);
        let multiplexer = Multiplexer::new(inbox);
        let post_to = self.endpoint.resolve(&base, &relay(&mut events, &multiplexer).await?)?;
        let channel = Arc::new(Channel { multiplexer: multiplexer.clone(), post_to, secrets });
        let guard = multiplexer.fail_on_drop();
        let reader = Background::spawn(async move {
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
        let response = channel.multiplexer.request(&request, post).await?;
        Ok(secrets.redact_error(response))
    }

    async fn send(&self, message: Outgoing) -> Result<()> {
        let channel = self.running.get(|(channel, _)| channel.clone())?;
        channel.multiplexer.send(self.post(&channel, &message).map_ok(drop)).await
    }

    async fn close(&self) -> Result<()> {
        if let Some((channel, _reader)) = self.running.take() {
            channel
                .multiplexer
                .fail(Error::new(ErrorKind::ConnectionLost, "the stream was closed"));
        }
        Ok(())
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
