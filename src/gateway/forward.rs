//! Sends one request on to its server.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use serde::Deserialize;
use serde_json::json;
use serde_json::value::{RawValue, to_raw_value};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::mailbox::Owner;
use super::relay::{Relayed, for_caller, without_task};
use super::view::Target;
use crate::Call;
use crate::error::{Error, ErrorKind, Result};
use crate::hub::Named;
use crate::protocol::{
    ElicitAction, ElicitResult, InputRequest, RawJson, RpcError, Tool, keys, method,
};
use crate::server::error::{internal_error, missing_capability};
use crate::server::{Caller, Request};
use crate::wire::json::raw;

/// These keys of `_meta` describe one connection, and the client sets its own.
const FOR_ONE_HOP: [&str; 6] = [
    keys::PROTOCOL_VERSION,
    keys::CLIENT_INFO,
    keys::CLIENT_CAPABILITIES,
    keys::LOG_LEVEL,
    keys::PROGRESS_TOKEN,
    keys::RELATED_TASK,
];

/// How long a server that does not answer `logging/setLevel` holds up the request after it.
const SET_LEVEL_WAIT: Duration = Duration::from_secs(3);

/// The `requestState` of a [`visit_round`], which no server is to see.
const VISIT_STATE: &str = "mcp-dial/visit";

