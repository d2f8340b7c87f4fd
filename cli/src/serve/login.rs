//! The logins of `serve` to its servers, at its start and whenever one is needed later.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use mcp_dial::config::Entry;
use mcp_dial::hub::{Event, State};
use mcp_dial::oauth::{Browser, Login, LoginRequest, OAuth};
use mcp_dial::{BoxError, Config, Error, ErrorKind, Hub, async_trait};
use tokio::sync::Mutex;

use crate::args::{Options, Serve};
use crate::connect::logins::Prompt;
use crate::connect::target::{Target, written_name};
use crate::connect::{Dialer, config, logins};
use crate::console::Console;
use crate::failure::Result;

/// For this long after a refusal, an `OAuth` does not look in its store for new tokens.
const REFUSAL_MEMORY: Duration = Duration::from_secs(1);

/// Opens the browser where that is allowed, and otherwise says what to run.
#[derive(Clone)]
pub struct ServeLogin {
    console: Console,
    /// The command line that logs in to the only server, unless a config file is served.
    only_command: Option<String>,
    options: Options,
    /// On HTTP the callers may be other people, who must not open the operator's browser. So only
    /// the servers in `at_start` get a page there, and only before they are first ready.
    is_on_http: bool,
    at_start: BTreeMap<String, Entry>,
    may_open: bool,
    /// Held while a page is open, so that the user gets one at a time.
    page: Arc<Mutex<()>>,
}

/// The servers that have had a login page since they were last ready. They get no second one, since
/// a server that refuses every token would open pages without end.
type Tried = HashSet<String>;

impl ServeLogin {
    pub fn new(serve: &Serve, only: Option<&Target>, config: &Config, dialer: &Dialer) -> Self {
        Self {
            console: dialer.console.clone(),
            only_command: only.map(|target| target.command_line("login")),
            options: dialer.options.clone(),
            is_on_http: serve.http.is_some(),
            at_start: config.servers.clone(),
            may_open: serve.login || dialer.console.is_attended(),
            page: Arc::default(),
        }
    }

    pub fn oauth(&self) -> Result<OAuth> {
        logins::with_store(OAuth::interactive(self.clone()))
    }

    /// Returns once every server has started, with a login if need be.
    pub async fn start(&self, hub: &Hub) -> Tried {
        let mut tried = Tried::new();
        hub.settled().await;
        for (name, state) in hub.states() {
            if matches!(state, State::NeedsLogin(_)) && self.may_try(hub, &name, &mut tried) {
                self.log_in_to(hub, &name).await;
            }
        }
        tried
    }

    /// Logs in to the servers whose tokens stop working while no call is under way. A call that is
    /// refused for its token or scope reaches [`Login::log_in`] through the client.
    pub async fn follow(&self, hub: &Hub, mut tried: Tried) {
        let mut events = hub.watch();
        while let Some(event) = events.next().await {
            match event {
                Event::State(name, State::NeedsLogin(_))
                    if self.may_try(hub, &name, &mut tried) =>
                {
                    // A page that is open may be for this very server.
                    drop(self.page.lock().await);
                    // It may be ready by now, and reconnecting would end its calls.
                    if matches!(hub.states().get(&name), Some(State::NeedsLogin(_))) {
                        hub.reconnect(&name);
                    }
                    match hub.lease(&name).await {
                        Err(error) if error.kind() == ErrorKind::Unauthorized => {
                            self.log_in_to(hub, &name).await;
                        }
                        _ => {}
                    }
                }
                Event::State(name, state @ State::NeedsLogin(_)) => {
                    self.console.warn(format!("{name}: {state}; run {}", self.command(&name)));
                }
                Event::State(name, State::Ready) | Event::Removed(name) if self.is_on_http => {
                    tried.insert(name);
                }
                Event::State(name, State::Ready) | Event::Removed(name) => {
                    tried.remove(&name);
                }
                _ => {}
            }
        }
    }

    fn may_try(&self, hub: &Hub, name: &str, tried: &mut Tried) -> bool {
        self.may_open
            && (!self.is_on_http || self.at_start.contains_key(name))
            && hub.oauth(name).is_ok()
            && tried.insert(name.to_owned())
    }

    async fn log_in_to(&self, hub: &Hub, name: &str) {
        let logged_in: Result<()> = async {
            match self.at_start.get(name) {
                // The hub's own `OAuth` opens no page on HTTP.
                Some(Entry::Http(entry)) if self.is_on_http => {
                    logins::oauth_for(entry, Prompt::Browser)?.log_in(entry.url.as_str()).await?;
                    tokio::time::sleep(REFUSAL_MEMORY).await;
                    if matches!(hub.states().get(name), Some(State::NeedsLogin(_))) {
                        hub.reconnect(name);
                    }
                    drop(hub.lease(name).await?);
                }
                _ => drop(hub.login(name).await?),
            }
            Ok(())
        }
        .await;
        if let Err(failure) = logged_in {
            self.console.warn(format!("{name}: {}; run {}", failure.message, self.command(name)));
        }
    }

    /// The command line that logs in to a server from another terminal.
    fn command(&self, name: &str) -> String {
        let named = || format!("`mcp-dial login {}`", written_name(name, &self.options));
        self.only_command.clone().unwrap_or_else(named)
    }

    /// The name that the config file has for the server at `resource`, or below it.
    fn name_of(&self, resource: &str) -> Option<String> {
        let options = &self.options;
        let servers = config::load(options.config.as_ref()?, options).ok()?.servers.into_iter();
        let found = servers.filter_map(|(name, entry)| match entry {
            Entry::Http(entry) => Some((entry.url.as_str().strip_prefix(resource)?.len(), name)),
            _ => None,
        });
        found.min().map(|(_, name)| name)
    }
}

#[async_trait]
impl Login for ServeLogin {
    async fn log_in(&self, request: &LoginRequest<'_>) -> std::result::Result<String, BoxError> {
        if self.is_on_http || !self.may_open {
            // The gateway logs this error, and does not show its message to the caller.
            let name = self.name_of(request.resource()).unwrap_or_else(|| "SERVER".into());
            let message = format!("the server wants a login; run {}", self.command(&name));
            return Err(Error::new(ErrorKind::Unauthorized, message).into());
        }
        let _page = self.page.lock().await;
        Browser::new().log_in(request).await
    }
}
