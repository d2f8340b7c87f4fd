//! Sends one request on to its server.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};
use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;

use super::errors::for_caller;
use super::relay::{Relayed, without_task};
use super::traffic::{UnderWay, Users};
use super::view::Target;
use crate::Call;
use crate::error::{ErrorKind, Result};
use crate::protocol::{RawJson, RpcError, keys, method};
use crate::server::errors::{internal_error, invalid_params, panicked};
use crate::server::{Caller, Request, raw};
use crate::util::OnDrop;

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

/// A parameter that is written differently for the server, such as a tool's name.
pub type Replaced = Option<(&'static str, Box<RawValue>)>;

/// Dropping the future cancels the request at the server.
pub async fn forward(
    target: &Target,
    request: &Request,
    replaced: Replaced,
) -> Result<RawJson, RpcError> {
    set_log_level(target, request.caller()).await;
    let relay = Arc::new(Relayed::new(request.clone()));
    let call = prepare(target, &relay, replaced)?;
    let _withdraw = OnDrop::new(|| withdraw_roots(target, &relay));
    let under_way = target.traffic.begin(&target.server, target.is_modern, relay.clone());
    let sent = send(call, relay.clone(), under_way);
    // Between input rounds this future is not polled, and the server may end the request meanwhile.
    let outcome = if request.caller().protocol_version().is_modern() && !target.is_modern {
        AbortOnDropHandle::new(tokio::spawn(sent)).await.or_else(panicked)?
    } else {
        sent.await
    };

    let result = outcome.map_err(|error| for_caller(&target.server, &error))?;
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

async fn send(call: Call<RawJson>, relay: Arc<Relayed>, _under_way: UnderWay) -> Result<RawJson> {
    let outcome = call.await;
    let may_go_on =
        outcome.as_ref().is_err_and(|it| it.may_have_run() && it.kind() != ErrorKind::Rpc);
    relay.is_settled.store(!may_go_on, Relaxed);
    outcome
}

/// Has a legacy server send the least level that any caller has wanted. Each caller's own level is
/// applied on the way back.
pub async fn set_log_level(target: &Target, caller: &Caller) {
    if let Some(level) = caller.log_level().filter(|_| !target.is_modern)
        && target.traffic.lower_log_level(&target.server, level)
        && target.client().server_capabilities().is_some_and(|it| it.logging.is_some())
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
        if target.is_modern {
            params.extend(state.as_deref().map(|state| ("requestState".into(), state)));
            params.extend(request.input_responses().map(|it| ("inputResponses".into(), it)));
        }
    }
    let params = params.iter().map(|(name, value)| (name.as_str(), *value));

    // A caller must not make a login page open on the gateway's machine.
    let mut call =
        target.client().forward(request.method().to_owned(), params, relay.clone()).unattended();
    let mut passed = Vec::new();
    raw::each_member(meta, |key, value| {
        if !FOR_ONE_HOP.contains(&key) {
            passed.push((key.to_owned(), value));
        }
    });
    for (key, value) in passed {
        let value: Value = serde_json::from_str(value)
            .map_err(|cause| invalid_params(format!("`_meta` is not valid: {cause}")))?;
        call = call.meta(key, value);
    }
    if let Some(level) = request.caller().log_level().filter(|_| target.is_modern) {
        call = call.meta(keys::LOG_LEVEL, level.as_str());
    }
    // Asked for even if the caller did not, since progress keeps a long call from timing out.
    let caller = request.clone();
    let call = call.on_progress(move |progress| caller.offer_progress(progress.clone()));
    Ok(target.request_timeout.into_iter().fold(call, Call::request_timeout))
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
    let (mut members, mut reserved) = (BTreeMap::new(), request.reserve(2 * json.len()));
    let is_known =
        method::name_parameter(request.method()).is_some() || request.method() == method::COMPLETE;
    let mut meta = "{}";
    raw::each_member(json, |name, value| {
        let is_lookalike = |it: &&str| *it != name && it.eq_ignore_ascii_case(name);
        let is_ambiguous = is_known && (!name.is_ascii() || CHECKED.iter().any(is_lookalike));
        if name == "_meta" {
            meta = value;
        } else if reserved.is_ok() && !is_ambiguous {
            reserved = request.reserve(MEMBER).and_then(|()| {
                members
                    .insert(name.to_owned(), serde_json::from_str(value).map_err(internal_error)?);
                Ok(())
            });
        }
    });
    reserved.map(|()| (members, meta))
}

/// A legacy server may keep the roots that it was given, so a shared one is told to ask again.
fn withdraw_roots(target: &Target, relay: &Relayed) {
    if relay.gave_roots.load(Relaxed)
        && !target.is_modern
        && matches!(target.traffic.users, Users::Anyone)
        && let Ok(runtime) = Handle::try_current()
    {
        runtime.spawn(target.client().root_list_changes().unattended());
    }
}
