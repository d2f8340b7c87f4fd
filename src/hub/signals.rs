//! What a client reports by callback: changed lists and lost connections.
//!
//! A client's callbacks cannot be removed. So they are added once, however often the server is
//! reconnected, and do nothing after its `Signals` is dropped.

use std::sync::{Arc, Mutex};

use tokio::sync::{Notify, watch};

use super::lists::List;
use super::settings::Listener;
use crate::Client;
use crate::error::{Error, ErrorKind};
use crate::protocol::method;
use crate::util::lock;

/// The cause of a client's latest loss. It ends when the client closes, and drops its callbacks.
pub(super) type Losses = watch::Receiver<Error>;

pub(super) struct Signals {
    tools: Notify,
    prompts: Notify,
    resources: Notify,
    losses: Losses,
    on_loss: Mutex<Arc<dyn Fn() + Send + Sync>>,
    server: String,
    listeners: Vec<Listener>,
}

impl Signals {
    pub fn attach(client: &Client, server: &str, listeners: &[Listener]) -> Arc<Self> {
        let (lost, losses) = watch::channel(closed());
        let signals = Arc::new(Self {
            tools: Notify::new(),
            prompts: Notify::new(),
            resources: Notify::new(),
            losses,
            on_loss: Mutex::new(Arc::new(|| {})),
            server: server.to_owned(),
            listeners: listeners.to_vec(),
        });
        let weak = Arc::downgrade(&signals);
        client.on_notification(move |notification| {
            let list = match notification.method() {
                method::TOOLS_CHANGED => List::Tools,
                method::PROMPTS_CHANGED => List::Prompts,
                method::RESOURCES_CHANGED => List::Resources,
                _ => return,
            };
            weak.upgrade().inspect(|signals| signals.mark_stale(list));
        });
        // One callback for each listener, since the client contains a panic for each callback.
        for index in 0..listeners.len() {
            let weak = Arc::downgrade(&signals);
            client.on_notification(move |notification| {
                if let Some(signals) = weak.upgrade()
                    && let Some(listener) = signals.listeners.get(index)
                {
                    listener(&signals.server, notification);
                }
            });
        }
        let weak = Arc::downgrade(&signals);
        client.on_connection_lost(move |cause| {
            let Some(signals) = weak.upgrade() else { return };
            let on_loss = Arc::clone(&lock(&signals.on_loss));
            on_loss();
            lost.send_replace(cause.clone());
        });
        signals
    }

    /// The losses from now on. For each, `on_loss` runs first, within the client's callback.
    pub fn losses(&self, on_loss: impl Fn() + Send + Sync + 'static) -> Losses {
        *lock(&self.on_loss) = Arc::new(on_loss);
        let mut losses = self.losses.clone();
        losses.mark_unchanged();
        losses
    }

    pub fn mark_stale(&self, list: List) {
        self.of(list).notify_one();
    }

    /// Waits until the list may have changed.
    pub async fn stale(&self, list: List) {
        self.of(list).notified().await;
    }

    fn of(&self, list: List) -> &Notify {
        match list {
            List::Tools => &self.tools,
            List::Prompts => &self.prompts,
            List::Resources => &self.resources,
        }
    }
}

pub(super) fn closed() -> Error {
    Error::new(ErrorKind::Closed, "the client is closed").with_may_have_run(false)
}
