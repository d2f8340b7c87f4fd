//! Who sent a request and in which revision: from the request itself, or from its session.

use std::sync::Arc;

use http::HeaderMap;
use serde_json::{Value, json};

use super::incoming::{Request, member};
use super::mirrors::check_header;
use super::reports::known_level;
use super::session::Session;
use crate::protocol::{
    ClientCapabilities, JsonObject, LoggingLevel, ProtocolVersion, RequestId, RpcError, keys,
    method,
};
use crate::wire::headers;

pub struct Caller {
    pub version: ProtocolVersion,
    pub capabilities: ClientCapabilities,
    pub meta: JsonObject,
    pub headers: Option<Arc<HeaderMap>>,
    pub log_level: Option<LoggingLevel>,
    pub progress_token: Option<RequestId>,
}

impl Caller {
    /// A program that calls a registry itself.
    pub fn direct() -> Self {
        let (capabilities, meta, headers, log_level, progress_token) = Default::default();
        let version = ProtocolVersion::LATEST;
        Self { version, capabilities, meta, headers, log_level, progress_token }
    }

    pub fn identify(
        request: &mut Request,
        session: &Session,
        headers: Option<Arc<HeaderMap>>,
    ) -> Result<Self, RpcError> {
        let modern = is_modern(request, headers.as_deref());
        let meta = request.take::<Option<JsonObject>>("_meta")?.unwrap_or_default();
        let progress_token = member(keys::PROGRESS_TOKEN, meta.get(keys::PROGRESS_TOKEN))?;
        if !modern {
            let (version, capabilities, log_level) = session.settled();
            let assumed = match &headers {
                Some(headers) => header_version(headers).unwrap_or(ProtocolVersion::V2025_03_26),
                None => ProtocolVersion::LATEST_LEGACY,
            };
            // Only `initialize` gets here with another version in its header.
            let assumed =
                if is_legacy(&assumed) { assumed } else { ProtocolVersion::LATEST_LEGACY };
            let version = version.unwrap_or(assumed);
            return Ok(Self { version, capabilities, meta, headers, log_level, progress_token });
        }

        let version: ProtocolVersion =
            member(keys::PROTOCOL_VERSION, meta.get(keys::PROTOCOL_VERSION))?;
        if let Some(headers) = &headers {
            check_header(headers, &headers::PROTOCOL_VERSION, Some(version.as_str()))?;
        }
        if version != ProtocolVersion::LATEST {
            return Err(unsupported(&version));
        }
        if let Some(headers) = &headers {
            check_header(headers, &headers::METHOD, Some(&request.method))?;
            let name =
                method::name_parameter(&request.method).and_then(|it| request.params.get(it));
            if let Some(Value::String(name)) = name {
                check_header(headers, &headers::NAME, Some(name))?;
            }
        }
        let capabilities = member(keys::CLIENT_CAPABILITIES, meta.get(keys::CLIENT_CAPABILITIES))?;
        let log_level = member::<Option<_>>(keys::LOG_LEVEL, meta.get(keys::LOG_LEVEL))?;
        let log_level = log_level.map(known_level).transpose()?;
        Ok(Self { version, capabilities, meta, headers, log_level, progress_token })
    }

    pub fn is_modern(&self) -> bool {
        self.version.is_modern()
    }

    pub fn require_tasks(&self) -> Result<(), RpcError> {
        match &self.capabilities.extensions {
            Some(extensions) if extensions.contains_key(keys::TASKS_EXTENSION) => Ok(()),
            _ => Err(missing_capability(&json!({"extensions": {keys::TASKS_EXTENSION: {}}}))),
        }
    }
}

/// Whether a request means to stand alone, as those of 2026-07-28 do, even if it does so badly.
pub fn is_modern(request: &Request, headers: Option<&HeaderMap>) -> bool {
    let stated = request.params.get("_meta").and_then(|meta| meta.get(keys::PROTOCOL_VERSION));
    let in_header =
        headers.and_then(header_version).filter(|_| request.method != method::INITIALIZE);
    request.method == method::DISCOVER
        || stated.is_some_and(|stated| !stated.as_str().is_some_and(|it| is_legacy(&it.into())))
        || in_header.is_some_and(|version| !is_legacy(&version))
}

pub fn is_legacy(version: &ProtocolVersion) -> bool {
    ProtocolVersion::SUPPORTED.contains(version) && !version.is_modern()
}

fn header_version(headers: &HeaderMap) -> Option<ProtocolVersion> {
    let value = headers.get(headers::PROTOCOL_VERSION)?;
    Some(String::from_utf8_lossy(value.as_bytes()).as_ref().into())
}

pub fn missing_capability(required: &Value) -> RpcError {
    let message = format!("the request needs a client with the capability {required}");
    let data = Some(json!({"requiredCapabilities": required}));
    RpcError { data, ..RpcError::new(RpcError::MISSING_CLIENT_CAPABILITY, message) }
}

fn unsupported(requested: &ProtocolVersion) -> RpcError {
    let data = Some(json!({"supported": ProtocolVersion::SUPPORTED, "requested": requested}));
    let message = format!("only {} is served without a handshake", ProtocolVersion::LATEST);
    RpcError { data, ..RpcError::new(RpcError::UNSUPPORTED_PROTOCOL_VERSION, message) }
}
