//! The gateway as its owner and its server see it.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use async_trait::async_trait;
use futures::FutureExt;
use futures::future::{OptionFuture, join};
use futures::stream::BoxStream;
use scopeguard::guard;
use serde::de::IgnoredAny;
use serde_json::value::to_raw_value;
use tokio::sync::OnceCell;
use tokio::time::{Instant, timeout, timeout_at};

use super::callers::Callers;
use super::changes;
use super::forward::{forward, set_log_level};
use super::log::LogEntry;
use super::mailbox::{Owner, SessionLine, Upstreams, any_capabilities};
use super::options::GatewayOptions;
use super::relay::Relayed;
use super::view::{GatewayState, PROMPT, TOOL, View};
use crate::hub::{Hub, HubBuilder, State, Withheld};
use crate::intercept;
use crate::protocol::{
    JsonObject, ListCapability, Notification, RawJson, Reference, ResourcesCapability, RpcError,
    ServerCapabilities, SubscriptionFilter, method,
};
use crate::server::error::{internal_error, invalid_params, unknown_method};
use crate::server::{Backend, Caller, Description, Request};

/// Of the protocol's own extensions, these need nothing but requests and results. The others name
/// requests or tasks by ids, which differ on the two sides of a gateway.
const PASSING_EXTENSIONS: [&str; 2] = ["ui", "skills"];

/// A handshake has the instructions of the servers that are ready. On stdio it arrives just as they
/// start, so in this first part of the gateway's life it waits for them.
const INSTRUCTIONS_WAIT: Duration = Duration::from_secs(1);

/// Offers all that a [`Hub`]'s servers have to other clients, as the [`Backend`] of a server.
///
/// Arguments and results pass as they are written. Each caller has its own connection to each
/// server that it uses, unless that server is [shared](GatewayOptions::share). Clones share the
/// hub.
///
/// ```no_run
/// use mcp_dial::hub::{GatewayOptions, Hub};
/// use mcp_dial::server::Server;
///
/// # async fn run(config: mcp_dial::Config) -> mcp_dial::Result<()> {
/// let gateway = Hub::builder().deny("github", "delete_*").gateway(config, GatewayOptions::new());
/// let server = Server::from_backend("gateway", "1.0", gateway.clone());
/// let url = server.start_http("127.0.0.1:8080").await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Gateway {
    common: Arc<GatewayState>,
    /// Absent with a single caller.
    callers: Option<Arc<Callers>>,
    started: Instant,
    /// Set once the first listing has waited for the servers.
    has_waited: Arc<OnceCell<()>>,
}

impl Gateway {
    pub(crate) fn new(builder: HubBuilder, options: GatewayOptions) -> Self {
        let (capabilities, owner) = match options.single_caller.clone() {
            Some(capabilities) => (capabilities, Owner::Session(SessionLine::new(None))),
            None => (any_capabilities(), Owner::Nobody),
        };
        let upstreams = Upstreams::new(builder.clone(), capabilities, owner);
        let common = Arc::new(GatewayState { options, upstreams });
        let has_many = common.options.single_caller.is_none();
        let callers = has_many.then(|| Arc::new(Callers::new(common.clone(), builder)));
        Self { common, callers, started: Instant::now(), has_waited: Arc::default() }
    }

    /// The hub, to follow its states and to change its servers, filters and pins. Callers' own
    /// connections follow those changes, and are made again after a [`reconnect`](Hub::reconnect).
    pub fn hub(&self) -> &Hub {
        &self.common.upstreams.hub
    }

    /// For an [interceptor](crate::hub::HubBuilder::intercept): who sent the request. The hub's own
    /// requests, such as listings and subscriptions, have no caller.
    pub fn caller(request: &intercept::Request) -> Option<&Caller> {
        request.relay::<Relayed>().map(|relay| relay.request.caller())
    }

    /// Like [`Hub::withheld`], with the tools that servers show only on a caller's own connection.
    /// [`Hub::approve`] takes these too.
    pub fn withheld(&self) -> Vec<Withheld> {
        let (mut withheld, mut seen) = (self.hub().withheld(), HashSet::new());
        for own in self.callers.iter().flat_map(|callers| callers.all()) {
            own.copy_changes();
            withheld.extend(own.upstreams.hub.withheld());
        }
        withheld.retain(|tool| seen.insert((tool.name().to_owned(), tool.fingerprint().clone())));
        withheld
    }

    /// Closes the hub and the callers' own connections, and waits for that.
    pub async fn close(&self) {
        let callers = OptionFuture::from(self.callers.as_ref().map(|callers| callers.close()));
        join(callers, self.hub().close()).await;
    }

    async fn wait_for_servers(&self) {
        let settled =
            async || _ = timeout(self.common.options.startup_wait, self.hub().settled()).await;
        self.has_waited.get_or_init(settled).await;
    }

