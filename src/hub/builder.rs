//! Sets up a hub.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use url::Url;

use super::hub::Hub;
use super::policy::pins::Pins;
use super::policy::{Filter, Policy};
use super::servers::Servers;
use super::servers::settings::Settings;
use crate::config::Config;
use crate::error::{BoxError, Result};
use crate::intercept::{Next, Request};
use crate::protocol::{
    CreateMessageRequest, CreateMessageResult, ElicitRequest, ElicitResult, Notification, RawJson,
};
use crate::transport::{Http, Stdio, Transport};
use crate::{ClientBuilder, Context};

/// Sets up a [`Hub`].
///
/// The `configure_*` hooks, interceptors and input handlers apply to servers that come from a
/// config entry. Hooks run in the order given, each time that a client is made from an entry or the
/// entry is looked up in the [`catalogue`](Self::catalogue).
///
/// A panic in a hook, a listener, a filter or anything that runs for a listing fails that server,
/// with the panic's message as the cause.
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
    pub(super) settings: Settings,
    filter: Filter,
    pins: Option<Pins>,
}

impl HubBuilder {
    /// How long each server has to connect and list its tools, a login included. It also bounds
    /// each later listing. The default is 30 s. An entry's own limit replaces it.
    ///
    /// Each request also has its client's [`request_timeout`](ClientBuilder::request_timeout). For
    /// an entry, that is raised to this if it is shorter, unless
    /// [`configure_client`](Self::configure_client) sets it.
    pub fn startup_timeout(mut self, timeout: Duration) -> Self {
        self.settings.startup_timeout = Some(timeout);
        self
    }

    /// Gives one server another [`startup_timeout`](Self::startup_timeout) than the rest, whatever
    /// its entry says.
    pub fn startup_timeout_for(mut self, server: impl Into<String>, timeout: Duration) -> Self {
        self.settings.startup_timeouts.insert(server.into(), timeout);
        self
    }

    /// Offers only the tools that match this or another `allow`. The patterns are for the server's
    /// name and the tool's own name. In them, `*` stands for any text and `?` for one character.
    pub fn allow(mut self, server: impl Into<String>, tool: impl Into<String>) -> Self {
        self.filter = self.filter.allow(server, tool);
        self
    }

    /// Neither lists nor routes the tools that match, even if [`allow`](Self::allow) names them.
    pub fn deny(mut self, server: impl Into<String>, tool: impl Into<String>) -> Self {
        self.filter = self.filter.deny(server, tool);
        self
    }

    /// Adds the rules of a filter to those given so far.
    pub fn filter(mut self, filter: Filter) -> Self {
        self.filter.extend(filter);
        self
    }

    /// Offers a tool only while its definition is the one pinned here. Any other is
    /// [withheld](Hub::withheld) until it is [approved](Hub::approve).
    ///
    /// ```no_run
    /// # use mcp_dial::hub::{Hub, Pins, Withheld};
    /// # fn user_agrees(_: &&Withheld) -> bool { true }
    /// # async fn run(config: mcp_dial::Config, stored: Pins) {
    /// let hub = Hub::builder().pins(stored).connect(config).await;
    /// hub.approve(hub.withheld().iter().filter(user_agrees));
    /// let to_store = hub.pins();
    /// # }
    /// ```
    pub fn pins(mut self, pins: Pins) -> Self {
        self.pins = Some(pins);
        self
    }

    /// Makes the servers of config entries lazy, and keeps their lists in this file.
    ///
    /// A server that the file knows is [`Idle`](super::State::Idle): its tools are listed at once,
    /// and its first call starts it. Any other starts as usual, and is saved. Each stops after the
    /// [`idle_timeout`](Self::idle_timeout).
    pub fn catalogue(mut self, file: impl Into<PathBuf>) -> Self {
        self.settings.catalogue = Some(file.into());
        self
    }

