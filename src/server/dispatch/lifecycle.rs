//! How the server introduces itself: by discovery, or by the handshake.

use std::sync::Arc;

use serde_json::json;

use super::link::{Link, Outcome};
use super::subscriptions;
use crate::protocol::{
    DiscoverResult, InitializeResult, JsonObject, ProtocolVersion, RpcError, keys, method,
};
use crate::server::backend::Description;
use crate::server::error::invalid_params;
use crate::server::message::RpcRequest;
use crate::server::request::Request;
use crate::server::request::caller::{Caller, is_legacy};
use crate::server::session::{Handshake, known_level};
use crate::wire;

/// Applies `initialize` and `logging/setLevel` at once, since the next request must find the
/// session changed.
pub fn update_session(link: &Link, request: &RpcRequest) -> Result<(), RpcError> {
    let params = &request.params;
    match request.method.as_str() {
        method::INITIALIZE => {
            let limit = link.core.options.max_capabilities_size;
            if params.text("capabilities").is_some_and(|text| wire::decoded_size(text) > limit) {
                let problem = format!("`capabilities` needs over {limit} bytes of memory");
                return Err(invalid_params(problem + " (max_capabilities_size)"));
            }
            let asked = params.get("protocolVersion")?;
            let version = if is_legacy(&asked) { asked } else { ProtocolVersion::LATEST_LEGACY };
            let capabilities = params.get::<Option<_>>("capabilities")?.unwrap_or_default();
            #[cfg(feature = "opentelemetry")]
            if let Some(session) = &link.peer.session {
                use crate::trace::{Side, otel::Stopwatch};
                session.time_with(Stopwatch::session(Side::Server, &version, link.network()));
            }
            link.session.settle(Some(Handshake { version, capabilities: Arc::new(capabilities) }));
        }
        method::SET_LEVEL => link.session.set_log_level(known_level(params.get("level")?)?),
        _ => {}
    }
    Ok(())
}

pub async fn discover(link: &Link, request: &Request) -> Outcome {
    let caller = request.caller();
    let offered = describe(link, caller, caller.protocol_version()).await?;
    let result = DiscoverResult::new(ProtocolVersion::SUPPORTED, offered.capabilities);
    link.result(request, &DiscoverResult { instructions: offered.instructions, ..result })
}

pub async fn initialize(link: &Link, request: &Request) -> Outcome {
    let caller = request.caller();
    let version = link
        .session
        .handshake()
        .map_or(ProtocolVersion::LATEST_LEGACY, |handshake| handshake.version);
    let settle = async {
        let offered = describe(link, caller, &version).await?;
        if caller.session().is_some() {
            subscriptions::watch_lists(link, caller).await?;
        }
        Ok(offered)
    };
    let offered = settle.await.inspect_err(|_: &RpcError| link.session.settle(None))?;
    let result =
        InitializeResult::new(version, offered.capabilities, link.core.shared.info.clone());
    link.result(request, &InitializeResult { instructions: offered.instructions, ..result })
}

/// The backend's description, with what the server adds and without what it cannot deliver.
async fn describe(
    link: &Link,
    caller: &Caller,
    version: &ProtocolVersion,
) -> Result<Description, RpcError> {
    let Description { mut capabilities, instructions } = link.core.backend.describe(caller).await?;
    // The older revisions need a session for notifications, a log level and a list of tasks.
    let complete = version.is_modern() || caller.session().is_some();
    capabilities.logging = complete.then(JsonObject::new);
    if !complete {
        for list in capabilities.tools.iter_mut().chain(&mut capabilities.prompts) {
            list.list_changed = Some(false);
        }
        if let Some(resources) = &mut capabilities.resources {
            (resources.list_changed, resources.subscribe) = (Some(false), Some(false));
        }
    }
    capabilities.tasks = None;
    if version.is_modern() {
        let extensions = capabilities.extensions.get_or_insert_default();
        extensions.insert(keys::TASKS_EXTENSION.into(), json!({}));
    } else if *version == ProtocolVersion::V2025_11_25 {
        let tasks = capabilities.tasks.get_or_insert_default();
        tasks.insert("requests".into(), json!({"tools": {"call": {}}}));
        tasks.insert("cancel".into(), json!({}));
        tasks.extend(complete.then(|| ("list".into(), json!({}))));
    }
    let instructions = link.core.options.instructions.clone().or(instructions);
    Ok(Description { capabilities, instructions })
}
