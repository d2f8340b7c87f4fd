//! Who sent a request and in which revision: from the request itself, or from its session.

use std::fmt;
use std::sync::Arc;

use http::HeaderMap;
use serde_json::json;

use crate::error::excerpt;
use crate::protocol::{ClientCapabilities, LoggingLevel, ProtocolVersion, RpcError, keys, method};
use crate::server::auth::Identity;
use crate::server::error::missing_capability;
use crate::server::message::RpcRequest;
use crate::server::message::mirrors::check_header;
use crate::server::session::{Handshake, Session, known_level, wants_level};
use crate::wire::headers;

/// The client behind a request. It is cheap to clone.
#[derive(Clone)]
pub struct Caller {
    version: ProtocolVersion,
    capabilities: Arc<ClientCapabilities>,
    log_level: Option<LoggingLevel>,
    peer: Peer,
}

/// What the transport knows of a client.
#[derive(Clone, Default)]
pub struct Peer {
    /// Present where the transport mirrors requests into headers.
    pub headers: Option<Arc<HeaderMap>>,
    pub identity: Option<Identity>,
    pub session: Option<Arc<Session>>,
}

impl Caller {
    /// The revision that the client speaks.
    pub fn protocol_version(&self) -> &ProtocolVersion {
        &self.version
    }

    /// What the client can be asked for.
    pub fn capabilities(&self) -> &ClientCapabilities {
        &self.capabilities
    }

    /// Who the client has proved to be, if the server authenticates.
    pub fn identity(&self) -> Option<&Identity> {
        self.peer.identity.as_ref()
    }

    /// The client's pipe or HTTP session. A request that stands alone on HTTP has none.
    pub fn session(&self) -> Option<&Arc<Session>> {
        self.peer.session.as_ref()
    }

    /// The request's headers, if it came by Streamable HTTP.
    pub fn headers(&self) -> Option<&HeaderMap> {
        self.peer.headers.as_deref()
    }

    /// The least level of log message that the client wants, if it wants any.
    pub fn log_level(&self) -> Option<&LoggingLevel> {
        self.log_level.as_ref()
    }

    /// Whether the client wants log messages of this level.
    pub fn wants_log(&self, level: &LoggingLevel) -> bool {
        wants_level(level, self.log_level())
    }

    /// Whether the client has declared the tasks extension of 2026-07-28, without which
    /// [`Request::continue_as_task`](crate::server::Request::continue_as_task) starts no task.
    pub fn supports_tasks(&self) -> bool {
        let extensions = self.capabilities.extensions.as_ref();
        extensions.is_some_and(|extensions| extensions.contains_key(keys::TASKS_EXTENSION))
    }

    /// A program that calls a registry itself.
    pub(in crate::server) fn direct() -> Self {
        let (capabilities, log_level, peer) = Default::default();
        Self { version: ProtocolVersion::LATEST, capabilities, log_level, peer }
    }

    pub(in crate::server) fn legacy(peer: Peer) -> Self {
        let handshake = peer.session.as_ref().and_then(|session| session.handshake());
        let Handshake { version, capabilities } = handshake.unwrap_or_else(|| {
            let assumed = (peer.headers.as_deref())
                .map(|headers| header_version(headers).unwrap_or(ProtocolVersion::V2025_03_26));
            // Only `initialize` gets here with another version in its header.
            let version = assumed.filter(is_legacy).unwrap_or(ProtocolVersion::LATEST_LEGACY);
            Handshake { version, capabilities: Arc::default() }
        });
        let log_level = peer.session.as_ref().and_then(|session| session.log_level());
        Self { version, capabilities, log_level, peer }
    }

    pub(in crate::server) fn modern(request: &RpcRequest, peer: Peer) -> Result<Self, RpcError> {
        let params = &request.params;
        let version: ProtocolVersion = params.get_meta(keys::PROTOCOL_VERSION)?;
        if let Some(headers) = &peer.headers {
            check_header(headers, &headers::PROTOCOL_VERSION, Some(version.as_str()))?;
        }
        if version != ProtocolVersion::LATEST {
            return Err(unsupported(&version));
        }
        if let Some(headers) = &peer.headers {
            check_header(headers, &headers::METHOD, Some(&request.method))?;
        }
        let capabilities = Arc::new(params.get_meta(keys::CLIENT_CAPABILITIES)?);
        let log_level = params.get_meta::<Option<_>>(keys::LOG_LEVEL)?;
        Ok(Self { version, capabilities, log_level: log_level.map(known_level).transpose()?, peer })
    }

    pub(in crate::server) fn is_modern(&self) -> bool {
        self.version.is_modern()
    }

    pub(in crate::server) fn require_tasks(&self) -> Result<(), RpcError> {
        let missing = || missing_capability(&json!({"extensions": {keys::TASKS_EXTENSION: {}}}));
        self.supports_tasks().then_some(()).ok_or_else(missing)
    }
}

/// Shows no headers, as they may be secret.
impl fmt::Debug for Caller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Caller")
            .field("version", &self.version)
            .field("identity", &self.identity())
            .finish_non_exhaustive()
    }
}

/// Whether a request means to stand alone, as those of 2026-07-28 do, even if it does so badly.
pub fn is_modern(request: &RpcRequest, headers: Option<&HeaderMap>) -> bool {
    let stated = request.params.meta_text(keys::PROTOCOL_VERSION);
    let names_legacy =
        |text| serde_json::from_str::<&str>(text).is_ok_and(|v| is_legacy(&v.into()));
    let in_header =
        headers.and_then(header_version).filter(|_| request.method != method::INITIALIZE);
    request.method == method::DISCOVER
        || stated.is_some_and(|stated| !names_legacy(stated))
        || in_header.is_some_and(|version| !is_legacy(&version))
}

pub fn is_legacy(version: &ProtocolVersion) -> bool {
    ProtocolVersion::SUPPORTED.contains(version) && !version.is_modern()
}

fn header_version(headers: &HeaderMap) -> Option<ProtocolVersion> {
    let value = headers.get(headers::PROTOCOL_VERSION)?;
    Some(String::from_utf8_lossy(value.as_bytes()).as_ref().into())
}

fn unsupported(requested: &ProtocolVersion) -> RpcError {
    let requested = excerpt(requested.as_str());
    let data =
        Some(json!({"supported": ProtocolVersion::SUPPORTED, "requested": requested}).into());
    let message = format!("only {} is served without a handshake", ProtocolVersion::LATEST);
    RpcError { data, ..RpcError::new(RpcError::UNSUPPORTED_PROTOCOL_VERSION, message) }
}
