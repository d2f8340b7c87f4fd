//! The era that began with 2026-07-28: no session, and each request says who sends it.

use http::HeaderMap;
use serde_json::json;

use super::era::Era;
use super::request::Request;
use super::settings::Settings;
use crate::error::Result;
use crate::protocol::{ClientCapabilities, LoggingLevel, ProtocolVersion, Task, keys, method};
use crate::transport::Properties;
use crate::wire::{Members, Response, ResultType, headers};

pub(super) struct Stateless;

pub(super) fn stamp(
    version: &ProtocolVersion,
    settings: &Settings,
    capabilities: &ClientCapabilities,
) -> Members {
    Members::default()
        .with(keys::PROTOCOL_VERSION, version)
        .with(keys::CLIENT_INFO, &settings.client_info)
        .with(keys::CLIENT_CAPABILITIES, capabilities)
}

impl Era for Stateless {
    fn stamp(&self, version: &ProtocolVersion, settings: &Settings) -> Members {
        let mut capabilities = settings.capabilities.clone();
        capabilities.tasks = None;
        if let Some(roots) = &mut capabilities.roots {
            roots.list_changed = None;
        }
        let extensions = capabilities.extensions.get_or_insert_default();
        extensions.entry(keys::TASKS_EXTENSION).or_insert(json!({}));
        stamp(version, settings, &capabilities)
    }

    fn stamps_log_level(&self) -> bool {
        true
    }

    fn mirror(&self, request: &Request, into: &mut HeaderMap) {
        into.insert(headers::METHOD, headers::encode(&request.method));
        if let Some(name) = &request.name {
            into.insert(headers::NAME, headers::encode(name));
        }
        for (name, value) in request.mirrored.as_deref().into_iter().flatten() {
            into.insert(name, value.clone());
        }
    }

    fn mirrors_arguments(&self, transport: Properties) -> bool {
        transport.carries_headers
    }

    fn announces_cancellation(&self, transport: Properties) -> bool {
        !transport.cancels_by_drop
    }

    fn has_method(&self, name: &str, _: &ProtocolVersion) -> bool {
        use method::*;
        !matches!(name, SUBSCRIBE | UNSUBSCRIBE | TASK_RESULT | LIST_TASKS | ROOTS_CHANGED)
    }

    fn ping(&self) -> Request {
        Request::new(method::DISCOVER)
    }

    fn set_level(&self, _: &LoggingLevel) -> Option<Request> {
        None
    }

    fn continues(&self, _cursor: &str) -> bool {
        true
    }

    fn tasks_are_opt_in(&self) -> bool {
        false
    }

    fn created_task(
        &self,
        response: &Response,
        kind: ResultType,
        _asked: bool,
    ) -> Result<Option<Task>> {
        (kind == ResultType::Task).then(|| response.lenient()).transpose()
    }
}
