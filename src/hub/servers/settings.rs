//! The settings of a hub that do not change while it runs.

use std::collections::{HashMap, HashSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use url::Url;

use crate::config::{Entry, EntryOptions};
use crate::error::Result;
use crate::hub::catalogue::Key;
use crate::protocol::Notification;
use crate::transport::{Http, Stdio, Transport};
use crate::{Client, ClientBuilder};

const STARTUP_TIMEOUT: Duration = Duration::from_secs(30);
const IDLE_TIMEOUT: Duration = Duration::from_secs(10 * 60);
const DRAIN_TIMEOUT: Duration = Duration::from_secs(30);
/// The client's documented defaults, which the hub raises where they would cut a limit short.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_REQUEST_TIME: Duration = Duration::from_secs(30 * 60);

type Adjust<T> = Arc<dyn Fn(&str, T) -> T + Send + Sync>;
type AdjustHttp = Arc<dyn Fn(&str, &Url, Http) -> Result<Http> + Send + Sync>;
type MakeTransport = Arc<dyn Fn(&str) -> Result<Box<dyn Transport>> + Send + Sync>;
pub(crate) type Listener = Arc<dyn Fn(&str, &Notification) + Send + Sync>;

#[derive(Clone, Default)]
pub(crate) struct Settings {
    pub startup_timeout: Option<Duration>,
    pub startup_timeouts: HashMap<String, Duration>,
    pub catalogue: Option<PathBuf>,
    pub idle_timeout: Option<Duration>,
    pub drain_timeout: Option<Duration>,
    pub kept_running: HashSet<String>,
    pub client_hooks: Vec<Adjust<ClientBuilder>>,
    pub stdio_hooks: Vec<Adjust<Stdio>>,
    pub http_hooks: Vec<AdjustHttp>,
    pub replacement: Option<MakeTransport>,
    pub listeners: Vec<Listener>,
    /// Starting a server opens no login page.
    pub is_unattended: bool,
    #[cfg(feature = "oauth")]
    pub logins: Option<super::logins::Logins>,
}

impl Settings {
    pub fn startup_timeout(&self, server: &str, options: Option<&EntryOptions>) -> Duration {
        let own = self.startup_timeouts.get(server).copied();
        let in_file = options.and_then(|options| options.startup_timeout);
        own.or(in_file).or(self.startup_timeout).unwrap_or(STARTUP_TIMEOUT)
    }

    pub fn drain_timeout(&self) -> Duration {
        self.drain_timeout.unwrap_or(DRAIN_TIMEOUT)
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

    /// Where the catalogue would have the lists of a client that is made now.
    pub fn catalogue_key(&self, server: &str, entry: &Entry) -> Option<Key> {
        self.replacement.is_none().then_some(())?;
        // The server's task meets a panic or an error again, and reports it.
        catch_unwind(AssertUnwindSafe(|| self.client(server, entry))).ok()?.ok()?.1
    }

    /// Makes a client that is not connected yet, with its place in the catalogue.
    pub fn client(&self, server: &str, entry: &Entry) -> Result<(Client, Option<Key>)> {
        let (transport, key) = self.transport(server, entry)?;
        // An entry's own limit is set on each call as well. Here, a short one would limit the
        // start.
        let in_file = entry.options().and_then(|options| options.request_timeout);
        let timeout =
            in_file.unwrap_or(REQUEST_TIMEOUT).max(self.startup_timeout(server, entry.options()));
        let client = Client::builder()
            .request_timeout(timeout)
            .max_request_time(timeout.max(MAX_REQUEST_TIME));
        let client = self.client_hooks.iter().fold(client, |client, hook| hook(server, client));
        if let Some(make) = &self.replacement {
            return Ok((client.build(make(server)?), None));
        }
        // An interceptor can add a header with credentials to any request.
        let key = key.filter(|_| !(matches!(entry, Entry::Http(_)) && client.has_interceptors()));
        Ok((client.build(transport), key))
    }

    /// There is no key if the credentials are not known until a request is sent.
    fn transport(&self, server: &str, entry: &Entry) -> Result<(Box<dyn Transport>, Option<Key>)> {
        let (mut of_stdio, mut of_http) = (None, None);
        let transport = entry.transport_with(
            |stdio| {
                let before = self.catalogue.as_ref().and_then(|_| stdio.credentials());
                let stdio = self.stdio_hooks.iter().fold(stdio, |stdio, hook| hook(server, stdio));
                of_stdio = before.and_then(|before| Some((before, stdio.credentials()?)));
                stdio
            },
            |url, http| {
                let before = self.catalogue.as_ref().and_then(|_| http.credentials());
                #[cfg(feature = "oauth")]
                let http = self.oauth(server, entry)?.into_iter().fold(http, Http::authorizer);
                let http =
                    self.http_hooks.iter().try_fold(http, |http, hook| hook(server, url, http))?;
                of_http = before.and_then(|before| Some((before, http.credentials()?)));
                Ok(http)
            },
        )?;
        let key = of_stdio.or(of_http).map(|((before, _), (after, secrets))| {
            Key::new(server, entry, Some(after).filter(|after| *after != before), secrets)
        });
        Ok((transport, key))
    }
}
