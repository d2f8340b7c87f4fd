//! How the server introduces itself: by discovery, or by the handshake.

use serde_json::json;

use super::caller::{Caller, is_legacy};
use super::incoming::Request;
use super::link::{Link, Outcome, encode};
use super::reports::known_level;
use crate::protocol::{
    CacheScope, DiscoverResult, InitializeResult, JsonObject, ListCapability, ProtocolVersion,
    ServerCapabilities, keys,
};

impl Link {
    pub fn discover(&self, caller: &Caller) -> Outcome {
        let result = DiscoverResult {
            instructions: self.server.options.instructions.clone(),
            ttl_ms: Some(0),
            cache_scope: Some(self.cache_scope()),
            ..DiscoverResult::new(ProtocolVersion::SUPPORTED, self.capabilities(&caller.version))
        };
        self.result(caller, result)
    }

    pub fn initialize(&self, mut request: Request) -> Outcome {
        let asked = request.take("protocolVersion")?;
        let version = if is_legacy(&asked) { asked } else { ProtocolVersion::LATEST_LEGACY };
        let declared = request.take::<Option<_>>("capabilities")?.unwrap_or_default();
        self.session.settle(version.clone(), declared, self.server.registry.changes());
        let capabilities = self.capabilities(&version);
        encode(InitializeResult {
            instructions: self.server.options.instructions.clone(),
            ..InitializeResult::new(version, capabilities, self.server.shared.info.clone())
        })
    }

    pub fn set_level(&self, mut request: Request, caller: &Caller) -> Outcome {
        self.session.set_log_level(known_level(request.take("level")?)?);
        self.empty_result(caller)
    }

    pub fn cache_scope(&self) -> CacheScope {
        if self.server.per_caller { CacheScope::Private } else { CacheScope::Public }
    }

    fn capabilities(&self, version: &ProtocolVersion) -> ServerCapabilities {
        // The older revisions need a session for announcements, a log level and a list of tasks.
        let complete = version.is_modern() || !self.server.per_caller;
        let mut capabilities = ServerCapabilities {
            tools: Some(ListCapability { list_changed: Some(complete), ..ListCapability::new() }),
            logging: complete.then(JsonObject::new),
            ..ServerCapabilities::new()
        };
        if version.is_modern() {
            let extensions = capabilities.extensions.get_or_insert_default();
            extensions.insert(keys::TASKS_EXTENSION.into(), json!({}));
        } else if *version == ProtocolVersion::V2025_11_25 {
            let tasks = capabilities.tasks.get_or_insert_default();
            tasks.insert("requests".into(), json!({"tools": {"call": {}}}));
            tasks.insert("cancel".into(), json!({}));
            tasks.extend(complete.then(|| ("list".into(), json!({}))));
        }
        capabilities
    }
}
