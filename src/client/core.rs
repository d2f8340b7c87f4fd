//! What the clones of a client share, and how it takes the connection's events.

use std::sync::{Arc, Weak};

use futures::future::{BoxFuture, FutureExt};

use super::Client;
use super::cache::Cache;
use super::input::Handlers;
use super::notifications::Listeners;
use super::task_waiting::Answered;
use super::tool_index::ToolIndex;
use crate::connection::{Caller, Connection, Host, Settings};
use crate::error::Error;
use crate::protocol::{InputRequest, Notification, RawJson, RpcError, method};
use crate::transport::Transport;

pub(super) struct Core {
    pub connection: Arc<Connection>,
    pub handlers: Handlers,
    pub listeners: Listeners,
    pub cache: Cache,
    pub tools: ToolIndex,
    pub answered: Answered,
}

impl Core {
    pub fn new(transport: Box<dyn Transport>, settings: Settings, handlers: Handlers) -> Arc<Self> {
        Arc::new_cyclic(|this: &Weak<Self>| Self {
            cache: Cache::new(settings.cache_size),
            connection: Arc::new(Connection::new(transport, settings, this.clone())),
            handlers,
            listeners: Listeners::default(),
            tools: ToolIndex::default(),
            answered: Answered::default(),
        })
    }

    /// Distrusts all that is remembered of the server.
    pub fn forget_all(&self) {
        self.cache.clear();
        self.tools.mark_stale();
    }
}

impl Host for Core {
    fn hears_progress(&self) -> bool {
        self.listeners.any()
    }

    fn notified(&self, notification: &Notification) {
        self.cache.notified(notification);
        if notification.method() == method::TOOLS_CHANGED {
            self.tools.mark_stale();
        }
        self.listeners.notify(notification);
    }

    fn missed(&self) {
        self.forget_all();
    }

    fn lost(&self, cause: &Error) {
        self.listeners.on_lost.call(cause);
    }

    fn closed(&self) {
        self.listeners.close();
        self.cache.clear();
    }

    fn answer(
        self: Arc<Self>,
        request: InputRequest,
        origin: Option<Arc<Caller>>,
    ) -> BoxFuture<'static, Result<RawJson, RpcError>> {
        async move { Client::guest(self).answer(&request, origin).await.map_err(|no| no.for_server()) }
            .boxed()
    }
}
