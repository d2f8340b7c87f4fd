//! Input requests: which ones a client can take, and how a legacy client is sent them.

use std::collections::HashMap;
use std::sync::Mutex;

use scopeguard::guard;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use crate::error::{Error, ErrorKind, Result};
use crate::protocol::{
    ClientCapabilities, InputRequest, ProtocolVersion, RawJson, RequestId, method,
};
use crate::server::auth::random_id;
use crate::server::error::missing_capability;
use crate::server::message::output::{Frame, Outlet};
use crate::util::lock;
use crate::wire::json::raw;

/// The requests of the server's own that one legacy client has yet to answer.
#[derive(Default)]
pub struct InputRequests(Mutex<Unanswered>);

#[derive(Default)]
struct Unanswered {
    open: HashMap<i64, oneshot::Sender<Result<RawJson>>>,
    last_id: i64,
    hung_up: bool,
}

impl InputRequests {
    /// Sends an input request and waits for the answer. `None` if the client goes, or drops the
    /// stream of `outlet`. Dropping the future withdraws the input request.
    pub async fn ask(&self, outlet: &Outlet, request: &InputRequest) -> Option<Result<RawJson>> {
        outlet.room().await;
        let (id, answered) = self.open()?;
        let _withdraw = guard((), |()| {
            if lock(&self.0).open.remove(&id).is_some() {
                let params = json!({"requestId": id}).to_string();
                outlet.push(Frame::notification(method::CANCELLED, Some(&params)));
            }
        });
        let params = request.params.as_ref().map_or("{}", RawJson::as_str);
        outlet.push(Frame::request(id, &request.method, params));
        tokio::select! {
            biased;
            answer = answered => answer.ok(),
            () = outlet.closed() => None,
        }
    }

    pub fn answer(&self, id: &RequestId, outcome: Result<RawJson>) {
        if let Some(asker) = id.as_number().and_then(|id| lock(&self.0).open.remove(&id)) {
            let _ = asker.send(outcome);
        }
    }

    /// Fails the open input requests, and all later ones.
    pub fn hang_up(&self) {
        let mut state = lock(&self.0);
        state.open.clear();
        state.hung_up = true;
    }

    fn open(&self) -> Option<(i64, oneshot::Receiver<Result<RawJson>>)> {
        let mut state = Some(lock(&self.0)).filter(|state| !state.hung_up)?;
        let (id, (sender, answered)) = (state.last_id + 1, oneshot::channel());
        state.last_id = id;
        state.open.insert(id, sender);
        Some((id, answered))
    }
}

/// Gives the input request as it is to be sent. If the client cannot take it, the error has -32021
/// as its detail.
pub fn prepare_input_request(
    mut input: InputRequest,
    version: &ProtocolVersion,
    declared: &ClientCapabilities,
) -> Result<InputRequest> {
    let params = input.params.as_ref().map_or("{}", RawJson::as_str);
    let given = |name| raw::member(params, name).filter(|value| *value != "null");
    match input.method.as_str() {
        method::ELICIT if given("mode") == Some(r#""url""#) => {
            let modes = declared.elicitation.as_ref();
            require(
                modes.is_some_and(|modes| modes.url.is_some()),
                json!({"elicitation": {"url": {}}}),
            )?;
            if !version.is_modern() && given("elicitationId").is_none() {
                let id = json!(random_id()?).to_string();
                let params = raw::with_member(params, "elicitationId", &id);
                input.params = Some(raw::from_text(params)?);
            }
        }
        method::ELICIT => {
            let modes = declared.elicitation.as_ref();
            let forms = modes.is_some_and(|modes| modes.form.is_some() || modes.url.is_none());
            require(forms, json!({"elicitation": {"form": {}}}))?;
        }
        method::CREATE_MESSAGE if given("tools").or(given("toolChoice")).is_some() => {
            let tools = declared.sampling.as_ref().is_some_and(|sampling| sampling.tools.is_some());
            require(tools, json!({"sampling": {"tools": {}}}))?;
        }
        method::CREATE_MESSAGE => require(declared.sampling.is_some(), json!({"sampling": {}}))?,
        method::LIST_ROOTS => require(declared.roots.is_some(), json!({"roots": {}}))?,
        other if version.is_modern() => {
            let message = format!("a {version} client cannot be asked for {other}");
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        _ => {}
    }
    Ok(input)
}

pub fn unanswerable(method: &str) -> Error {
    Error::new(ErrorKind::Handler, format!("the client can no longer answer {method}"))
}

fn require(declared: bool, capability: Value) -> Result<()> {
    if declared {
        return Ok(());
    }
    let refusal = missing_capability(&capability);
    Err(Error::new(ErrorKind::Unsupported, &refusal.message).with_detail(refusal))
}
