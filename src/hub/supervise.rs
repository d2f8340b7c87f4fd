//! The task that brings one server up and keeps its tools current.

use std::convert::Infallible;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::StreamExt;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};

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
/// A server that fails sooner than this after it became ready has not recovered.
const STEADY: Duration = Duration::from_secs(10);

/// The cause of a client's latest loss. It ends when the client closes, and drops its callbacks.
type Losses = watch::Receiver<Error>;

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
        self.update(|table| table.close_made(&self.server));
        self.fail(error);
    }

    /// A server that never came up most likely needs a person, so only one that did is retried.
    async fn keep_up(self: &Arc<Self>, source: Source) -> Result<Infallible> {
        let client = self.client(source)?;
        let mut losses = self.listen_to(&client);
        self.refresh(&client, true).await?;
        let mut pause = Duration::ZERO;
        loop {
            let ready_since = Instant::now();
            // The subscription ends here too, or it would restart the server during a pause.
            let setback = tokio::select! {
                biased;
                loss = self.next_loss(&client, &mut losses) => loss,
                Err(failure) = self.follow(&client) => failure,
                never = self.subscribe(&client) => match never {},
            };
            if ready_since.elapsed() >= STEADY {
                pause = Duration::ZERO;
            }
            self.recover(&client, setback, &mut pause).await?;
        }
    }

    /// Tries until the server is ready again, with a pause that doubles each time.
    async fn recover(&self, client: &Client, mut error: Error, pause: &mut Duration) -> Result<()> {
        while !matches!(error.kind(), ErrorKind::Unauthorized | ErrorKind::Closed) {
            if pause.is_zero() && !client.is_initialized() {
                self.reconnecting();
                *pause = FIRST_RETRY;
            } else {
                *pause = FIRST_RETRY.max(*pause);
                let wait = error.retry_after().unwrap_or_default().max(*pause);
                self.fail(error);
                sleep(wait).await;
                *pause = LONGEST_RETRY.min(*pause * 2);
            }
            let Err(again) = self.refresh(client, false).await else { return Ok(()) };
            error = again;
        }
        Err(error)
    }

    fn client(&self, source: Source) -> Result<Client> {
        let entry = match source {
            Source::Client(client) => return Ok(client),
            Source::Entry(entry) => entry,
        };
        let build = AssertUnwindSafe(|| self.settings.client_for(&self.server, &entry));
        let panicked = |_| Error::new(ErrorKind::InvalidInput, "a configure hook panicked");
        let client = catch_unwind(build).map_err(panicked)??;
        // It must not start unless whoever removes the server will find it.
        let kept = self.update(|table| {
            table.slots.get_mut(&*self.server).map(|slot| slot.made = Some(client.clone()))
        });
        kept.map(|_| client).ok_or_else(Error::closed)
    }

    /// A ready-made client may outlive its place in the hub, so its callbacks hold this weakly.
    fn listen_to(self: &Arc<Self>, client: &Client) -> Losses {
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
        let (weak, (lost, losses)) = (Arc::downgrade(self), watch::channel(Error::closed()));
        client.on_connection_lost(move |cause| {
            let Some(this) = weak.upgrade() else { return };
            this.reconnecting();
            lost.send_replace(cause.clone());
        });
        losses
    }

    /// Waits until the client is closed, or has a loss that no call has healed.
    async fn next_loss(&self, client: &Client, losses: &mut Losses) -> Error {
        while losses.changed().await.is_ok() {
            if !client.is_initialized() {
                return losses.borrow().clone();
            }
            self.stale.notify_one();
        }
        Error::closed()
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
        let mut changes = client.watch(filter).attended(false).await?;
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
            self.refresh(client, false).await?;
            sleep(BETWEEN_LISTINGS).await;
        }
    }

    /// Only `at_start` may this open a login page, since later nobody expects one.
    async fn refresh(&self, client: &Client, at_start: bool) -> Result<()> {
        let limit = self.settings.timeout_of(&self.server);
        let list = async {
            // Later requests heal the connection only if the client's own settings allow it.
            if client.protocol_version().is_none() {
                client.initialize().await?;
            }
            if client.server_capabilities().is_none_or(|has| has.tools.is_some()) {
                return client.list_tools().fresh().attended(at_start).await;
            }
            if !client.is_initialized() {
                client.ping().attended(at_start).await?;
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
                offer.routes.push(Arc::new(Route { server: server.clone(), tool: own_name }));
                offer.tools.push(tool);
            }
        }
        offer
    }

    /// The tools stay in the list, since a call heals the connection too.
    fn reconnecting(&self) {
        self.update(|table| {
            if table.slots.get(&*self.server).is_some_and(|slot| slot.state.is_ready()) {
                table.set_state(&self.server, State::Connecting);
            }
        });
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
