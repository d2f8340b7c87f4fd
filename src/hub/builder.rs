//! A hub's settings.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use url::Url;

use super::Hub;
use super::filter::Filter;
use crate::config::{Config, Entry};
use crate::connection::Settings;
use crate::error::{BoxError, Result};
use crate::protocol::{
    CreateMessageRequest, CreateMessageResult, ElicitRequest, ElicitResult, Notification,
};
use crate::transport::{Http, Stdio};
use crate::{Client, ClientBuilder, Context};

const STARTUP_TIMEOUT: Duration = Duration::from_secs(30);

type Adjust<T> = Arc<dyn Fn(&str, T) -> T + Send + Sync>;
type AdjustHttp = Arc<dyn Fn(&str, &Url, Http) -> Result<Http> + Send + Sync>;
type Listener = Arc<dyn Fn(&str, &Notification) + Send + Sync>;

/// Sets up a [`Hub`].
///
/// The `configure_*` hooks and the input handlers apply to servers that come from a config entry.
/// Hooks run in the order given, when a server is added and at each [`Hub::reconnect`].
///
/// ```no_run
/// # use std::time::Duration;
/// # use mcp_dial::{config::Config, hub::Hub};
/// # async fn run(config: Config) {
/// let hub = Hub::builder()
///     .startup_timeout(Duration::from_secs(10))
///     .deny("github", "delete_*")
///     .configure_client(|_server, client| client.client_info("my-host", "1.0"))
///     .connect(config)
///     .await;
/// # }
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct HubBuilder {
    startup_timeout: Option<Duration>,
    startup_timeouts: HashMap<String, Duration>,
    client_hooks: Vec<Adjust<ClientBuilder>>,
    stdio_hooks: Vec<Adjust<Stdio>>,
    http_hooks: Vec<AdjustHttp>,
    pub(super) listeners: Vec<Listener>,
    pub(super) filter: Filter,
}

impl HubBuilder {
    /// How long each server has to connect and list its tools, a login included. It also bounds
    /// each later listing. The default is 30 s.
    ///
    /// Each request also has its client's [`request_timeout`](ClientBuilder::request_timeout). For
    /// an entry, that is raised to this if it is shorter, unless
    /// [`configure_client`](Self::configure_client) sets it.
    pub fn startup_timeout(mut self, timeout: Duration) -> Self {
        self.startup_timeout = Some(timeout);
        self
    }

    /// Gives one server another [`startup_timeout`](Self::startup_timeout) than the rest.
    pub fn startup_timeout_for(mut self, server: impl Into<String>, timeout: Duration) -> Self {
        self.startup_timeouts.insert(server.into(), timeout);
        self
    }

    /// Offers only the tools that match this or another `allow`. The patterns are for the server's
    /// name and the tool's own name, and `*` in them stands for any text.
    pub fn allow(mut self, server: impl Into<String>, tool: impl Into<String>) -> Self {
        self.filter.allowed.push((server.into(), tool.into()));
        self
    }

    /// Neither lists nor routes the tools that match, even if [`allow`](Self::allow) names them.
    pub fn deny(mut self, server: impl Into<String>, tool: impl Into<String>) -> Self {
        self.filter.denied.push((server.into(), tool.into()));
        self
    }

    /// Adjusts the client of each server.
    pub fn configure_client(
        mut self,
        adjust: impl Fn(&str, ClientBuilder) -> ClientBuilder + Send + Sync + 'static,
    ) -> Self {
        self.client_hooks.push(Arc::new(adjust));
        self
    }

    /// Adjusts the transport of each server that is a child process.
    pub fn configure_stdio(
        mut self,
        adjust: impl Fn(&str, Stdio) -> Stdio + Send + Sync + 'static,
    ) -> Self {
        self.stdio_hooks.push(Arc::new(adjust));
        self
    }

    /// Adjusts the transport of each server that has a URL, for instance to add an authorizer.
    /// An error becomes that server's state.
    pub fn configure_http(
        mut self,
        adjust: impl Fn(&str, &Url, Http) -> Result<Http> + Send + Sync + 'static,
    ) -> Self {
        self.http_hooks.push(Arc::new(adjust));
        self
    }

    /// Hears every server's notifications, with the server's name. Keep it brief.
    pub fn on_notification(
        mut self,
        listener: impl Fn(&str, &Notification) + Send + Sync + 'static,
    ) -> Self {
        self.listeners.push(Arc::new(listener));
        self
    }

    /// Like [`ClientBuilder::on_elicitation`], with the name of the server that asks.
    pub fn on_elicitation<F, Fut>(self, handler: F) -> Self
    where
        F: Fn(String, ElicitRequest, Context) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<ElicitResult, BoxError>> + Send + 'static,
    {
        let handler = Arc::new(handler);
        self.configure_client(move |server, client| client.on_elicitation(named(server, &handler)))
    }

    /// Like [`ClientBuilder::on_sampling`], with the name of the server that asks.
    pub fn on_sampling<F, Fut>(self, handler: F) -> Self
    where
        F: Fn(String, CreateMessageRequest, Context) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<CreateMessageResult, BoxError>> + Send + 'static,
    {
        let handler = Arc::new(handler);
        self.configure_client(move |server, client| client.on_sampling(named(server, &handler)))
    }

    /// Starts connecting to every server, and returns at once. Needs a Tokio runtime.
    pub fn start(self, config: Config) -> Hub {
        let hub = Hub::with_settings(self);
        for (server, entry) in config.servers {
            hub.add_entry(server, entry);
        }
        hub
    }

    /// Connects to every server, and waits until each is ready or has failed.
    pub async fn connect(self, config: Config) -> Hub {
        let hub = self.start(config);
        hub.settled().await;
        hub
    }

    pub(super) fn timeout_of(&self, server: &str) -> Duration {
        let own = self.startup_timeouts.get(server).copied();
        own.or(self.startup_timeout).unwrap_or(STARTUP_TIMEOUT)
    }

    pub(super) fn client_for(&self, server: &str, entry: &Entry) -> Result<Client> {
        let transport = entry.adjusted_transport(
            |stdio| self.stdio_hooks.iter().fold(stdio, |stdio, hook| hook(server, stdio)),
            |url, http| self.http_hooks.iter().try_fold(http, |http, hook| hook(server, url, http)),
        )?;
        let patience = self.timeout_of(server).max(Settings::default().request_timeout);
        let client = Client::builder().request_timeout(patience);
        Ok(self
            .client_hooks
            .iter()
            .fold(client, |client, hook| hook(server, client))
            .build(transport))
    }
}

fn named<F, Request, Fut>(
    server: &str,
    handler: &Arc<F>,
) -> impl Fn(Request, Context) -> Fut + use<F, Request, Fut>
where
    F: Fn(String, Request, Context) -> Fut,
{
    let (server, handler) = (server.to_owned(), Arc::clone(handler));
    move |request, context| handler(server.clone(), request, context)
}

impl fmt::Debug for HubBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HubBuilder").field("filter", &self.filter).finish_non_exhaustive()
    }
}