    /// The caller's view of the hub's own connections.
    fn hub_view(&self, caller: &Caller) -> Result<View, RpcError> {
        if let Owner::Session(line) = &self.common.upstreams.mailbox.owner
            && !caller.session().is_some_and(|session| line.claim(session))
        {
            return Err(internal_error("this gateway serves one session or pipe (single_caller)"));
        }
        Ok(View { common: self.common.clone(), caller: caller.clone(), own: None, in_use: None })
    }

    fn view(&self, caller: &Caller) -> Result<View, RpcError> {
        let mut view = self.hub_view(caller)?;
        if let Some(callers) = &self.callers {
            let (own, in_use) = callers.of(caller);
            (view.own, view.in_use) = (Some((own, callers.clone())), Some(in_use));
        }
        Ok(view)
    }
}

#[async_trait]
impl Backend for Gateway {
    async fn describe(&self, caller: &Caller) -> Result<Description, RpcError> {
        let view = self.hub_view(caller)?;
        let wait = INSTRUCTIONS_WAIT.min(self.common.options.startup_wait);
        let _ = timeout_at(self.started + wait, self.hub().settled()).await;
        let listings = view.listings();
        let kept =
            view.kept().and_then(|server| self.hub().client(server).ok()?.server_capabilities());
        let capabilities = capabilities(kept, listings.len() == 1);
        let advice = listings.iter().filter_map(|(server, listing)| {
            let text = listing.instructions.as_deref()?;
            let is_kept = view.kept() == Some(server);
            Some(if is_kept { text.to_owned() } else { format!("# {server}\n\n{text}") })
        });
        let instructions =
            Some(Vec::from_iter(advice).join("\n\n")).filter(|text| !text.is_empty());
        Ok(Description { capabilities, instructions })
    }

    async fn handle(&self, request: Request) -> Result<RawJson, RpcError> {
        let view = self.view(request.caller())?;
        if let Some(list) = changes::list_of(request.method()) {
            self.wait_for_servers().boxed().await;
            changes::refresh(&view, list).boxed().await;
        } else if request.method() == method::READ_RESOURCE
            && !self.has_waited.initialized()
            && self.hub().route_resource(request.name()).is_err()
        {
            // The resource may be that of a server which has not listed it yet.
            self.wait_for_servers().boxed().await;
        }
        match request.method() {
            method::LIST_TOOLS => request.page(&view.all(&TOOL), |tool| &tool.name),
            method::LIST_PROMPTS => request.page(&view.all(&PROMPT), |prompt| &prompt.name),
            method::LIST_RESOURCES => {
                let (listings, mut seen) = (view.listings(), HashSet::new());
                let all = listings.iter().flat_map(|(_, listing)| &listing.resources.listed);
                request.page(all.filter(|resource| seen.insert(&resource.uri)), |resource| {
                    &resource.uri
                })
            }
            method::LIST_RESOURCE_TEMPLATES => {
                let (listings, mut seen) = (view.listings(), HashSet::new());
                let all = listings.iter().flat_map(|(_, listing)| &listing.resources.templates);
                request
                    .page(all.filter(|template| seen.insert(&template.uri_template)), |template| {
                        &template.uri_template
                    })
            }
            method::SET_LEVEL => {
                // The others are told before their next request.
                for (server, _) in view.listings() {
                    if view.upstreams(&server).hub.client(&server).is_ok()
                        && let Ok(target) = view.target(server).await
                    {
                        set_log_level(&target, request.caller()).await;
                    }
                }
                Ok(serde_json::json!({}).into())
            }
            _ => {
                let mut entry = guard(LogEntry::new(&request), LogEntry::write);
                let outcome = pass_on(&view, &request, &mut entry.server).await;
                entry.note(&outcome);
                outcome
            }
        }
    }

    async fn watch(
        &self,
        caller: &Caller,
        filter: SubscriptionFilter,
    ) -> Result<BoxStream<'static, Notification>, RpcError> {
        let mut view = self.view(caller)?;
        // A session's subscriptions outlast its client, and so do not count as use.
        view.in_use.take_if(|_| caller.session().is_some());
        changes::watch(view, filter).await
    }

    /// One server that works is enough, since the others' failures cost only their own tools.
    fn is_ready(&self) -> bool {
        self.hub().states().values().any(|state| matches!(state, State::Ready | State::Idle))
    }

    fn notified(&self, caller: &Caller, notification: Notification) {
        let Ok(view) = self.view(caller) else { return };
        let Upstreams { hub, mailbox } =
            view.own.as_ref().map_or(&self.common.upstreams, |own| &own.0.upstreams);
        let Owner::Session(line) = &mailbox.owner else { return };
        if notification.method() == method::ROOTS_CHANGED
            || line.has_missed_roots.swap(false, Relaxed)
        {
            for client in hub.states().keys().filter_map(|server| hub.client(server).ok()) {
                tokio::spawn(client.root_list_changes().unattended());
            }
        }
    }
}

