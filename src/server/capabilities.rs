//! Which questions a client has declared that it takes, and their form in its revision.

use serde_json::{Value, json};

use super::errors::missing_capability;
use super::random::random_id;
use crate::error::{Error, ErrorKind, Result};
use crate::protocol::{ClientCapabilities, InputRequest, ProtocolVersion, RawJson, method};
use crate::wire::json::raw;

/// Gives the question as it is to be sent. If the client cannot take it, the error has -32021 as
/// its detail.
pub fn prepare_question(
    mut question: InputRequest,
    version: &ProtocolVersion,
    declared: &ClientCapabilities,
) -> Result<InputRequest> {
    let params = question.params.as_ref().map_or("{}", RawJson::as_str);
    let given = |name| raw::member(params, name).filter(|value| *value != "null");
    match question.method.as_str() {
        method::ELICIT if given("mode") == Some(r#""url""#) => {
            let modes = declared.elicitation.as_ref();
            require(modes.is_some_and(|it| it.url.is_some()), json!({"elicitation": {"url": {}}}))?;
            if !version.is_modern() && given("elicitationId").is_none() {
                let id = json!(random_id()?).to_string();
                let params = raw::with_member(params, "elicitationId", &id);
                question.params = Some(raw::from_text(params)?);
            }
        }
        method::ELICIT => {
            let modes = declared.elicitation.as_ref();
            let forms = modes.is_some_and(|modes| modes.form.is_some() || modes.url.is_none());
            require(forms, json!({"elicitation": {"form": {}}}))?;
        }
        method::CREATE_MESSAGE if given("tools").or(given("toolChoice")).is_some() => {
            let tools = declared.sampling.as_ref().is_some_and(|it| it.tools.is_some());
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
    Ok(question)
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
