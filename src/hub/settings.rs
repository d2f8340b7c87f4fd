//! The settings of a hub that do not change while it runs.

use std::collections::{HashMap, HashSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use url::Url;

use crate::config::{Entry, EntryOptions};
use crate::error::{Error, ErrorKind, Result};
use crate::protocol::Notification;
use crate::transport::{Http, Stdio, Transport};
use crate::{Client, ClientBuilder};

const STARTUP_TIMEOUT: Duration = Duration::from_secs(30);
const IDLE_TIMEOUT: Duration = Duration::from_secs(10 * 60);
/// The client's documented defaults, which the hub raises where they would cut a limit short.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_REQUEST_TIME: Duration = Duration::from_secs(30 * 60);

type Adjust<T> = Arc<dyn Fn(&str, T) -> T + Send + Sync>;
type AdjustHttp = Arc<dyn Fn(&str, &Url, Http) -> Result<Http> + Send + Sync>;
type MakeTransport = Arc<dyn Fn(&str) -> Result<Box<dyn Transport>> + Send + Sync>;
pub(super) type Listener = Arc<dyn Fn(&str, &Notification) + Send + Sync>;

#[derive(Clone, Default)]
pub(super) struct Settings {
    pub startup_timeout: Option<Duration>,
    pub startup_timeouts: HashMap<String, Duration>,
    pub catalogue: Option<PathBuf>,
    pub idle_timeout: Option<Duration>,
    pub kept_running: HashSet<String>,
    pub client_hooks: Vec<Adjust<ClientBuilder>>,
    pub stdio_hooks: Vec<Adjust<Stdio>>,
    pub http_hooks: Vec<AdjustHttp>,
    pub replacement: Option<MakeTransport>,
    pub listeners: Vec<Listener>,
    #[cfg(feature = "oauth")]
    pub logins: Option<super::logins::Logins>,
}

impl Settings {
    pub fn startup_timeout(&self, server: &str, options: Option<&EntryOptions>) -> Duration {
        let own = self.startup_timeouts.get(server).copied();
        let in_file = options.and_then(|options| options.startup_timeout);
        own.or(in_file).or(self.startup_timeout).unwrap_or(STARTUP_TIMEOUT)
    }

    /// `None` unless an entry of this name is lazy.
    pub fn idle_timeout(&self, server: &str) -> Option<Duration> {
        let timeout = self.idle_timeout.or(self.catalogue.as_ref().map(|_| IDLE_TIMEOUT));
        timeout.filter(|_| !self.kept_running.contains(server))
    }

    #[cfg(feature = "oauth")]
    pub fn oauth(&self, server: &str, entry: &Entry) -> Result<Option<crate::oauth::OAuth>> {
        match (&self.logins, entry) {
            (Some(logins), Entry::Http(entry)) => logins.of(server, entry),
            _ => Ok(None),
        }
    }

    /// Makes a client that is not connected yet.
    pub fn client(&self, server: &str, entry: &Entry) -> Result<Client> {
        let panicked = |_| Error::new(ErrorKind::InvalidInput, "a configure hook panicked");
        catch_unwind(AssertUnwindSafe(|| self.configure(server, entry))).map_err(panicked)?
    }

    fn configure(&self, server: &str, entry: &Entry) -> Result<Client> {
        let transport = entry.transport_with(
            |stdio| self.stdio_hooks.iter().fold(stdio, |stdio, hook| hook(server, stdio)),
            |url, http| {
                #[cfg(feature = "oauth")]
                let http = self.oauth(server, entry)?.into_iter().fold(http, Http::authorizer);
                self.http_hooks.iter().try_fold(http, |http, hook| hook(server, url, http))
            },
        )?;
        // An entry's own limit is set on each call as well. Here, a short one would limit the start.
        let in_file = entry.options().and_then(|options| options.request_timeout);
        let timeout =
            in_file.unwrap_or(REQUEST_TIMEOUT).max(self.startup_timeout(server, entry.options()));
        let client = Client::builder()
            .request_timeout(timeout)
            .max_request_time(timeout.max(MAX_REQUEST_TIME));
        let client = self.client_hooks.iter().fold(client, |client, hook| hook(server, client));
        Ok(client.build(self.replacement.as_ref().map_or(Ok(transport), |make| make(server))?))
    }
}
