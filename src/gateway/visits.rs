//! Error -32042, by which a 2025-11-25 server asks that the user visit a page and then send the
//! request again. 2026-07-28 has no such error, and says the same with an input round.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::json;

use crate::protocol::{ElicitAction, ElicitResult, InputRequest, RawJson, RpcError, method};
use crate::server::Request;
use crate::server::errors::{internal_error, missing_capability};
use crate::wire::json::raw;

/// The `requestState` of such a round, which no server is to see.
const STATE: &str = "mcp-dial/visit";

/// The input round that stands for the error. Only some requests can have one.
pub fn input_round(
    request: &Request,
    error: &RpcError,
    is_task: bool,
) -> Result<RawJson, RpcError> {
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
    if request.caller().capabilities().elicitation.as_ref().is_none_or(|it| it.url.is_none()) {
        return Err(missing_capability(&json!({"elicitation": {"url": {}}})));
    }
    let mut questions = BTreeMap::new();
    for (index, page) in pages.iter().enumerate() {
        let page = raw::edit_members(page.as_str(), |name, it| {
            (name != "elicitationId").then(|| it.into())
        });
        let params = Some(raw::from_text(page)?);
        questions.insert(
            format!("visit-{index}"),
            InputRequest { params, ..InputRequest::new(method::ELICIT) },
        );
    }
    let result = json!({"resultType": "input_required", "requestState": STATE}).to_string();
    raw::from_text(raw::with_member(&result, "inputRequests", raw::encode(&questions)?.as_str()))
}

/// Whether a request follows such a round. It fails if the user would not visit the pages.
pub fn follows_visit(request: &Request) -> Result<bool, RpcError> {
    if request.request_state() != Some(STATE) {
        return Ok(false);
    }
    let answers: Option<BTreeMap<String, ElicitResult>> = request.param("inputResponses")?;
    if answers.unwrap_or_default().values().any(|answer| answer.action != ElicitAction::Accept) {
        return Err(internal_error("the user did not visit the page that the server requires"));
    }
    Ok(true)
}
