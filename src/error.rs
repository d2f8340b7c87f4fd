//! The one error type.

use std::any::Any;
use std::fmt::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;

use crate::protocol::RpcError;

/// A result with this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Any error. Handlers and callbacks return it, so that `?` works on errors of your own.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Why something failed.
///
/// The message is complete by itself: it names the method, the cause and the server's message.
/// Secrets that the server was given, such as tokens and session ids, are blanked out of it.
/// [`source`](std::error::Error::source) gives the cause to a program: an [`std::io::Error`] for a
/// failure of the network, a file or a process, and the error that a callback of yours returned.
///
/// ```no_run
/// # async fn run(client: mcp_dial::Client) {
/// match client.call_tool("send_invoice", ()).await {
///     Ok(result) => println!("{}", result.text()),
///     Err(error) if error.may_have_run() => eprintln!("check before you send again: {error}"),
///     Err(error) => eprintln!("nothing was sent: {error}"),
/// }
/// # }
/// ```
#[derive(Clone, thiserror::Error)]
#[error(transparent)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, thiserror::Error)]
struct Details {
    kind: ErrorKind,
    message: String,
    method: Option<String>,
    rpc: Option<RpcError>,
    status: Option<StatusCode>,
    retry_after: Option<Duration>,
    may_have_run: bool,
    detail: Option<Arc<dyn Any + Send + Sync>>,
    #[source]
    cause: Option<Arc<BoxError>>,
}

/// What kind of failure an [`Error`] is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A URL, header, argument, file or setting of the caller's is wrong.
    InvalidInput,
    /// The server could not be reached, or its program could not be started.
    Connect,
    /// The connection broke, or the server's process ended.
    ConnectionLost,
    /// The server no longer knows the session.
    SessionExpired,
    /// A time limit passed.
    Timeout,
    /// A limit on size or count was passed.
    Limit,
    /// The server answered with an HTTP status that is no success. See [`Error::status`].
    Http,
    /// The server wants credentials or refused them, or a login failed.
    Unauthorized,
    /// The server answered with a JSON-RPC error. See [`Error::rpc`].
    Rpc,
    /// The server's answer makes no sense, or does not fit the type or schema asked for.
    InvalidResponse,
    /// The server shares no protocol version with the client, or its version lacks the method.
    Unsupported,
    /// The server asked for input, and the handler for it failed or is missing.
    Handler,
    /// The tool reported a failure.
    Tool,
    /// The server answered for another version than the one that the caller locked.
    VersionMismatch,
    /// The task or subscription was cancelled on the server.
    Cancelled,
    /// The client was closed.
    Closed,
    /// A local file or socket could not be used.
    Io,
    /// An [interceptor](crate::ClientBuilder::intercept) gave an error of its own, which is the
    /// [`detail`](Error::detail) as a [`BoxError`].
    Refused,
    /// The server was restarted since an earlier tool call, and has lost what that call left there,
    /// such as an open transaction. This call was not sent. Set the state up again, or just repeat it.
    Restarted,
}

