use std::any::Any;
use std::path::PathBuf;

use async_trait::async_trait;
use futures::future::BoxFuture;
use http::HeaderValue;

use super::inbox::Inbox;
use super::outgoing::Outgoing;
use crate::error::{Error, Result};
use crate::protocol::ProtocolVersion;
use crate::wire::Response;

/// Carries messages between a client and a server.
///
/// The client does the protocol: negotiation, time limits, cancellation and sending again. A
/// transport moves bytes and reports what happened to them. If all replies share one channel,
/// [`Multiplexer`](super::Multiplexer) pairs them with their requests. For a plain byte stream, use [`Io`](super::Io) instead.
///
/// ```
/// use mcp_dial::transport::{Inbox, Outgoing, Response, Transport};
/// use mcp_dial::{Result, async_trait};
/// # async fn invoke(_: &[u8]) -> Result<Vec<u8>> { Ok(Vec::new()) }
///
/// /// A server behind a function call, such as a cloud function.
/// struct Function;
///
/// #[async_trait]
/// impl Transport for Function {
///     async fn start(&self, _inbox: Inbox) -> Result<()> {
///         Ok(())
///     }
///     async fn request(&self, request: Outgoing) -> Result<Response> {
///         invoke(request.body()).await.map(Response::new)
///     }
///     async fn send(&self, message: Outgoing) -> Result<()> {
///         invoke(message.body()).await.map(drop)
///     }
///     async fn close(&self) -> Result<()> {
///         Ok(())
///     }
/// }
/// ```
#[async_trait]
pub trait Transport: Any + Send + Sync {
    /// Opens the connection. It is called again, with a new inbox, after the connection was lost.
    async fn start(&self, inbox: Inbox) -> Result<()>;

    /// Sends a request and returns its response. Dropping the future abandons it.
    ///
    /// Mark an error [`with_may_have_run(false)`](Error::with_may_have_run) if the request
    /// certainly did not reach the server, and the client may send it again.
    async fn request(&self, request: Outgoing) -> Result<Response>;

    /// Sends a notification, or the answer to a server's request.
    async fn send(&self, message: Outgoing) -> Result<()>;

    /// Ends the connection, in bounded time.
    async fn close(&self) -> Result<()>;

    /// Like [`close`](Self::close), but leaves the server's session for another client to join.
    async fn detach(&self) -> Result<()> {
        self.close().await
    }

    /// Hears that a handshake or a resume has settled on `version`.
    async fn established(&self, _version: &ProtocolVersion) -> Result<()> {
        Ok(())
    }

    /// Hears that the server refused both discovery and the handshake. A transport that knows
    /// another way to reach it starts that and returns `Ok`, and the client asks again.
    async fn fall_back(&self, refusal: Error, _inbox: Inbox) -> Result<()> {
        Err(refusal)
    }

    /// A new transport to the same server for another user, whose calls bring this `Authorization`.
    /// It must share no session and no cookie with this one. With `None`, those calls use this one.
    fn for_authorization(&self, _authorization: &HeaderValue) -> Option<Box<dyn Transport>> {
        None
    }

    /// The id of the server's session, if it keeps one.
    fn session_id(&self) -> Option<String> {
        None
    }

    /// What a server that is still starting has printed, such as a prompt to sign in. The client
    /// adds it to the message of a timeout.
    fn startup_output(&self) -> Option<String> {
        None
    }

    /// Where the server is, for spans and metrics.
    fn location(&self) -> Option<Location> {
        None
    }

    /// What the client needs to know of this transport. It is asked often.
    fn properties(&self) -> Properties {
        Properties::default()
    }
}

/// Where a [`Transport`] reaches its server.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Location {
    /// At the other end of a pipe, as a child process is.
    Pipe,
    /// Over HTTP, through this Unix socket or named pipe.
    Socket(PathBuf),
    /// Over HTTP on a network.
    Http {
        /// The domain name or IP address.
        host: String,
        /// The port.
        port: u16,
    },
}

/// What sets transports apart. The default describes a pipe.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Properties {
    /// Each request has a stream of its own, which dropping it closes. In 2026-07-28 that is how
    /// a request is cancelled.
    pub cancels_by_drop: bool,
    /// [`Outgoing::headers`] reach the server.
    pub carries_headers: bool,
    /// A number that changes when the caller's credentials do, or `None` if they may differ with
    /// each request. Results are cached for one such number only.
    pub identity: Option<u64>,
}

impl Default for Properties {
    fn default() -> Self {
        Self { cancels_by_drop: false, carries_headers: false, identity: Some(0) }
    }
}

#[async_trait]
impl Transport for Box<dyn Transport> {
    async fn start(&self, inbox: Inbox) -> Result<()> {
        (**self).start(inbox).await
    }

    // Spelled out, as `async fn` would box the future a second time.
    fn request<'a: 'f, 'f>(&'a self, request: Outgoing) -> BoxFuture<'f, Result<Response>> {
        (**self).request(request)
    }

    async fn send(&self, message: Outgoing) -> Result<()> {
        (**self).send(message).await
    }

    async fn close(&self) -> Result<()> {
        (**self).close().await
    }

    async fn detach(&self) -> Result<()> {
        (**self).detach().await
    }

    async fn established(&self, version: &ProtocolVersion) -> Result<()> {
        (**self).established(version).await
    }

    async fn fall_back(&self, refusal: Error, inbox: Inbox) -> Result<()> {
        (**self).fall_back(refusal, inbox).await
    }

    fn for_authorization(&self, authorization: &HeaderValue) -> Option<Box<dyn Transport>> {
        (**self).for_authorization(authorization)
    }

    fn session_id(&self) -> Option<String> {
        (**self).session_id()
    }

    fn startup_output(&self) -> Option<String> {
        (**self).startup_output()
    }

    fn location(&self) -> Option<Location> {
        (**self).location()
    }

    fn properties(&self) -> Properties {
        (**self).properties()
    }
}
