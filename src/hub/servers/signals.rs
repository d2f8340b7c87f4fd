//! What the hub hears from one client: changed lists, lost connections, and the tools that its
//! present connection has.
//!
//! A client's callbacks cannot be removed. So they are added once, however often the server is
//! reconnected, and do nothing after its `Signals` is dropped.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use futures::FutureExt;
use tokio::sync::{Notify, watch};

use super::settings::Listener;
use super::supervise::Reporter;
use crate::Client;
use crate::error::{Error, ErrorKind, Result};
use crate::hub::lists::fetch::{List, Login};
use crate::hub::lists::{Index, Listing, Named, same};
use crate::protocol::{Tool, method};
use crate::util::lock;

/// The cause of a client's latest loss. It ends when the client closes, and drops its callbacks.
pub(crate) type Losses = watch::Receiver<Error>;

pub(crate) struct Signals {
    tools: Notify,
    prompts: Notify,
    resources: Notify,
    losses: Losses,
    /// That of the task that follows the client.
    reporter: Mutex<Option<Reporter>>,
    server: Arc<str>,
    listeners: Vec<Listener>,
    /// Counts the times that the tools may have changed.
    tool_changes: AtomicU64,
    /// Locked while a call lists the tools, so that the calls beside it need not.
    confirmed: tokio::sync::Mutex<Confirmed>,
}

/// The tools as a pinned call has last listed them.
#[derive(Default)]
struct Confirmed {
    connection: u64,
    tool_changes: u64,
    tools: Arc<Index<Tool>>,
}

impl Signals {
    pub fn attach(client: &Client, server: &str, listeners: &[Listener]) -> Arc<Self> {
        let (lost, losses) = watch::channel(closed());
        let signals = Arc::new(Self {
            tools: Notify::new(),
            prompts: Notify::new(),
            resources: Notify::new(),
            losses,
            reporter: Mutex::default(),
            server: server.into(),
            listeners: listeners.to_vec(),
            tool_changes: AtomicU64::new(0),
            confirmed: Default::default(),
        });
        let weak = Arc::downgrade(&signals);
        client.on_notification(move |notification| {
            let Some(signals) = weak.upgrade() else { return };
            match notification.method() {
                method::TOOLS_CHANGED => signals.mark_stale(List::Tools),
                method::PROMPTS_CHANGED => signals.mark_stale(List::Prompts),
                method::RESOURCES_CHANGED => signals.mark_stale(List::Resources),
                _ => {}
            }
            let tell = || {
                signals
                    .listeners
                    .iter()
                    .for_each(|listener| listener(&signals.server, notification))
            };
            if let Err(panic) = catch_unwind(AssertUnwindSafe(tell)) {
                signals.reporter().inspect(|reporter| reporter.gave_up(Error::panicked(panic)));
            }
        });
        let weak = Arc::downgrade(&signals);
        client.on_connection_lost(move |cause| {
            let Some(signals) = weak.upgrade() else { return };
            signals.reporter().inspect(Reporter::reconnecting);
            lost.send_replace(cause.clone());
        });
        signals
    }

    /// Has what happens from now on reported there, and gives the losses from now on.
    pub fn report_to(self: &Arc<Self>, reporter: &Reporter) -> Losses {
        *lock(&self.reporter) = Some(reporter.clone());
        reporter.follows(self);
        let mut losses = self.losses.clone();
        losses.mark_unchanged();
        losses
    }

    pub fn reporter(&self) -> Option<Reporter> {
        lock(&self.reporter).clone()
    }

    /// Lists now, for someone who cannot wait for the server's task to do so.
    pub async fn list_now(&self, list: List, client: &Client) -> Result<Listing> {
        let reporter = self.reporter().ok_or_else(closed)?;
        let fetch = AssertUnwindSafe(list.fetch(&self.server, client, Login::Never).boxed());
        let fetched = fetch.catch_unwind().await.map_err(Error::panicked);
        let (part, _) = fetched.inspect_err(|panicked| reporter.gave_up(panicked.clone()))??;
        let mut listing = reporter.listing();
        if listing.set(part) && reporter.has_client() {
            reporter.listed(listing.clone(), None);
        }
        Ok(listing)
    }

    /// Whether the server has exactly this definition on the connection of this number. It is
    /// asked, unless it has said so on that connection and has announced no change since.
    pub async fn has_tool(
        &self,
        client: &Client,
        connection: u64,
        authorization: Option<String>,
        tool: &Arc<Named<Tool>>,
    ) -> Result<bool> {
        let is_in = |tools: &Index<Tool>| {
            tools.get(&tool.merged_name).is_some_and(|listed| same(listed, tool))
        };
        let mut confirmed = self.confirmed.lock().await;
        let tool_changes = self.tool_changes.load(SeqCst);
        if (confirmed.connection, confirmed.tool_changes) == (connection, tool_changes)
            && is_in(&confirmed.tools)
        {
            return Ok(true);
        }
        let tools = match authorization {
            // A call with credentials of its own has its own session, whose list is not the hub's.
            Some(value) => {
                let tools = Login::Never.apply(client.list_tools().header("authorization", value));
                Arc::new(Index::new(&self.server, tools.await?))
            }
            None => self.list_now(List::Tools, client).await?.tools,
        };
        *confirmed = Confirmed { connection, tool_changes, tools };
        Ok(is_in(&confirmed.tools))
    }

    pub fn mark_stale(&self, list: List) {
        self.tool_changes.fetch_add((list == List::Tools).into(), SeqCst);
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

pub(crate) fn closed() -> Error {
    Error::new(ErrorKind::Closed, "the client is closed").with_may_have_run(false)
}
