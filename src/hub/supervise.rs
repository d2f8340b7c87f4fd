//! The task that brings one server up and keeps its tools current.

use std::convert::Infallible;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::StreamExt;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::table::{Offer, Route, Table};
use super::{HubBuilder, Shared, State, names};
use crate::config::Entry;
use crate::error::{Error, ErrorKind, Result, excerpt};
use crate::protocol::{SubscriptionFilter, Tool, method};
use crate::util::contain;
use crate::{Change, Client};

/// Bounds the work that a server can cause by announcing changes without end.
const BETWEEN_LISTINGS: Duration = Duration::from_millis(100);
const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_secs(30);

/// What a server was added as.
#[derive(Clone)]
pub(super) enum Source {
    Entry(Entry),
    Client(Client),
}

pub(super) struct Supervisor {
    pub hub: Weak<Shared>,
    pub settings: Arc<HubBuilder>,
    pub server: Arc<str>,
    pub id: u64,
    /// Set when the list of tools may have changed.
    pub stale: Notify,
}

impl Supervisor {
    pub async fn run(self: Arc<Self>, source: Source) {
        let Err(error) = self.keep_up(source).await;
        self.fail(error);
    }

    /// A server that never came up most likely needs a person, so only one that did is retried.
    async fn keep_up(self: &Arc<Self>, source: Source) -> Result<Infallible> {
        let client = self.client(source)?;
        self.listen_to(&client);
        self.refresh(&client).await?;
        tokio::select! {
            never = self.subscribe(&client) => match never {},
            failure = self.follow(&client) => failure,
        }
    }

    fn client(&self, source: Source) -> Result<Client> {
        match source {
            Source::Client(client) => Ok(client),
            Source::Entry(entry) => {
                let build = AssertUnwindSafe(|| self.settings.client_for(&self.server, &entry));
                let panicked = |_| Error::new(ErrorKind::InvalidInput, "a configure hook panicked");
                catch_unwind(build).map_err(panicked)?
            }
        }
    }

    /// A ready-made client may outlive its place in the hub, so its callbacks hold this weakly.
    fn listen_to(self: &Arc<Self>, client: &Client) {
        let weak = Arc::downgrade(self);
        client.on_notification(move |notification| {
            let Some(this) = weak.upgrade() else { return };
            if notification.method() == method::TOOLS_CHANGED {
                this.stale.notify_one();
            }
            for listener in &this.settings.listeners {
                contain(|| listener(&this.server, notification));
            }
        });
        let weak = Arc::downgrade(self);
        client.on_connection_lost(move |_| {
            let Some(this) = weak.upgrade() else { return };
            // The tools stay in the list, since a call heals the connection too.
            this.update(|table| {
                if table.slots.get(&*this.server).is_some_and(|slot| slot.state.is_ready()) {
                    table.set_state(&this.server, State::Connecting);
                }
            });
            this.stale.notify_one();
        });
    }

    /// Has the server announce its changes. One that will not is still of use.
    async fn subscribe(&self, client: &Client) -> Infallible {
        while let Err(error) = self.hear_changes(client).await {
            tracing::debug!(server = &*self.server, %error, "cannot watch for changes");
            if !error.is_retryable() {
                break;
            }
            sleep(LONGEST_RETRY).await;
        }
        std::future::pending().await
    }

    async fn hear_changes(&self, client: &Client) -> Result<()> {
        let filter = SubscriptionFilter::new().tools().prompts().resources();
        let mut changes = client.watch(filter).await?;
        // A change may have slipped in between the last listing and now.
        let tools = client.server_capabilities().and_then(|has| has.tools);
        if tools.is_some_and(|tools| tools.list_changed == Some(true)) {
            self.stale.notify_one();
        }
        while let Some(change) = changes.next().await {
            if matches!(change, Ok(Change::Missed) | Err(_)) {
                self.stale.notify_one();
            }
            change?;
        }
        Ok(())
    }

    async fn follow(&self, client: &Client) -> Result<Infallible> {
        loop {
            self.stale.notified().await;
            let mut pause = FIRST_RETRY;
            while let Err(error) = self.refresh(client).await {
                if matches!(error.kind(), ErrorKind::Unauthorized | ErrorKind::Closed) {
                    return Err(error);
                }
                let wait = pause.max(error.retry_after().unwrap_or_default());
                self.fail(error);
                sleep(wait).await;
                pause = LONGEST_RETRY.min(pause * 2);
            }
            sleep(BETWEEN_LISTINGS).await;
        }
    }

    async fn refresh(&self, client: &Client) -> Result<()> {
        let limit = self.settings.timeout_of(&self.server);
        let list = async {
            // Later requests heal the connection only if the client's own settings allow it.
            if client.protocol_version().is_none() {
                client.initialize().await?;
            }
            if client.server_capabilities().is_none_or(|has| has.tools.is_some()) {
                return client.list_tools().fresh().await;
            }
            if !client.is_initialized() {
                client.ping().await?;
            }
            Ok(Vec::new())
        };
        let tools = timeout(limit, list).await.map_err(|_| {
            Error::new(ErrorKind::Timeout, format!("not ready within {limit:?} (startup_timeout)"))
        })??;
        self.publish(State::Ready, self.offer(client, tools));
        Ok(())
    }

    fn offer(&self, client: &Client, tools: Vec<Tool>) -> Offer {
        let server = &self.server;
        let merged = names::merge(&names::prefix(server), tools.iter().map(|tool| &*tool.name));
        let mut offer = Offer { client: Some(client.clone()), ..Offer::default() };
        for (mut tool, merged) in tools.into_iter().zip(merged) {
            let Some(merged) = merged else {
                tracing::warn!(server = &**server, tool = excerpt(&tool.name), "a name is taken");
                continue;
            };
            if self.settings.filter.admits(server, &tool.name) {
                let own_name = std::mem::replace(&mut tool.name, merged);
                let route =
                    Route { server: server.clone(), tool: own_name, client: client.clone() };
                offer.routes.push(Arc::new(route));
                offer.tools.push(tool);
            }
        }
        offer
    }

    fn fail(&self, error: Error) {
        self.publish(State::after(error), Offer::default());
    }

    fn publish(&self, state: State, offer: Offer) {
        self.update(|table| {
            table.set_state(&self.server, state);
            table.set_offer(&self.server, offer)
        });
    }

    /// Changes the table, unless this server has been removed or replaced.
    fn update<T>(&self, change: impl FnOnce(&mut Table) -> T) -> Option<T> {
        self.hub.upgrade()?.update(|table| {
            let is_current = table.slots.get(&*self.server).is_some_and(|slot| slot.id == self.id);
            is_current.then(|| change(table))
        })
    }
}
