//! The task of one server: it starts the server and, if that is lazy, stops it when it is idle.

use std::convert::Infallible;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;

use super::follow::Follower;
use super::lists::Login;
use super::reporter::Reporter;
use super::settings::Settings;
use super::signals::{Signals, closed};
use super::table::Source;
use super::usage::Usage;
use crate::config::Entry;
use crate::error::{Error, Result};

pub(crate) struct Supervisor {
    pub reporter: Reporter,
    pub settings: Arc<Settings>,
    pub source: Source,
    pub lazy: Option<Lazy>,
}

pub(crate) struct Lazy {
    pub usage: Usage,
    pub idle_timeout: Duration,
    /// The catalogue had its lists, so it starts at its first use.
    pub is_catalogued: bool,
}

impl Supervisor {
    pub async fn run(self) {
        let run = async {
            match &self.lazy {
                Some(lazy) => self.run_on_demand(lazy).await,
                None => self.run_always().await,
            }
        };
        let Err(error) =
            AssertUnwindSafe(run).catch_unwind().await.map_err(Error::panicked).flatten();
        self.reporter.gave_up(error);
    }

    /// A server that never came up most likely needs a person, so only one that did is retried.
    async fn run_always(&self) -> Result<Infallible> {
        let follower = self.follower().await?;
        let ttls = follower.list_all(self.login_at_start()).await?;
        follower.keep_up(Ok(ttls)).await
    }

    async fn run_on_demand(&self, lazy: &Lazy) -> Result<Infallible> {
        let mut was_listed = lazy.is_catalogued;
        loop {
            if was_listed {
                lazy.usage.used().await;
                self.reporter.starting();
            }
            let follower = self.follower().await?;
            let listed = match follower.list_all(self.login_at_start()).await {
                Err(error) if !was_listed => return Err(error),
                listed => listed,
            };
            was_listed = true;
            tokio::select! {
                Err(error) = follower.keep_up(listed) => return Err(error),
                () = self.stop_when_idle(lazy) => self.reporter.save_catalogue_soon(),
            }
        }
    }

    /// With the hub's own `OAuth`, opening a page is left to `Hub::login`.
    fn login_at_start(&self) -> Login {
        match self.source {
            _ if self.settings.is_unattended => Login::Never,
            #[cfg(feature = "oauth")]
            Source::Entry(_) if self.settings.logins.is_some() => Login::Never,
            _ => Login::Allowed,
        }
    }

    async fn stop_when_idle(&self, lazy: &Lazy) {
        loop {
            lazy.usage.unused_for(lazy.idle_timeout).await;
            if self.reporter.stop_if_unused(&lazy.usage) {
                return;
            }
        }
    }

    async fn follower(&self) -> Result<Follower> {
        let (server, mut reporter) = (&self.reporter.server, self.reporter.clone());
        if !matches!(&self.source, Source::Entry(entry) if matches!(**entry, Entry::Http(_))) {
            reporter.earlier_clients_closed().await;
        }
        let (client, signals) = match &self.source {
            Source::Client(client, signals) => (client.clone(), Arc::clone(signals)),
            Source::Entry(entry) => {
                let (client, key) = self.settings.client(server, entry)?;
                reporter.key = key.filter(|_| self.lazy.is_some());
                if !reporter.made(&client) {
                    return Err(closed());
                }
                let signals = Signals::attach(&client, server, &self.settings.listeners);
                (client, signals)
            }
        };
        let startup_timeout = self.settings.startup_timeout(server, self.source.options());
        Ok(Follower::new(reporter, client, signals, startup_timeout))
    }
}