    /// Stops the server of an entry when it has had no call for this long. Its tools stay listed,
    /// and the next call starts it again. The default is 10 minutes with a
    /// [`catalogue`](Self::catalogue), and otherwise never.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.settings.idle_timeout = Some(timeout);
        self
    }

    /// How long the calls of a server that [`Hub::apply`] replaces may go on. A child's successor
    /// starts only when it has ended, so new calls can wait this long. The default is 30 s.
    pub fn drain_timeout(mut self, timeout: Duration) -> Self {
        self.settings.drain_timeout = Some(timeout);
        self
    }

    /// Keeps one server from being lazy, say because it holds state between calls.
    pub fn keep_running(mut self, server: impl Into<String>) -> Self {
        self.settings.kept_running.insert(server.into());
        self
    }

    /// Adjusts the client of each server.
    pub fn configure_client(
        mut self,
        adjust: impl Fn(&str, ClientBuilder) -> ClientBuilder + Send + Sync + 'static,
    ) -> Self {
        self.settings.client_hooks.push(Arc::new(adjust));
        self
    }

    /// Adjusts the transport of each server that is a child process.
    pub fn configure_stdio(
        mut self,
        adjust: impl Fn(&str, Stdio) -> Stdio + Send + Sync + 'static,
    ) -> Self {
        self.settings.stdio_hooks.push(Arc::new(adjust));
        self
    }

    /// Adjusts the transport of each server that has a URL, for instance to add an authorizer.
    /// An error becomes that server's state.
    pub fn configure_http(
        mut self,
        adjust: impl Fn(&str, &Url, Http) -> Result<Http> + Send + Sync + 'static,
    ) -> Self {
        self.settings.http_hooks.push(Arc::new(adjust));
        self
    }

    /// Reaches each entry's server through the transport that `make` gives for its name, such as a
    /// `Replay`, and not through the entry's program or URL. An error becomes that server's state.
    pub fn replace_transport<T: Transport>(
        mut self,
        make: impl Fn(&str) -> Result<T> + Send + Sync + 'static,
    ) -> Self {
        self.settings.replacement = Some(Arc::new(move |server| Ok(Box::new(make(server)?))));
        self
    }

    /// Hears every server's notifications, with the server's name. Keep it brief.
    pub fn on_notification(
        mut self,
        listener: impl Fn(&str, &Notification) + Send + Sync + 'static,
    ) -> Self {
        self.settings.listeners.push(Arc::new(listener));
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

    /// Like [`ClientBuilder::intercept`], with the server's name. It sees a tool under the server's
    /// own name for it, and it sees the hub's own listings too.
    pub fn intercept<F, Fut>(self, interceptor: F) -> Self
    where
        F: Fn(String, Request, Next) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<RawJson, BoxError>> + Send + 'static,
    {
        let interceptor = Arc::new(interceptor);
        self.configure_client(move |server, client| client.intercept(named(server, &interceptor)))
    }

    /// Authorizes each entry that has a URL with a copy of `oauth`, to which the entry's own
    /// `oauth` object is applied. It leaves out an entry that switches logins off, or has an
    /// `Authorization` header and no such object.
    ///
    /// Starting a server then uses stored tokens and opens no page: see [`Hub::login`].
    #[cfg(feature = "oauth")]
    pub fn oauth(mut self, oauth: crate::oauth::OAuth) -> Self {
        self.settings.logins = Some(super::servers::logins::Logins::new(oauth));
        self
    }

    /// Starts connecting to every server, and returns at once. Needs a Tokio runtime.
    pub fn start(self, config: Config) -> Hub {
        let policy = Policy { filter: Arc::new(self.filter), pins: self.pins };
        let hub = Hub { servers: Arc::new(Servers::new(self.settings, policy)) };
        hub.apply(config);
        hub
    }

    /// Connects to every server, and waits until each is ready or has failed.
    pub async fn connect(self, config: Config) -> Hub {
        let hub = self.start(config);
        hub.settled().await;
        hub
    }

    /// Like [`start`](Self::start), for a hub that serves other clients. Its servers are told that
    /// they may send input requests, which go to those clients. Needs a Tokio runtime.
    #[cfg(feature = "server")]
    pub fn gateway(self, config: Config, options: super::GatewayOptions) -> super::Gateway {
        let gateway = super::Gateway::new(self, options);
        gateway.hub().apply(config);
        gateway
    }
}

fn named<F, A, B, Fut>(server: &str, handler: &Arc<F>) -> impl Fn(A, B) -> Fut + use<F, A, B, Fut>
where
    F: Fn(String, A, B) -> Fut,
{
    let (server, handler) = (server.to_owned(), Arc::clone(handler));
    move |first, second| handler(server.clone(), first, second)
}

impl fmt::Debug for HubBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HubBuilder").field("filter", &self.filter).finish_non_exhaustive()
    }
}
