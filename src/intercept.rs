#![doc = include_str!("guide/links.md")]
#![doc = include_str!("../docs/guide/extending.md")]

use std::any::Any;
use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use futures::future::BoxFuture;
use http::HeaderMap;

use crate::error::Result;
use crate::protocol::{
    ClientCapabilities, ExactObject, InputRequest, JsonObject, Notification, RawJson, RpcError,
    Task, method,
};
use crate::wire::Secrets;

/// A request of the caller's, before the client has done anything with it.
#[derive(Clone)]
pub struct Request {
    pub(crate) method: Cow<'static, str>,
    pub(crate) params: Vec<(String, RawJson)>,
    pub(crate) meta: ExactObject,
    pub(crate) headers: HeaderMap,
    pub(crate) relay: Option<Arc<dyn Relay>>,
}

impl Request {
    /// The method, such as `tools/call`. It is the same in every revision: a ping is always `ping`.
    pub fn method(&self) -> &str {
        &self.method
    }

    /// The tool, prompt, resource or task that it is about.
    pub fn name(&self) -> Option<String> {
        self.param(method::name_parameter(&self.method).unwrap_or("uri"))?.parse().ok()
    }

    /// The parameters other than `_meta`, in order.
    pub fn params(&self) -> impl Iterator<Item = (&str, &RawJson)> {
        self.params.iter().map(|(name, value)| (name.as_str(), value))
    }

    /// One parameter, such as `arguments`.
    pub fn param(&self, name: &str) -> Option<&RawJson> {
        self.params().find_map(|(key, value)| (key == name).then_some(value))
    }

    /// Adds or replaces a parameter. For `_meta`, use [`meta_mut`](Self::meta_mut).
    pub fn set_param(&mut self, name: impl Into<String>, value: impl Into<RawJson>) {
        let name = name.into();
        self.remove_param(&name);
        self.params.push((name, value.into()));
    }

    /// Takes a parameter out.
    pub fn remove_param(&mut self, name: &str) -> Option<RawJson> {
        let index = self.params.iter().position(|(key, _)| key == name)?;
        Some(self.params.remove(index).1)
    }

    /// What was set with [`Call::meta`](crate::Call::meta).
    pub fn meta(&self) -> &JsonObject {
        &self.meta
    }

    /// Changes the `_meta` of every request that this one leads to.
    pub fn meta_mut(&mut self) -> &mut JsonObject {
        &mut self.meta
    }

    /// What was set with [`Call::header`](crate::Call::header).
    pub fn headers(&self) -> &HeaderMap {
        &self.headers
    }

    /// Changes the HTTP headers of every request that this one leads to. Secrets among them
    /// are kept out of errors.
    pub fn headers_mut(&mut self) -> &mut HeaderMap {
        &mut self.headers
    }

    /// The relay of a [forwarded](crate::Client::forward) request, if it is a `T`.
    pub fn relay<T: Relay>(&self) -> Option<&T> {
        let relay: &dyn Any = self.relay.as_deref()?;
        relay.downcast_ref()
    }
}

/// Leaves out the parameters and headers, which may hold secrets.
impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request").field("method", &self.method).finish_non_exhaustive()
    }
}

/// The interceptors that were added later, and after them the client itself.
#[derive(Clone)]
pub struct Next(Arc<dyn Fn(Request) -> BoxFuture<'static, Result<RawJson>> + Send + Sync>);

impl Next {
    pub(crate) fn new(
        run: impl Fn(Request) -> BoxFuture<'static, Result<RawJson>> + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(run))
    }

    /// Passes a request on, and gives its final result as the server wrote it. Each run of a tool
    /// call runs the tool.
    pub async fn run(&self, request: Request) -> Result<RawJson> {
        (self.0)(request).await
    }
}

impl fmt::Debug for Next {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Next").finish_non_exhaustive()
    }
}

/// Stands for the other client, whose request is [forwarded](crate::Client::forward).
///
/// It gets what the wire ties to that request. What it does not tie, such as a legacy server's
/// input requests on stdio, goes to the client's own handlers and callbacks.
#[async_trait]
pub trait Relay: Any + Send + Sync {
    /// What a 2026-07-28 request declares, in place of the client's own capabilities.
    fn capabilities(&self) -> ClientCapabilities;

    /// Answers an input request in place of the client's handlers. Neither side is checked.
    async fn answer(&self, question: InputRequest) -> Result<RawJson, RpcError>;

    /// Takes a log message, the end of an elicitation or a notification outside the specification,
    /// in place of the client's callbacks. Keep it brief.
    fn notified(&self, notification: &Notification) {
        let _ = notification;
    }

    /// Is told of the task that a tool call has become, and then of each poll of it.
    async fn task_seen(&self, task: &Task) {
        let _ = task;
    }

    /// Is told how many bytes have come of the message that is being read on the request's own
    /// HTTP stream. An error ends the call, so that a gateway can bound its memory.
    fn receiving(&self, bytes: usize) -> Result<()> {
        let _ = bytes;
        Ok(())
    }

    /// Whether an `input_required` result ends the call, for the other client to answer.
    fn takes_input_rounds(&self) -> bool {
        false
    }

    /// Whether to ask a 2025-11-25 server for a task where the tool leaves the choice.
    fn prefers_task(&self) -> bool {
        false
    }
}

/// One JSON-RPC message on the wire.
pub struct Message<'a> {
    pub(crate) direction: Direction,
    pub(crate) bytes: &'a [u8],
    pub(crate) secrets: Secrets,
}

/// Which way a [`Message`] goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Direction {
    /// From the client to the server.
    Sent,
    /// From the server to the client.
    Received,
}

impl Message<'_> {
    /// Which way it goes.
    pub fn direction(&self) -> Direction {
        self.direction
    }

    /// The message, without the framing of its transport.
    pub fn bytes(&self) -> &[u8] {
        self.bytes
    }

    /// The message with the connection's secrets blanked out: tokens, cookies, session ids, and the
    /// keys among the headers, the URL and a child's arguments and variables.
    pub fn redacted(&self) -> String {
        self.secrets.redact_json(&String::from_utf8_lossy(self.bytes))
    }
}

impl fmt::Debug for Message<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Message({:?}, {} bytes)", self.direction, self.bytes.len())
    }
}
