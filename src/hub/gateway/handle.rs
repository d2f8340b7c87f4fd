//! The gateway as its owner and its server see it.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use futures::FutureExt;
use futures::stream::BoxStream;
use serde::de::IgnoredAny;
use serde_json::value::to_raw_value;

use super::forward::{Replaced, forward, set_log_level};
use super::options::GatewayOptions;
use super::relay::Relayed;
use super::sessions::Sessions;
use super::traffic::Users;
use super::upstreams::Upstreams;
use super::view::{Common, Target, View};
use super::{changes, refresh};
use crate::hub::handle::Hub;
use crate::hub::index::Named;
use crate::hub::policy::Policy;
use crate::hub::settings::Settings;
use crate::intercept;
use crate::protocol::{
    ClientCapabilities, ElicitationCapability, JsonObject, ListCapability, Notification, RawJson,
    Reference, ResourcesCapability, RpcError, SamplingCapability, ServerCapabilities,
    SubscriptionFilter, Tool, keys, method,
};
use crate::server::errors::{internal_error, invalid_params, unknown_method};
use crate::server::{Backend, Caller, Description, Request};

/// Offers all that a [`Hub`]'s servers have to other clients, as the [`Backend`] of a server.
///
/// Arguments and results pass as they are written. A server's questions, progress and log messages
/// go to the caller whose request caused them. Clones share the hub.
///
/// ```no_run
/// use mcp_dial::hub::{GatewayOptions, Hub};
/// use mcp_dial::server::Server;
///
/// # async fn run(config: mcp_dial::Config) -> mcp_dial::Result<()> {
/// let gateway = Hub::builder().deny("github", "delete_*").gateway(config, GatewayOptions::new());
/// gateway.hub().settled().await;
/// let server = Server::from_backend("gateway", "1.0", gateway.clone());
/// let url = server.start_http("127.0.0.1:8080").await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Gateway {
    common: Arc<Common>,
    sessions: Option<Arc<Sessions>>,
}

/// Where a request goes, and in what form.
struct Route {
    target: Target,
    replaced: Replaced,
    tool: Option<Arc<Named<Tool>>>,
}

impl Gateway {
    pub(in crate::hub) fn new(settings: Settings, policy: Policy, options: GatewayOptions) -> Self {
        let upstreams = Upstreams::new(settings.clone(), policy, any_callers(), Users::Anyone);
        let sessions = options.session_per_caller.map(|max| {
            Arc::new(Sessions::new(
                upstreams.hub.clone(),
                settings,
                max,
                options.caller_idle_timeout,
            ))
        });
        Self { common: Arc::new(Common { options, upstreams }), sessions }
    }

    /// The hub, to follow its states and to change its servers, filters and pins. Callers' own
    /// connections follow those changes.
    pub fn hub(&self) -> &Hub {
        &self.common.upstreams.hub
    }

    /// For an [interceptor](crate::hub::HubBuilder::intercept): who sent the request. The hub's own
    /// requests, such as listings and subscriptions, have no caller.
    pub fn caller(request: &intercept::Request) -> Option<&Caller> {
        request.relay::<Relayed>().map(|relay| relay.request.caller())
    }

    /// Closes the hub and the callers' own connections, and waits for that.
    pub async fn close(&self) {
        if let Some(sessions) = &self.sessions {
            sessions.close().await;
        }
        self.hub().close().await;
    }

    /// The caller's view of the shared connections.
    fn shared_view(&self, caller: &Caller) -> View {
        View { common: self.common.clone(), caller: caller.clone(), held: None }
    }

    fn starting_view(&self, caller: &Caller) -> Result<View, RpcError> {
        let held = self.sessions.as_ref().map(|sessions| sessions.of(caller)).transpose()?;
        Ok(View { held, ..self.shared_view(caller) })
    }

    async fn view(&self, caller: &Caller) -> Result<View, RpcError> {
        let view = self.starting_view(caller)?;
        if let Some(held) = &view.held {
            held.own.started().await;
        }
        Ok(view)
    }

    async fn pass_on(&self, mut view: View, request: &Request) -> Result<RawJson, RpcError> {
        let mut found = route(&view, request).await?;
        if !found.target.is_modern
            && let Some(alone) = self.sessions.as_ref().and_then(|it| it.alone(request.caller()))
        {
            alone.own.started().await;
            view.held = Some(alone);
            found = route(&view, request).await?;
        }
        if let Some(tool) = &found.tool {
            // The client decodes arguments that it has to mirror, so their memory is counted.
            if found.target.is_modern && tool.item.input_schema.as_str().contains("x-mcp-header") {
                request.param::<IgnoredAny>("arguments")?;
            }
            request.admit(&tool.item).await?;
        }
        forward(&found.target, request, found.replaced).await
    }
}

#[async_trait]
impl Backend for Gateway {
    async fn describe(&self, caller: &Caller) -> Result<Description, RpcError> {
        let view = self.shared_view(caller);
        let listings = view.listings();
        let kept =
            view.kept().and_then(|server| self.hub().client(server).ok()?.server_capabilities());
        let mut capabilities = capabilities(kept, listings.len() == 1);
        if let Some(extensions) = &mut capabilities.extensions {
            extensions.remove(keys::TASKS_EXTENSION);
        }
        capabilities.extensions.take_if(|extensions| extensions.is_empty());
        let advice = listings.iter().filter_map(|(server, listing)| {
            let text = listing.instructions.as_deref()?;
            let is_kept = view.kept() == Some(server);
            Some(if is_kept { text.to_owned() } else { format!("# {server}\n\n{text}") })
        });
        let instructions = Some(Vec::from_iter(advice).join("\n\n")).filter(|it| !it.is_empty());
        Ok(Description { capabilities, instructions })
    }

