//! A server's settings and limits.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;

use super::auth::{Identity, Secrets};

/// The settings of a [`Server`](super::Server) or a
/// [`StreamableHttpService`](super::StreamableHttpService).
///
/// ```
/// # use mcp_dial::server::{Server, ServerOptions};
/// let options = ServerOptions::new().allow_host("tools.example.com").max_sessions(100);
/// let server = Server::new("tools", "1.0").with_options(options);
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct ServerOptions {
    pub(super) instructions: Option<String>,
    pub(super) hosts: Vec<String>,
    pub(super) origins: Vec<String>,
    pub(super) secrets: Secrets,
    pub(super) page_size: usize,
    pub(super) max_message_size: usize,
    max_buffered_bytes: Option<usize>,
    pub(super) max_capabilities_size: usize,
    pub(super) max_head_size: usize,
    pub(super) max_batch_size: usize,
    pub(super) max_id_size: usize,
    pub(super) max_paused_calls: usize,
    pub(super) stall_timeout: Duration,
    pub(super) connection_idle_timeout: Duration,
    pub(super) request_state_ttl: Duration,
    pub(super) max_requests: usize,
    pub(super) max_sessions: usize,
    pub(super) max_tasks: usize,
    pub(super) session_idle_timeout: Duration,
    pub(super) shutdown_timeout: Duration,
    pub(super) list_ttl: Duration,
    pub(super) task_ttl: Duration,
    pub(super) task_poll_interval: Duration,
}

impl Default for ServerOptions {
    fn default() -> Self {
        Self {
            instructions: None,
            hosts: Vec::new(),
            origins: Vec::new(),
            secrets: Secrets::default(),
            page_size: usize::MAX,
            max_message_size: 16 << 20,
            max_buffered_bytes: None,
            max_capabilities_size: 64 << 10,
            max_head_size: 128 << 10,
            max_batch_size: crate::wire::Message::MAX_BATCH,
            max_id_size: 4 << 10,
            max_paused_calls: 1024,
            stall_timeout: Duration::from_secs(30),
            connection_idle_timeout: Duration::from_secs(120),
            request_state_ttl: Duration::from_secs(30 * 60),
            max_requests: 16_384,
            max_sessions: 1024,
            max_tasks: 1024,
            session_idle_timeout: Duration::ZERO,
            shutdown_timeout: Duration::from_secs(5),
            list_ttl: Duration::ZERO,
            task_ttl: Duration::from_secs(60 * 60),
            task_poll_interval: Duration::from_millis(250),
        }
    }
}

