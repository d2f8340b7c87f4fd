//! The logins of `serve` to its servers, at its start and whenever one is needed later.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use futures::StreamExt;
use mcp_dial::config::Entry;
use mcp_dial::hub::{Event, State};
use mcp_dial::oauth::{Browser, Login, LoginRequest, OAuth};
use mcp_dial::{BoxError, Error, ErrorKind, Hub, async_trait};
use tokio::sync::Mutex;

use crate::cli::{Options, Serve};
use crate::configured;
use crate::console::Console;
use crate::dialer::Dialer;
use crate::failure::Result;
use crate::logins;
use crate::target::Target;

/// Opens the browser where that is allowed, and otherwise says what to run.
#[derive(Clone)]
pub struct ServeLogin(Arc<Shared>);

struct Shared {
    console: Console,
    /// The command line that logs in to the only server, unless a config file is served.
    only_command: Option<String>,
    options: Options,
    may_open: AtomicBool,
    is_on_http: bool,
    /// Held while a page is open, so that the person gets one at a time.
    page: Mutex<()>,
    /// The servers that have had a page since they were last ready. They get no second one, since
    /// a server that refuses every token would open pages without end.
    tried: Mutex<HashSet<String>>,
}

impl ServeLogin {
    pub fn new(serve: &Serve, only: Option<&Target>, dialer: &Dialer) -> Self {
        Self(Arc::new(Shared {
            console: dialer.console.clone(),
            only_command: only.map(|target| target.command_line("login")),
            options: dialer.options.clone(),
            may_open: AtomicBool::new(serve.login || dialer.console.is_attended()),
            is_on_http: serve.http.is_some(),
            page: Mutex::default(),
            tried: Mutex::default(),
        }))
    }

    pub fn oauth(&self) -> Result<OAuth> {
        logins::with_store(OAuth::interactive(self.clone()))
    }

    /// Returns once every server has started, with a login if need be. Not every client follows
    /// changes, so the first list should be whole.
    pub async fn start(&self, hub: &Hub) {
        hub.settled().await;
        for (name, state) in hub.states() {
            if matches!(state, State::NeedsLogin(_)) && self.may_try(hub, &name).await {
                self.log_in_to(hub, &name).await;
            }
        }
        // From here on the callers may be other people, who must not open the operator's browser.
        if self.0.is_on_http {
            self.0.may_open.store(false, Relaxed);
        }
    }

    /// Deals with the servers whose tokens die while no call is under way. A call that meets a dead
    /// token or a missing scope comes to [`Login::log_in`] by itself.
    pub async fn follow(&self, hub: &Hub) {
        let mut events = hub.watch();
        while let Some(event) = events.next().await {
            match event {
                Event::State(name, State::NeedsLogin(_)) if self.may_try(hub, &name).await => {
                    // A page that is open may be for this very server.
                    drop(self.0.page.lock().await);
                    hub.reconnect(&name);
                    match hub.lease(&name).await {
                        Err(error) if error.kind() == ErrorKind::Unauthorized => {
                            self.log_in_to(hub, &name).await;
                        }
                        _ => {}
                    }
                }
                Event::State(name, state @ State::NeedsLogin(_)) => {
                    self.0.console.warn(format!("{name}: {state}; run {}", self.command(&name)));
                }
                Event::State(name, State::Ready) | Event::Removed(name) => {
                    self.0.tried.lock().await.remove(&name);
                }
                _ => {}
            }
        }
    }

    async fn may_try(&self, hub: &Hub, name: &str) -> bool {
        self.0.may_open.load(Relaxed)
            && hub.oauth(name).is_ok()
            && self.0.tried.lock().await.insert(name.to_owned())
    }

    async fn log_in_to(&self, hub: &Hub, name: &str) {
        if let Err(error) = hub.login(name).await {
            self.0.console.warn(format!("{name}: {error}; run {}", self.command(name)));
        }
    }

    /// What logs in to a server from another terminal.
    fn command(&self, name: &str) -> String {
        self.0.only_command.clone().unwrap_or_else(|| {
            let file =
                self.0.options.config.as_ref().map(|it| it.to_string_lossy()).unwrap_or_default();
            let words = shlex::try_join(["login", name, "--config", &file]).unwrap_or_default();
            format!("`mcp-dial {words}`")
        })
    }

    /// The name that the config file has for the server at `resource`, or below it.
    fn name_of(&self, resource: &str) -> Option<String> {
        let options = &self.0.options;
        let servers = configured::load(options.config.as_ref()?, options).ok()?.servers.into_iter();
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
        if !self.0.may_open.load(Relaxed) {
            // The gateway logs this error, and keeps its words from the caller.
            let name = self.name_of(request.resource()).unwrap_or_else(|| "SERVER".into());
            let message = format!("the server wants a login; run {}", self.command(&name));
            return Err(Error::new(ErrorKind::Unauthorized, message).into());
        }
        let _page = self.0.page.lock().await;
        Browser::new().log_in(request).await
    }
}
