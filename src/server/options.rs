//! A server's settings and limits.

use std::time::Duration;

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
    pub(super) max_message_size: usize,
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
            max_message_size: 16 << 20,
            max_requests: 16_384,
            max_sessions: 1024,
            max_tasks: 1024,
            session_idle_timeout: Duration::from_secs(30 * 60),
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
    /// and requests without the header are always accepted.
    pub fn allow_origin(mut self, origin: impl Into<String>) -> Self {
        self.origins.push(origin.into());
        self
    }

    /// The largest message that is accepted, in bytes. The default is 16 MiB.
    pub fn max_message_size(self, max_message_size: usize) -> Self {
        Self { max_message_size, ..self }
    }

    /// The most requests in progress at once, over all clients. The default is 16,384.
    pub fn max_requests(self, max_requests: usize) -> Self {
        Self { max_requests, ..self }
    }

    /// The most open sessions on one HTTP endpoint. The default is 1,024.
    pub fn max_sessions(self, max_sessions: usize) -> Self {
        Self { max_sessions, ..self }
    }

    /// The most tasks that are kept. The oldest finished one makes room for a new one, and if all
    /// are running the new one is refused. The default is 1,024.
    pub fn max_tasks(self, max_tasks: usize) -> Self {
        Self { max_tasks, ..self }
    }

    /// How long a session with no request and no open stream is safe from being ended. The
    /// default is 30 minutes.
    pub fn session_idle_timeout(self, session_idle_timeout: Duration) -> Self {
        Self { session_idle_timeout, ..self }
    }

    /// How long running calls may go on after `shutdown`, or after the end of standard input. The
    /// default is 5 seconds.
    pub fn shutdown_timeout(self, shutdown_timeout: Duration) -> Self {
        Self { shutdown_timeout, ..self }
    }

    /// How long clients may cache the tool list (2026-07-28). The default is not at all.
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
}

/// A duration as the protocol writes it: in milliseconds, and exact in JavaScript.
pub(super) fn millis(duration: Duration) -> u64 {
    duration.as_millis().min((1 << f64::MANTISSA_DIGITS) - 1) as u64
}