/// A parameter that is written differently for the server, such as a tool's name.
pub type Replaced = Option<(&'static str, Box<RawValue>)>;

/// Dropping the future cancels the request at the server. `under_way` is kept until it has ended.
pub async fn forward(
    target: &Target,
    relay: Arc<Relayed>,
    under_way: impl Send + 'static,
    replaced: Replaced,
    tool: Option<Arc<Named<Tool>>>,
) -> Result<RawJson, RpcError> {
    let (request, Target { server, lease, .. }) = (&relay.request, target);
    let is_shared = matches!(target.mailbox.owner, Owner::Nobody);
    relay.withholds_roots.store(is_shared && !target.is_modern, Relaxed);
    set_log_level(target, request.caller()).await;
    let call = prepare(target, &relay, replaced)?;
    let stateful = target.own.as_ref().filter(|_| tool.is_some() && !target.is_modern);
    if let Some((own, tool)) = stateful.zip(tool.as_ref())
        && own.must_report_loss(server, lease, &tool.item)
    {
        let cause = "the caller's connection was idle, or its server was replaced";
        let lost = Error::new(ErrorKind::Restarted, cause).with_may_have_run(false);
        return Err(for_caller(server, &lost));
    }
    let call = target.hub.apply_rules(call, server, lease, tool);
    let sent = send(call, relay.clone(), under_way);
    let is_modern = request.caller().protocol_version().is_modern();
    // Between input rounds this future is not polled, and the server may end the request meanwhile.
    let outcome = if is_modern && !target.is_modern {
        let outcome = AbortOnDropHandle::new(tokio::spawn(sent.in_current_span())).await;
        outcome.map_err(|_| internal_error("the handler panicked"))?
    } else {
        sent.await
    };
    let tells_of_loss =
        |error: &Error| matches!(error.kind(), ErrorKind::Restarted | ErrorKind::ConnectionLost);
    if let Some(own) = stateful.filter(|_| outcome.as_ref().err().is_none_or(tells_of_loss)) {
        own.set_has_state(server, lease, outcome.is_ok());
    }

    let result = match outcome.map_err(|error| for_caller(server, &error)) {
        Err(error) if is_modern && error.code == RpcError::URL_ELICITATION_REQUIRED => {
            return visit_round(request, &error, relay.is_task());
        }
        outcome => outcome?,
    };
    if relay.task_id.get().is_some() {
        return without_task(result);
    }
    // What a server shows to all who reach it is not for all who reach the gateway.
    let is_private = request.method() != method::CALL_TOOL && request.caller().identity().is_some();
    if is_private && raw::member(result.as_str(), "cacheScope").is_some() {
        return raw::from_text(raw::with_member(result.as_str(), "cacheScope", r#""private""#));
    }
    Ok(result)
}

async fn send(call: Call<RawJson>, relay: Arc<Relayed>, _under_way: impl Send) -> Result<RawJson> {
    let outcome = call.await;
    relay
        .is_answered
        .store(outcome.as_ref().err().is_none_or(|error| error.kind() == ErrorKind::Rpc), Relaxed);
    outcome
}

/// Has a legacy server send the least level that any caller has wanted. Each caller's own level is
/// applied on the way back.
pub async fn set_log_level(target: &Target, caller: &Caller) {
    if let Some(level) = caller.log_level().filter(|_| !target.is_modern)
        && target.mailbox.lower_log_level(&target.server, caller)
        && target.client().server_capabilities().is_some_and(|offered| offered.logging.is_some())
        && let Err(error) =
            target.client().set_level(level.clone()).timeout(SET_LEVEL_WAIT).unattended().await
    {
        tracing::debug!(server = &*target.server, %error, "cannot set the log level");
    }
}

fn prepare(
    target: &Target,
    relay: &Arc<Relayed>,
    replaced: Replaced,
) -> Result<Call<RawJson>, RpcError> {
    let request = &relay.request;
    let state = request.request_state().map(to_raw_value).transpose().map_err(internal_error)?;
    let (mut params, meta) = members(request)?;
    params.extend(replaced.as_ref().map(|(name, value)| ((*name).to_owned(), &**value)));
    if method::name_parameter(request.method()).is_some() {
        params.retain(|name, _| !matches!(&**name, "task" | "requestState" | "inputResponses"));
        if !follows_visit(request)? && target.is_modern {
            params.extend(state.as_deref().map(|state| ("requestState".into(), state)));
            params.extend(
                request.input_responses().map(|answers| ("inputResponses".into(), answers)),
            );
        }
    }
    let params = params.iter().map(|(name, value)| (name.as_str(), *value));

    let mut call = target.client().forward(request.method().to_owned(), params, relay.clone());
    if !target.is_attended {
        call = call.unattended();
    }
    let mut passed = Vec::new();
    raw::each_member(meta, |key, value| {
        if !FOR_ONE_HOP.contains(&key) {
            passed.push((key.to_owned(), value));
        }
    });
    // Where the gateway has spans of its own, the client sends their context in place of the caller's.
    #[cfg(feature = "opentelemetry")]
    {
        let own = crate::trace::otel::context_members(&tracing::Span::current());
        passed.retain(|(key, _)| !own.contains_key(key));
    }
    for (key, value) in passed {
        call = call.meta_raw(key, raw::from_text(value.to_owned())?);
    }
    if let Some(level) = request.caller().log_level().filter(|_| target.is_modern) {
        call = call.meta(keys::LOG_LEVEL, level.as_str());
    }
    // Asked for even if the caller did not, since progress keeps a long call from timing out.
    let caller = request.clone();
    Ok(call.on_progress(move |progress| caller.offer_progress(progress.clone())))
}

/// The parameters and their `_meta`, in a form that the server cannot read differently than filters
/// and interceptors do. Of two with one name the last counts, and some servers would take `Name`
/// for `name`.
fn members(request: &Request) -> Result<(BTreeMap<String, &RawValue>, &str), RpcError> {
    /// A member's key and its place in the map.
    const MEMBER: usize = 128;
    const CHECKED: [&str; 4] = ["name", "uri", "ref", "arguments"];

    // The client keeps the parameters, and the message that it has made of them.
    let json = request.raw_params().as_str();
    let (mut members, mut reserved) = (BTreeMap::new(), request.count_memory(2 * json.len()));
    let is_known =
        method::name_parameter(request.method()).is_some() || request.method() == method::COMPLETE;
    let mut meta = "{}";
    raw::each_member(json, |name, value| {
        let is_lookalike = |checked: &&str| *checked != name && checked.eq_ignore_ascii_case(name);
        let is_ambiguous = is_known && (!name.is_ascii() || CHECKED.iter().any(is_lookalike));
        if name == "_meta" {
            meta = value;
        } else if reserved.is_ok() && !is_ambiguous {
            reserved = request.count_memory(MEMBER).and_then(|()| {
                members
                    .insert(name.to_owned(), serde_json::from_str(value).map_err(internal_error)?);
                Ok(())
            });
        }
    });
    reserved.map(|()| (members, meta))
}

/// The input round that stands for error -32042, by which a 2025-11-25 server asks that the user
/// visit a page and then send the request again. 2026-07-28 has no such error. Only some requests
/// can have a round.
fn visit_round(request: &Request, error: &RpcError, is_task: bool) -> Result<RawJson, RpcError> {
    #[derive(Deserialize)]
    struct Data {
        elicitations: Vec<RawJson>,
    }

    let data = error.data.as_ref().and_then(|data| data.parse::<Data>().ok());
    let pages = data.map(|data| data.elicitations).unwrap_or_default();
    let has_rounds =
        matches!(request.method(), method::CALL_TOOL | method::GET_PROMPT | method::READ_RESOURCE);
    if pages.is_empty() || is_task || !has_rounds {
        return Err(RpcError { code: RpcError::INTERNAL_ERROR, ..error.clone() });
    }
    if request.caller().capabilities().elicitation.as_ref().is_none_or(|modes| modes.url.is_none())
    {
        return Err(missing_capability(&json!({"elicitation": {"url": {}}})));
    }
    let mut inputs = BTreeMap::new();
    for (index, page) in pages.iter().enumerate() {
        let page = raw::edit_members(page.as_str(), |name, value| {
            (name != "elicitationId").then(|| value.into())
        });
        let params = Some(raw::from_text(page)?);
        inputs.insert(
            format!("visit-{index}"),
            InputRequest { params, ..InputRequest::new(method::ELICIT) },
        );
    }
    let result = json!({"resultType": "input_required", "requestState": VISIT_STATE}).to_string();
    raw::from_text(raw::with_member(&result, "inputRequests", raw::encode(&inputs)?.as_str()))
}

/// Whether a request follows a [`visit_round`]. It fails if the user would not visit the pages.
fn follows_visit(request: &Request) -> Result<bool, RpcError> {
    if request.request_state() != Some(VISIT_STATE) {
        return Ok(false);
    }
    let answers: Option<BTreeMap<String, ElicitResult>> = request.param("inputResponses")?;
    if answers.unwrap_or_default().values().any(|answer| answer.action != ElicitAction::Accept) {
        return Err(internal_error("the user did not visit the page that the server requires"));
    }
    Ok(true)
}