    async fn handle(&self, request: Request) -> Result<RawJson, RpcError> {
        let view = self.view(request.caller()).await?;
        if let Some(list) = refresh::list_of(request.method()) {
            refresh::unannounced(&view, list).boxed().await;
        }
        match request.method() {
            method::LIST_TOOLS => request.page(&view.tools(), |tool| &tool.name),
            method::LIST_PROMPTS => request.page(&view.prompts(), |prompt| &prompt.name),
            method::LIST_RESOURCES => {
                let (listings, mut seen) = (view.listings(), HashSet::new());
                let all = listings.iter().flat_map(|(_, it)| &it.resources.listed);
                request.page(all.filter(|it| seen.insert(&it.uri)), |it| &it.uri)
            }
            method::LIST_RESOURCE_TEMPLATES => {
                let (listings, mut seen) = (view.listings(), HashSet::new());
                let all = listings.iter().flat_map(|(_, it)| &it.resources.templates);
                request.page(all.filter(|it| seen.insert(&it.uri_template)), |it| &it.uri_template)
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
            _ => self.pass_on(view, &request).await,
        }
    }

    async fn watch(
        &self,
        caller: &Caller,
        filter: SubscriptionFilter,
    ) -> Result<BoxStream<'static, Notification>, RpcError> {
        let is_modern = caller.protocol_version().is_modern();
        // A handshake must not wait for servers that may be waiting for the caller's roots.
        let is_handshake = !is_modern && filter.uris().is_empty();
        let mut view =
            if is_handshake { self.starting_view(caller)? } else { self.view(caller).await? };
        // A session's subscriptions outlast its client, and so do not count as use.
        if let Some(held) = view.held.as_mut().filter(|_| !is_modern) {
            held.in_use = None;
        }
        changes::watch(view, filter).await
    }

    fn notified(&self, caller: &Caller, notification: Notification) {
        let own = self.sessions.as_ref().and_then(|sessions| sessions.existing(caller));
        if let Some(own) = own.filter(|_| notification.method() == method::ROOTS_CHANGED) {
            let hub = &own.upstreams.hub;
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

async fn route(view: &View, request: &Request) -> Result<Route, RpcError> {
    let replace = |name, value: serde_json::Result<_>| {
        Ok::<_, RpcError>(Some((name, value.map_err(internal_error)?)))
    };
    let server = match request.method() {
        method::CALL_TOOL => {
            let (target, tool) = view.tool(request.name()).await?;
            let replaced = replace("name", to_raw_value(&tool.item.name))?;
            return Ok(Route { target, replaced, tool: Some(tool) });
        }
        method::GET_PROMPT => {
            let (target, prompt) = view.prompt(request.name()).await?;
            let replaced = replace("name", to_raw_value(&prompt.item.name))?;
            return Ok(Route { target, replaced, tool: None });
        }
        method::READ_RESOURCE => view.resource_server(request.name())?,
        method::COMPLETE => match request.param("ref")? {
            Reference::Prompt(mut reference) => {
                let (target, prompt) = view.prompt(&reference.name).await?;
                reference.name.clone_from(&prompt.item.name);
                let replaced = replace("ref", to_raw_value(&Reference::Prompt(reference)))?;
                return Ok(Route { target, replaced, tool: None });
            }
            Reference::Resource(reference) => view.resource_server(&reference.uri)?,
            Reference::Other(_) | Reference::Unreadable(_) => {
                view.kept().cloned().ok_or_else(|| invalid_params("`ref` is of an unknown type"))?
            }
        },
        // Sent as a request, one of these could cancel or end what belongs to another caller.
        other if other.starts_with("notifications/") || other.starts_with("tasks/") => {
            return Err(unknown_method(other));
        }
        other => view.kept().cloned().ok_or_else(|| unknown_method(other))?,
    };
    Ok(Route { target: view.target(server).await?, replaced: None, tool: None })
}

/// A shared legacy server is told once what it may ask for, so that is all that a caller might take.
fn any_callers() -> ClientCapabilities {
    let declared = || Some(JsonObject::new());
    ClientCapabilities {
        elicitation: Some(ElicitationCapability {
            form: declared(),
            url: declared(),
            ..Default::default()
        }),
        sampling: Some(SamplingCapability { tools: declared(), ..Default::default() }),
        roots: Some(announced()),
        ..ClientCapabilities::new()
    }
}

/// Everything, since servers come and go. Only a server that keeps its names and is alone narrows it.
fn capabilities(kept: Option<ServerCapabilities>, is_alone: bool) -> ServerCapabilities {
    let is_open = !(is_alone && kept.is_some());
    let mut offered = kept.unwrap_or_default();
    if is_open {
        offered.tools = Some(announced());
        offered.prompts = Some(announced());
        offered.resources =
            Some(ResourcesCapability { subscribe: Some(true), ..Default::default() });
        offered.completions = Some(JsonObject::new());
    }
    // The hub's filters and restarts change lists that the server itself never does.
    offered
        .tools
        .iter_mut()
        .chain(&mut offered.prompts)
        .for_each(|it| it.list_changed = Some(true));
    offered.resources.iter_mut().for_each(|it| it.list_changed = Some(true));
    offered
}

fn announced() -> ListCapability {
    ListCapability { list_changed: Some(true), ..ListCapability::new() }
}
