//! Checks that headers say what the body says, since a proxy may have routed by them.

use http::{HeaderMap, HeaderName};
use serde_json::Value;

use super::caller::Caller;
use super::tool::Entry;
use crate::protocol::RpcError;
use crate::wire::headers;

pub fn check_mirrors(entry: &Entry, arguments: &Value, caller: &Caller) -> Result<(), RpcError> {
    let Some((headers, arguments)) = caller.headers.as_ref().zip(arguments.as_object()) else {
        return Ok(());
    };
    let mut mirrors = entry.mirrors.iter();
    mirrors.try_for_each(|it| check_header(headers, &it.header, it.text(arguments).as_deref()))
}

pub fn check_header(
    headers: &HeaderMap,
    name: &HeaderName,
    body: Option<&str>,
) -> Result<(), RpcError> {
    let mut values = headers.get_all(name).iter().map(headers::decode);
    let problem = match (values.next(), values.next()) {
        (None, _) if body.is_none() => return Ok(()),
        (Some(Some(value)), None) if Some(value.as_str()) == body => return Ok(()),
        (None, _) => "is missing",
        (_, Some(_)) => "is given twice",
        (Some(None), _) => "is not validly encoded",
        (Some(_), _) => "does not match the body",
    };
    Err(RpcError::new(RpcError::HEADER_MISMATCH, format!("the header `{name}` {problem}")))
}