impl Error {
    /// Makes an error, for a transport or authorizer of your own. It counts as one whose request
    /// may have run, unless its kind is `InvalidInput`, `Connect`, `SessionExpired`,
    /// `Restarted`, `Unauthorized` or `Refused`.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        use ErrorKind::*;
        Self(Box::new(Details {
            kind,
            message: message.into(),
            method: None,
            rpc: None,
            status: None,
            retry_after: None,
            may_have_run: !matches!(
                kind,
                InvalidInput | Connect | SessionExpired | Restarted | Unauthorized | Refused
            ),
            detail: None,
            cause: None,
        }))
    }

    /// Says whether the request may have run. The client sends a tool call again if it has not,
    /// so pass `false` only where that is certain.
    #[must_use]
    pub fn with_may_have_run(mut self, may_have_run: bool) -> Self {
        self.0.may_have_run = may_have_run;
        self
    }

    /// Reports the HTTP status that the server answered with, for a transport of your own.
    #[must_use]
    pub fn with_status(mut self, status: StatusCode) -> Self {
        self.0.status = Some(status);
        self
    }

    /// Reports the server's `Retry-After`. The client waits that long before it connects again.
    #[must_use]
    pub fn with_retry_after(mut self, wait: impl Into<Option<Duration>>) -> Self {
        self.0.retry_after = wait.into();
        self
    }

    /// Attaches a value for [`detail`](Self::detail) to find.
    #[must_use]
    pub fn with_detail(mut self, detail: impl Any + Send + Sync) -> Self {
        self.0.detail = Some(Arc::new(detail));
        self
    }

    /// What kind of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The JSON-RPC error that the server sent, if any.
    pub fn rpc(&self) -> Option<&RpcError> {
        self.0.rpc.as_ref()
    }

    /// The HTTP status, if the server answered with one that is no success.
    pub fn status(&self) -> Option<StatusCode> {
        self.0.status
    }

    /// How long the server asked callers to wait, by `Retry-After`.
    pub fn retry_after(&self) -> Option<Duration> {
        self.0.retry_after
    }

    /// Whether the failure may be temporary, so that a retry could work. Whether that is *safe* is
    /// another matter: see [`may_have_run`](Self::may_have_run).
    pub fn is_retryable(&self) -> bool {
        use ErrorKind::*;
        matches!(self.kind(), Connect | ConnectionLost | SessionExpired | Timeout)
            || self.status().is_some_and(|status| matches!(status.as_u16(), 408 | 429 | 502..=504))
    }

    /// Whether the server may have acted on the request. `false` means that it certainly has not.
    pub fn may_have_run(&self) -> bool {
        self.0.may_have_run
    }

    /// A typed value that comes with some errors, such as the failed result behind
    /// [`error_for_tool`](crate::protocol::CallToolResult::error_for_tool), or the
    /// [`std::io::Error`] of a program that would not start.
    pub fn detail<T: Any>(&self) -> Option<&T> {
        let attached = self.0.detail.as_deref().map(|detail| detail as &dyn Any);
        let cause = self.0.cause.as_deref();
        let io = cause.and_then(|cause| cause.downcast_ref::<std::io::Error>());
        let candidates = [attached, cause.map(|it| it as _), io.map(|it| it as _)];
        candidates.into_iter().flatten().find_map(<dyn Any>::downcast_ref)
    }

    /// An error whose message goes on with `cause` and the causes of that.
    pub(crate) fn caused_by(
        kind: ErrorKind,
        what: impl fmt::Display,
        cause: impl Into<BoxError>,
    ) -> Self {
        let cause = cause.into();
        Self::new(kind, with_causes(what, &*cause)).with_source(cause)
    }

    /// For a panic in one of the caller's callbacks.
    pub(crate) fn panicked(payload: Box<dyn Any + Send>) -> Self {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let cause = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message");
        Self::new(ErrorKind::InvalidInput, format!("a callback panicked: {cause}"))
    }

    pub(crate) fn closed() -> Self {
        Self::new(ErrorKind::Closed, "the client is closed").with_may_have_run(false)
    }

    pub(crate) fn lost_while_connecting() -> Self {
        Self::new(ErrorKind::ConnectionLost, "connecting was cut short").with_may_have_run(false)
    }

    pub(crate) fn too_large(limit: usize) -> Self {
        let message = format!("a message is over the limit of {limit} bytes (max_message_size)");
        Self::new(ErrorKind::Limit, message)
    }

    pub(crate) fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.0.kind = kind;
        self
    }

    /// `cause` must hold no secret, since it is not blanked.
    pub(crate) fn with_source(mut self, cause: impl Into<BoxError>) -> Self {
        self.0.cause = Some(Arc::new(cause.into()));
        self
    }

    /// Adds advice, or a second cause, to the message.
    pub(crate) fn and(mut self, more: impl fmt::Display) -> Self {
        let _ = write!(self.0.message, "; {more}");
        self
    }

    /// Names the method that failed, unless an inner step has named its own.
    pub(crate) fn during(mut self, method: &str) -> Self {
        self.0.method.get_or_insert_with(|| method.to_owned());
        self
    }

    /// Like [`is_retryable`](Self::is_retryable), for a stream that costs nothing to ask for again:
    /// any fault of the server counts, and so does a conflict with the stream before.
    pub(crate) fn may_pass(&self) -> bool {
        self.is_retryable()
            || self.status().is_some_and(|s| matches!(s.as_u16(), 409 | 500 | 505..))
    }

    pub(crate) fn has_code(&self, code: i64) -> bool {
        self.rpc().is_some_and(|rpc| rpc.code == code)
    }
}

impl From<RpcError> for Error {
    fn from(rpc: RpcError) -> Self {
        let message = format!("the server answered: {} (code {})", excerpt(&rpc.message), rpc.code);
        let mut error = Self::new(ErrorKind::Rpc, message);
        error.0.rpc = Some(rpc);
        error
    }
}

impl fmt::Display for Details {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(method) = &self.method {
            write!(f, "{method}: ")?;
        }
        if let Some(status) = self.status {
            write!(f, "HTTP {status}: ")?;
        }
        f.write_str(&self.message)
    }
}

/// Starts with the message, since this is what a `main` that returns the error prints.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self} [{:?}]", self.kind())
    }
}

/// `what`, followed by `cause` and the causes of that.
pub(crate) fn with_causes(
    what: impl fmt::Display,
    cause: &(dyn std::error::Error + 'static),
) -> String {
    // The message of one of ours has its causes already.
    let causes = std::iter::successors(Some(cause), |it| it.source().filter(|_| !it.is::<Error>()));
    causes.fold(what.to_string(), |message, cause| format!("{message}: {cause}"))
}

/// The start of what a server said, short enough for a message and with no control characters.
pub(crate) fn excerpt(text: &str) -> String {
    const LENGTH: usize = 1000;
    let mut chars = text.trim().chars().map(|c| if c.is_control() { ' ' } else { c });
    let start: String = chars.by_ref().take(LENGTH).collect();
    if chars.next().is_some() { start + "…" } else { start }
}
