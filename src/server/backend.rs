//! The seam between the protocol and what a server offers.

use std::sync::Arc;

use async_trait::async_trait;
use futures::StreamExt;
use futures::stream::BoxStream;

use super::request::Request;
use super::request::caller::Caller;
use crate::protocol::{Notification, RawJson, RpcError, ServerCapabilities, SubscriptionFilter};

/// Answers requests as they come, for a server whose offer depends on the caller or lives
/// elsewhere, as a gateway's does. Serve it with
/// [`Server::from_backend`](super::Server::from_backend). A [`Registry`](super::Registry) is one.
///
/// The server does the rest: transports, revisions, sessions, limits, input rounds and tasks.
///
/// ```
/// use mcp_dial::protocol::{RawJson, RpcError, Tool};
/// use mcp_dial::server::{Backend, Caller, Description, JsonSchema, Request, Server};
/// use mcp_dial::{async_trait, json};
///
/// struct WhoAmI(Tool);
///
/// #[async_trait]
/// impl Backend for WhoAmI {
///     async fn describe(&self, _: &Caller) -> Result<Description, RpcError> {
///         let mut description = Description::default();
///         description.capabilities.tools = Some(Default::default());
///         Ok(description)
///     }
///
///     async fn handle(&self, request: Request) -> Result<RawJson, RpcError> {
///         match request.method() {
///             "tools/list" => request.page([&self.0], |tool| &tool.name),
///             "tools/call" if request.name() == self.0.name => {
///                 request.admit(&self.0).await?;
///                 let name = request.caller().identity().map_or("nobody", |it| it.name());
///                 Ok(json!({"content": [{"type": "text", "text": name}]}).into())
///             }
///             "tools/call" => Err(RpcError::new(RpcError::INVALID_PARAMS, "no such tool")),
///             _ => Err(RpcError::new(RpcError::METHOD_NOT_FOUND, "no such method")),
///         }
///     }
/// }
///
/// let server = Server::from_backend("who", "1.0", WhoAmI(Tool::new("whoami", JsonSchema::new())));
/// ```
#[async_trait]
pub trait Backend: Send + Sync + 'static {
    /// What this caller is offered. It answers `initialize` and `server/discover`, and decides
    /// which parts of a `subscriptions/listen` are acknowledged.
    async fn describe(&self, caller: &Caller) -> Result<Description, RpcError>;

    /// Answers every request but those of the lifecycle, of subscriptions and of tasks. Methods
    /// outside the specification come here too, and so does `logging/setLevel`, which the server
    /// has already applied and which may be refused as unknown. A cancelled request is dropped.
    ///
    /// The result may be written in any revision. The server changes only what the caller's
    /// revision demands, and leaves the other bytes as they are. For a 2026-07-28 caller the result
    /// may be `input_required`; see [`Request::request_state`]. An error is sent as it is.
    async fn handle(&self, request: Request) -> Result<RawJson, RpcError>;

    /// The changes that `filter` names, from now until the stream is dropped. By default there are
    /// none. The stream is read only as fast as the client reads, so it should merge repeats.
    ///
    /// It is called for each `subscriptions/listen`, which ends when the stream does. For a session
    /// of the older revisions it is called once for the lists, and once for each resource.
    async fn watch(
        &self,
        caller: &Caller,
        filter: SubscriptionFilter,
    ) -> Result<BoxStream<'static, Notification>, RpcError> {
        let _ = (caller, filter);
        Ok(futures::stream::pending().boxed())
    }

    /// Hears a session's notifications, such as `notifications/roots/list_changed`, apart from
    /// cancellations. It must not block.
    fn notified(&self, caller: &Caller, notification: Notification) {
        let _ = (caller, notification);
    }

    /// Whether a load balancer should send requests here, which `GET /ready` tells it. It must not
    /// block.
    fn is_ready(&self) -> bool {
        true
    }
}

#[async_trait]
impl<B: Backend + ?Sized> Backend for Arc<B> {
    async fn describe(&self, caller: &Caller) -> Result<Description, RpcError> {
        B::describe(self, caller).await
    }

    fn is_ready(&self) -> bool {
        B::is_ready(self)
    }

    async fn handle(&self, request: Request) -> Result<RawJson, RpcError> {
        B::handle(self, request).await
    }

    async fn watch(
        &self,
        caller: &Caller,
        filter: SubscriptionFilter,
    ) -> Result<BoxStream<'static, Notification>, RpcError> {
        B::watch(self, caller, filter).await
    }

    fn notified(&self, caller: &Caller, notification: Notification) {
        B::notified(self, caller, notification);
    }
}

/// What a [`Backend`] offers to one caller.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Description {
    /// The server sets `logging` and the capabilities for tasks itself.
    pub capabilities: ServerCapabilities,
    /// Advice for a model. [`ServerOptions::instructions`](super::ServerOptions::instructions) wins
    /// over it.
    pub instructions: Option<String>,
}
