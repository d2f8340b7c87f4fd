//! The ways to reach a server, and the trait for adding your own.
//!
//! | Transport | Reaches |
//! | --- | --- |
//! | [`Http`] | a URL, finding out which of the next two it is |
//! | [`StreamableHttp`] | a Streamable HTTP endpoint |
//! | [`Sse`] | an HTTP+SSE endpoint of 2024-11-05 |
//! | [`Stdio`] | a program, started as a child process |
//! | [`Io`] | any byte stream, such as a socket |
//! | [`InProcess`] | a server in the same program |

mod http;
mod in_process;
mod inbox;
mod io;
mod multiplexer;
mod outbox;
mod pipe;
mod secrets;
mod slot;
mod stdio;

use std::any::Any;

use async_trait::async_trait;
use url::Url;

pub use self::http::{Attempt, Authorizer, Http, Sse, StreamableHttp, Verdict};
#[cfg(feature = "oauth")]
pub(crate) use self::http::{Configure, client_builder as http_client_builder, is_loopback};
pub use crate::wire::{Outgoing, Response};
pub use in_process::{InProcess, InProcessServer};
pub(crate) use inbox::Receiver;
pub use inbox::{Inbox, Pause};
pub use io::Io;
pub use multiplexer::Multiplexer;
pub use stdio::Stdio;

use crate::error::{Error, Result};
use crate::protocol::ProtocolVersion;

/// Carries messages between a client and a server.
///
/// The client does the protocol: negotiation, time limits, cancellation and sending again. A
/// transport moves bytes and reports what happened to them. If all replies share one channel,
/// [`Multiplexer`] pairs them with their requests. For a plain byte stream, use [`Io`] instead.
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

    /// The id of the server's session, if it keeps one.
    fn session_id(&self) -> Option<String> {
        None
    }

    /// What the client needs to know of this transport. It is asked often.
    fn properties(&self) -> Properties {
        Properties::default()
    }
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

/// What a client can connect to: any [`Transport`], or a URL, which stands for [`Http`].
pub trait IntoTransport {
    /// Makes the transport.
    fn into_transport(self) -> Result<Box<dyn Transport>>;
}

impl<T: Transport> IntoTransport for T {
    fn into_transport(self) -> Result<Box<dyn Transport>> {
        Ok(Box::new(self))
    }
}

macro_rules! url_stands_for_http {
    ($($url:ty),*) => {$(
        impl IntoTransport for $url {
            fn into_transport(self) -> Result<Box<dyn Transport>> {
                Http::new(self)?.into_transport()
            }
        }
    )*};
}

url_stands_for_http!(&str, String, &String, Url, &Url);

#[async_trait]
impl Transport for Box<dyn Transport> {
    async fn start(&self, inbox: Inbox) -> Result<()> {
        (**self).start(inbox).await
    }

    async fn request(&self, request: Outgoing) -> Result<Response> {
        (**self).request(request).await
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

    fn session_id(&self) -> Option<String> {
        (**self).session_id()
    }

    fn properties(&self) -> Properties {
        (**self).properties()
    }
}
