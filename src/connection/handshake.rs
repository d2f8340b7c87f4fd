//! The era of 2024-11-05 to 2025-11-25: `initialize` opens a session, in which the server keeps
//! what it was told.

use http::HeaderMap;
use serde::Deserialize;

use super::era::Era;
use super::request::Request;
use super::settings::Settings;
use crate::error::Result;
use crate::protocol::{LoggingLevel, ProtocolVersion, RawJson, Task, method};
use crate::transport::Properties;
use crate::wire::{self, Members, Response, ResultType};

pub(super) struct Handshake;

impl Era for Handshake {
    fn stamp(&self, _: &ProtocolVersion, _: &Settings) -> Members {
        Members::default()
    }

    fn stamps_log_level(&self) -> bool {
        false
    }

    fn mirror(&self, _: &Request, _: &mut HeaderMap) {}

    fn mirrors_arguments(&self, _: Properties) -> bool {
        false
    }

    fn announces_cancellation(&self, _: Properties) -> bool {
        true
    }

    fn has_method(&self, name: &str, version: &ProtocolVersion) -> bool {
        use method::*;
        match name {
            LISTEN | UPDATE_TASK => false,
            GET_TASK | TASK_RESULT | CANCEL_TASK | LIST_TASKS => {
                *version == ProtocolVersion::V2025_11_25
            }
            _ => true,
        }
    }

    fn ping(&self) -> Request {
        Request::new(method::PING)
    }

    fn set_level(&self, level: &LoggingLevel) -> Option<Request> {
        Some(Request::new(method::SET_LEVEL).with("level", level))
    }

    // Many of these servers write an empty string where they mean none.
    fn continues(&self, cursor: &str) -> bool {
        !cursor.is_empty()
    }

    fn tasks_are_opt_in(&self) -> bool {
        true
    }

    fn created_task(
        &self,
        response: &Response,
        kind: ResultType,
        asked: bool,
    ) -> Result<Option<Task>> {
        #[derive(Deserialize)]
        struct Created {
            task: Option<RawJson>,
        }
        match kind {
            // The connection has healed into the other era in the middle of the call.
            ResultType::Task => response.lenient().map(Some),
            _ if asked => {
                let task = response.result::<Created>()?.task;
                task.map(|task| wire::decode_lenient(task.as_str().as_bytes())).transpose()
            }
            _ => Ok(None),
        }
    }
}