impl ServerOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Advice for a model on how to use the server.
    pub fn instructions(self, instructions: impl Into<String>) -> Self {
        Self { instructions: Some(instructions.into()), ..self }
    }

    /// Accepts this name, without a port, in the `Host` header; `*` accepts any. `localhost` and
    /// IP addresses are always accepted, since DNS rebinding cannot produce them.
    pub fn allow_host(mut self, host: impl Into<String>) -> Self {
        self.hosts.push(host.into());
        self
    }

    /// Accepts this `Origin`, such as `https://app.example.com`; `*` accepts any. Loopback origins
    /// and requests without the header are always accepted. Only an origin that is named here gets
    /// the CORS headers that let its pages read replies.
    pub fn allow_origin(mut self, origin: impl Into<String>) -> Self {
        self.origins.push(origin.into());
        self
    }

    /// Requires a bearer token on HTTP, and accepts this one as the [`Identity`] called `name`.
    /// Call it once for each token. An empty token admits nobody.
    pub fn bearer_token(mut self, name: impl AsRef<str>, token: impl AsRef<str>) -> Self {
        self.secrets.add_token(token.as_ref(), Identity::new(name));
        self
    }

    /// Requires a bearer token on HTTP, and asks `verify` whose it is. `None` refuses it with
    /// status 401, and an error with 503, after which a client keeps its token. It is asked at
    /// every request, except for a [fixed token](Self::bearer_token).
    pub fn verify_bearer<V, F>(mut self, verify: V) -> Self
    where
        V: Fn(String) -> F + Send + Sync + 'static,
        F: Future<Output = Result<Option<Identity>, crate::BoxError>> + Send + 'static,
    {
        self.secrets.verify = Some(Arc::new(move |token| verify(token).boxed()));
        self
    }

    /// Requires a bearer token on HTTP, accepts those of the resource's issuer, and tells clients
    /// how to get one. It allows the resource's host. A [fixed token](Self::bearer_token) and
    /// [`verify_bearer`](Self::verify_bearer) are asked first; give their identities names that no
    /// subject has.
    #[cfg(feature = "oauth")]
    pub fn protected_resource(mut self, resource: super::ProtectedResource) -> Self {
        self.hosts.extend(resource.domain().map(str::to_owned));
        self.secrets.resource = Some(Arc::new(resource));
        self
    }

    /// The key that signs `requestState` (HMAC-SHA256), which ties it to its caller and request and
    /// makes it expire. By default each process makes its own, so give every replica the same 32
    /// random bytes. Keys from further calls are accepted but do not sign, which allows changing
    /// the key.
    pub fn request_state_key(mut self, key: impl AsRef<[u8]>) -> Self {
        self.secrets.state_keys.push(key.as_ref().to_vec());
        self
    }

    /// How long a client has for one input round. The default is 30 minutes.
    pub fn request_state_ttl(self, request_state_ttl: Duration) -> Self {
        Self { request_state_ttl, ..self }
    }

    /// The most entries in one page of a listing. By default a listing is one page, since some
    /// clients read no more.
    pub fn page_size(self, page_size: usize) -> Self {
        Self { page_size: page_size.max(1), ..self }
    }

    /// The most memory for the messages of all HTTP clients, as text and decoded, and for their
    /// results until those are read. Since they are copied, a message of more than 128 KiB counts
    /// twice while it arrives, and a result of more than 2 MiB counts twice. On a pipe it limits each
    /// message alone. The results of tasks have as much again. The default is 128 MiB, or 8 times
    /// [`max_message_size`](Self::max_message_size) if that is more.
    pub fn max_buffered_bytes(self, max_buffered_bytes: usize) -> Self {
        Self { max_buffered_bytes: Some(max_buffered_bytes), ..self }
    }

    /// The most memory for the decoded capabilities that a session keeps. The default is 64 KiB.
    pub fn max_capabilities_size(self, max_capabilities_size: usize) -> Self {
        Self { max_capabilities_size, ..self }
    }

    /// The largest head of an HTTP request, in bytes. A larger one gets status 431. The default is
    /// 128 KiB, and the least is 8 KiB.
    pub fn max_head_size(self, max_head_size: usize) -> Self {
        Self { max_head_size: max_head_size.max(8 << 10), ..self }
    }

    /// The most messages in a batch. The default is 10,000.
    pub fn max_batch_size(self, max_batch_size: usize) -> Self {
        Self { max_batch_size, ..self }
    }

    /// The longest id of a request, in bytes. Every response repeats it, even one that refuses a
    /// request for lack of memory. The default is 4 KiB.
    pub fn max_id_size(self, max_id_size: usize) -> Self {
        Self { max_id_size, ..self }
    }

    /// The most handlers that are [kept](super::Request::keep_between_rounds) between input rounds.
    /// The default is 1,024.
    pub fn max_paused_calls(self, max_paused_calls: usize) -> Self {
        Self { max_paused_calls, ..self }
    }

    /// How long a client may take to start its first request, to send each 64 KiB of a body, or to
    /// read any of a reply. Then its connection is closed. The default is 30 seconds.
    pub fn stall_timeout(self, stall_timeout: Duration) -> Self {
        Self { stall_timeout, ..self }
    }

    /// How long an HTTP connection stays open between requests. The default of 2 minutes is longer
    /// than common clients keep one, so that a request does not cross with the close.
    pub fn connection_idle_timeout(self, connection_idle_timeout: Duration) -> Self {
        Self { connection_idle_timeout, ..self }
    }

    /// The largest message that is accepted, in bytes. The default is 16 MiB.
    pub fn max_message_size(self, max_message_size: usize) -> Self {
        Self { max_message_size, ..self }
    }

    /// The most requests and subscriptions in progress at once, over all clients. An HTTP session
    /// that has many is refused the last sixteenth. The default is 16,384.
    pub fn max_requests(self, max_requests: usize) -> Self {
        Self { max_requests, ..self }
    }

    /// The most open sessions on one HTTP endpoint. The default is 1,024.
    pub fn max_sessions(self, max_sessions: usize) -> Self {
        Self { max_sessions, ..self }
    }

    /// The most tasks that are kept. One that was cancelled or whose result was read makes room
    /// for a new one, and if there is none the new one is refused. The default is 1,024.
    pub fn max_tasks(self, max_tasks: usize) -> Self {
        Self { max_tasks, ..self }
    }

    /// How long a session with no request and no open stream is safe from being ended to make room
    /// for a new one, at [`max_sessions`](Self::max_sessions). By default it is not.
    pub fn session_idle_timeout(self, session_idle_timeout: Duration) -> Self {
        Self { session_idle_timeout, ..self }
    }

    /// How long running calls may go on after `shutdown`, or after the end of standard input. The
    /// default is 5 seconds.
    pub fn shutdown_timeout(self, shutdown_timeout: Duration) -> Self {
        Self { shutdown_timeout, ..self }
    }

    /// How long clients may cache a listing (2026-07-28). The default is not at all.
    pub fn list_ttl(self, list_ttl: Duration) -> Self {
        Self { list_ttl, ..self }
    }

    /// How long after its creation a task is stopped and forgotten. The default is an hour.
    pub fn task_ttl(self, task_ttl: Duration) -> Self {
        Self { task_ttl, ..self }
    }

    /// How long clients are asked to wait between polls of a task. The default is 250 ms.
    pub fn task_poll_interval(self, task_poll_interval: Duration) -> Self {
        Self { task_poll_interval, ..self }
    }

    pub(super) fn buffer_limit(&self) -> usize {
        self.max_buffered_bytes.unwrap_or(self.max_message_size.saturating_mul(8).max(128 << 20))
    }
}

/// A duration as the protocol writes it: in milliseconds, and exact in JavaScript.
pub(super) fn millis(duration: Duration) -> u64 {
    duration.as_millis().min((1 << f64::MANTISSA_DIGITS) - 1) as u64
}