impl fmt::Debug for Gateway {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gateway").field("hub", self.hub()).finish_non_exhaustive()
    }
}

/// `routed` is set to the request's server as soon as that is known.
async fn pass_on(
    view: &View,
    request: &Request,
    routed: &mut Option<Arc<str>>,
) -> Result<RawJson, RpcError> {
    let reference =
        (request.method() == method::COMPLETE).then(|| request.param("ref")).transpose()?;
    let server = routed.insert(route(view, request, reference.as_ref())?).clone();
    // It is under way already, since a server that it starts may ask for the roots at once.
    let relay = Arc::new(Relayed::new(request.clone()));
    let under_way = view.upstreams(&server).mailbox.begin(&server, relay.clone());
    let target = view.target(server).await?;

    let mut tool = None;
    let replaced = match (request.method(), reference) {
        (method::CALL_TOOL, _) => {
            let tool = &tool.insert(view.find(&TOOL, &target, request.name())?).item;
            // The client decodes arguments that it has to mirror, so their memory is counted.
            if target.is_modern && tool.input_schema.as_str().contains("x-mcp-header") {
                request.param::<IgnoredAny>("arguments")?;
            }
            request.admit(tool).await?;
            Some(("name", to_raw_value(&tool.name)))
        }
        (method::GET_PROMPT, _) => {
            Some(("name", to_raw_value(&view.find(&PROMPT, &target, request.name())?.item.name)))
        }
        (_, Some(Reference::Prompt(mut prompt))) => {
            prompt.name = view.find(&PROMPT, &target, &prompt.name)?.item.name.clone();
            Some(("ref", to_raw_value(&Reference::Prompt(prompt))))
        }
        _ => None,
    };
    let replaced = replaced.map(|(name, value)| value.map(|value| (name, value))).transpose();
    forward(&target, relay, under_way, replaced.map_err(internal_error)?, tool).await
}

/// The server that a request goes to. `reference` is that of a completion.
fn route(
    view: &View,
    request: &Request,
    reference: Option<&Reference>,
) -> Result<Arc<str>, RpcError> {
    // These name other requests or tasks, by ids that only the gateway's own side knows.
    const NEVER_PASSED: [&str; 3] = ["notifications/", "tasks/", "events/"];

    match (request.method(), reference) {
        (method::CALL_TOOL, _) => view.server_of(&TOOL, request.name()),
        (method::GET_PROMPT, _) => view.server_of(&PROMPT, request.name()),
        (method::READ_RESOURCE, _) => view.resource_server(request.name()),
        (_, Some(Reference::Prompt(prompt))) => view.server_of(&PROMPT, &prompt.name),
        (_, Some(Reference::Resource(resource))) => view.resource_server(&resource.uri),
        (_, Some(_)) => {
            view.kept().cloned().ok_or_else(|| invalid_params("`ref` is of an unknown type"))
        }
        (other, _) if NEVER_PASSED.iter().any(|prefix| other.starts_with(prefix)) => {
            Err(unknown_method(other))
        }
        (other, _) => view.kept().cloned().ok_or_else(|| unknown_method(other)),
    }
}

/// Declares every capability, since servers come and go. If the only server keeps its names, its
/// own capabilities are declared instead.
fn capabilities(kept: Option<ServerCapabilities>, is_alone: bool) -> ServerCapabilities {
    let is_open = !(is_alone && kept.is_some());
    let mut offered = kept.unwrap_or_default();
    let passes = |name: &str| match name.strip_prefix("io.modelcontextprotocol/") {
        Some(official) => PASSING_EXTENSIONS.contains(&official),
        None => name != "events",
    };
    for declared in [&mut offered.extensions, &mut offered.experimental] {
        declared.iter_mut().for_each(|entries| entries.retain(|name, _| passes(name)));
        declared.take_if(|entries| entries.is_empty());
    }
    offered.extra.retain(|name, _| passes(name));
    if is_open {
        offered.tools = Some(ListCapability::new());
        offered.prompts = Some(ListCapability::new());
        offered.resources =
            Some(ResourcesCapability { subscribe: Some(true), ..Default::default() });
        offered.completions = Some(JsonObject::new());
    }
    // The hub's filters and restarts change lists that the server itself never does.
    offered
        .tools
        .iter_mut()
        .chain(&mut offered.prompts)
        .for_each(|list| list.list_changed = Some(true));
    offered.resources.iter_mut().for_each(|resources| resources.list_changed = Some(true));
    offered
}
