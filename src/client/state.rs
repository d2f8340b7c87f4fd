//! What the clones of a client share, and how it takes the connection's events.

use std::sync::Arc;

use futures::future::{BoxFuture, FutureExt, TryFutureExt};

use super::answered::Answered;
use super::cache::Cache;
use super::listeners::Listeners;
use super::task_notices::TaskNotices;
use super::tool_index::ToolIndex;
use crate::connection::{CallState, Connection, Host};
use crate::error::{BoxError, Error, Result};
use crate::intercept::{self, Next};
use crate::protocol::{InputRequest, Notification, RawJson, RequestId, RpcError, method};

pub(super) type Interceptor =
    Arc<dyn Fn(intercept::Request, Next) -> BoxFuture<'static, Result<RawJson>> + Send + Sync>;

/// The caller's handlers, which answer a server's request however it arrived.
pub(super) trait Answerer: Send + Sync {
    fn answer<'a>(
        &'a self,
        core: Arc<ClientState>,
        id: RequestId,
        request: &'a InputRequest,
        origin: Option<Arc<CallState>>,
        is_likely_repeat: bool,
    ) -> BoxFuture<'a, Result<RawJson, BoxError>>;
}

pub(super) struct ClientState {
    pub connection: Connection,
    pub interceptors: Vec<Interceptor>,
    pub handlers: Box<dyn Answerer>,
    pub listeners: Listeners,
    pub cache: Cache,
    pub tools: ToolIndex,
    pub answered: Answered,
    pub task_notices: TaskNotices,
}

impl ClientState {
    /// See [`Connection::close`].
    pub fn close(&self, detach: bool) -> impl Future<Output = Result<()>> + use<> {
        let closed = self.connection.close(detach);
        self.listeners.close();
        self.cache.clear();
        closed
    }
}

impl Host for ClientState {
    fn hears_progress(&self) -> bool {
        self.listeners.any()
    }

    fn notified(&self, notification: &Notification) {
        self.cache.notified(notification);
        self.task_notices.notified(notification);
        if notification.method() == method::TOOLS_CHANGED {
            self.tools.mark_stale();
        }
        self.listeners.notify(notification);
    }

    fn report_gap(&self) {
        self.cache.clear();
        self.tools.mark_stale();
    }

    fn lost(&self, cause: &Error) {
        self.listeners.on_lost.call(cause);
    }

    fn answer(
        self: Arc<Self>,
        id: RequestId,
        request: InputRequest,
        origin: Option<Arc<CallState>>,
    ) -> BoxFuture<'static, Result<RawJson, RpcError>> {
        async move { self.handlers.answer(self.clone(), id, &request, origin, false).await }
            .map_err(for_server)
            .boxed()
    }
}

/// A handler's error message may hold what the server is not meant to see.
fn for_server(cause: BoxError) -> RpcError {
    cause.downcast().map(|rpc| *rpc).unwrap_or_else(|cause| {
        tracing::warn!(%cause, "an input handler failed");
        RpcError::new(RpcError::INTERNAL_ERROR, "the client's handler failed")
    })
}
