//! Streamable HTTP: each message is a POST, answered by JSON or by a stream of events.

mod answer;
mod late_replies;
mod listener;
mod session;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use http::{HeaderValue, StatusCode};
use tokio::sync::oneshot;

use self::session::Session;
use super::endpoint::{Endpoint, secret};
use super::options::Options;
use crate::error::{ErrorKind, Result};
use crate::protocol::{ProtocolVersion, method};
use crate::runtime::{AbortOnDropHandle, timeout};
use crate::transport::while_started::WhileStarted;
use crate::transport::{Inbox, Location, Outgoing, Properties, Response, Transport};
use crate::util::spawn;
use crate::wire::headers::{self, SESSION_ID};

/// The Streamable HTTP transport, with or without sessions. [`Http`](super::Http) is the same, but
/// falls back to HTTP+SSE.
///
/// ```no_run
/// # async fn run(token: &str) -> mcp_dial::Result<()> {
/// use mcp_dial::{Client, StreamableHttp};
///
/// let transport = StreamableHttp::new("https://example.com/mcp")?.bearer_token(token);
/// let client = Client::connect(transport).await?;
/// # Ok(()) }
/// ```
#[must_use]
pub struct StreamableHttp {
    pub(super) endpoint: Arc<Endpoint>,
    joined: Option<HeaderValue>,
    continuous_listening: bool,
    listen_timeout: Duration,
    close_timeout: Duration,
    session: WhileStarted<Arc<Session>>,
    listener: WhileStarted<AbortOnDropHandle<()>>,
}

impl StreamableHttp {
    /// Checks the URL. Nothing is sent yet.
    pub fn new(url: impl AsRef<str>) -> Result<Self> {
        Ok(Self {
            endpoint: Arc::new(Endpoint::new(url.as_ref())?),
            joined: None,
            continuous_listening: true,
            listen_timeout: Duration::from_secs(1),
            close_timeout: Duration::from_secs(2),
            session: WhileStarted::default(),
            listener: WhileStarted::default(),
        })
    }

    http_options!();

    /// Names a session for [`Client::resume`](crate::Client::resume) to join. Without that call,
    /// the client starts a new session as usual.
    #[doc(alias = "WithSession")]
    pub fn session(mut self, id: impl AsRef<str>) -> Self {
        match headers::parse(SESSION_ID.as_str(), id.as_ref()) {
            Ok((_, id)) => self.joined = Some(id),
            Err(mistake) => self.options().mistake = Some(mistake),
        }
        self
    }

    /// Sets whether to keep a GET stream open, on which a server with sessions sends what belongs
    /// to no request. On by default. It has no effect in 2026-07-28.
    #[doc(alias = "WithContinuousListening")]
    pub fn continuous_listening(mut self, listen: bool) -> Self {
        self.continuous_listening = listen;
        self
    }

    /// Sets how long connecting waits for the GET stream to open. The default is 1 s.
    pub fn listen_timeout(mut self, timeout: Duration) -> Self {
        self.listen_timeout = timeout;
        self
    }

    /// Sets how long closing waits for the server to end the session. The default is 2 s.
    pub fn close_timeout(mut self, timeout: Duration) -> Self {
        self.close_timeout = timeout;
        self
    }

    pub(super) fn options(&mut self) -> &mut Options {
        &mut Arc::make_mut(&mut self.endpoint).options
    }

    fn current(&self) -> Result<Arc<Session>> {
        self.session.get(|session| session.clone())
    }
}

#[async_trait]
impl Transport for StreamableHttp {
    async fn start(&self, inbox: Inbox) -> Result<()> {
        self.endpoint.stack()?;
        inbox.note_secrets(&self.endpoint.fixed_secrets());
        self.listener.take();
        let id = if self.current().is_ok() { None } else { self.joined.clone() };
        self.session.set(Session::new(self.endpoint.clone(), inbox, id).into());
        Ok(())
    }

    async fn request(&self, request: Outgoing) -> Result<Response> {
        let session = self.current()?;
        let (id, inbox) = (request.id, session.inbox.for_request(&request));
        let initializes = request.method() == Some(method::INITIALIZE);
        let resumable = !request.version().is_some_and(ProtocolVersion::is_modern);
        let late_reply = id.and_then(|id| session.late_replies.register(id));
        let reply = session.post(request, &inbox).await?;
        let opened = initializes.then(|| {
            let id = reply.headers.get(SESSION_ID).filter(|id| !id.is_empty());
            Arc::new(session.with_id(id.map(secret), reply.identity))
        });
        if let Some(opened) = &opened {
            self.session.get(|current| *current = opened.clone())?;
        }
        let session = resumable.then_some(opened.as_deref().unwrap_or(&session));
        let late_reply = late_reply.filter(|_| reply.status == StatusCode::ACCEPTED);
        let secrets = reply.body.secrets.clone();
        let mut response = match (answer::read(reply, id, &inbox, session).await, late_reply) {
            (Err(none), Some(late)) if none.kind() == ErrorKind::InvalidResponse => {
                late.wait().await.ok_or(none)?
            }
            (response, _) => response?,
        };
        response.secrets = secrets;
        Ok(response)
    }

    async fn send(&self, message: Outgoing) -> Result<()> {
        let session = self.current()?;
        let inbox = session.inbox.for_request(&message);
        let ends_handshake = message.method() == Some(method::INITIALIZED);
        let reply = session.post(message, &inbox).await;
        if ends_handshake {
            session.initialized.notify_one();
        }
        reply.map(|reply| reply.body.release())
    }

    async fn established(&self, version: &ProtocolVersion) -> Result<()> {
        let session = self.session.get(|session| {
            let id = session.id.clone().filter(|_| !version.is_modern());
            let mut settled = session.with_id(id, session.owner);
            settled.version = Some(headers::encode(version.as_str()));
            *session = Arc::new(settled);
            session.clone()
        })?;
        if self.continuous_listening && !version.is_modern() {
            let (opened, opening) = oneshot::channel();
            session.late_replies.open();
            self.listener.set(spawn(listener::listen(session, opened)));
            // A server drops what it sends before the stream is there.
            let _ = timeout(self.listen_timeout, opening).await;
        }
        Ok(())
    }

    async fn close(&self) -> Result<()> {
        self.listener.take();
        // A session that was named, but never joined, is not ours to end.
        let is_ours =
            |session: &Arc<Session>| session.version.is_some() || session.id != self.joined;
        if let Some(session) = self.session.take().filter(is_ours) {
            let _ = timeout(self.close_timeout, session.delete()).await;
        }
        self.endpoint.settle().await;
        Ok(())
    }

    async fn detach(&self) -> Result<()> {
        self.listener.take();
        self.session.take();
        self.endpoint.settle().await;
        Ok(())
    }

    fn for_authorization(&self, authorization: &HeaderValue) -> Option<Box<dyn Transport>> {
        Some(Box::new(Self {
            endpoint: self.endpoint.for_authorization(authorization),
            joined: None,
            session: WhileStarted::default(),
            listener: WhileStarted::default(),
            ..*self
        }))
    }

    fn session_id(&self) -> Option<String> {
        Some(self.current().ok()?.id.as_ref()?.to_str().ok()?.to_owned())
    }

    fn location(&self) -> Option<Location> {
        self.endpoint.location()
    }

    fn properties(&self) -> Properties {
        self.endpoint.properties(true)
    }
}

impl fmt::Debug for StreamableHttp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StreamableHttp").field("origin", &self.endpoint).finish_non_exhaustive()
    }
}
