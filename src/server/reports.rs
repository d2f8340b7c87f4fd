//! Which of a handler's progress reports and log messages a caller gets, and in what form.

use bytes::Bytes;
use serde_json::json;

use super::caller::Caller;
use super::tool::Report;
use crate::error::excerpt;
use crate::protocol::{JsonObject, LoggingLevel, Progress, RpcError, method};
use crate::wire::{self, Members};

impl Caller {
    pub fn wants_log(&self, level: &LoggingLevel) -> bool {
        self.log_level.as_ref().is_some_and(|least| severity(level) >= severity(least))
    }

    /// The notification for a report, if this caller is to get one.
    pub fn notification(&self, report: Report, meta: Option<JsonObject>) -> Option<Bytes> {
        let (method, mut params) = match report {
            // JSON has no way to write the others.
            Report::Progress { progress, total, message } if progress.is_finite() => {
                let report = Progress::new(self.progress_token.clone()?, progress);
                let total = total.filter(|total| total.is_finite());
                (method::PROGRESS, json!(Progress { total, message, ..report }))
            }
            Report::Progress { .. } => return None,
            Report::Log(level, data) => (method::LOG, json!({"level": level, "data": data})),
        };
        let params = params.as_object_mut()?;
        params.extend(meta.map(|meta| ("_meta".to_owned(), meta.into())));
        Some(wire::notification(method, &Members::default().with_all(&*params)))
    }
}

pub fn known_level(level: LoggingLevel) -> Result<LoggingLevel, RpcError> {
    let message = format!("there is no log level {:?}", excerpt(level.as_str()));
    severity(&level).map(|_| level).ok_or(RpcError::new(RpcError::INVALID_PARAMS, message))
}

fn severity(level: &LoggingLevel) -> Option<usize> {
    use LoggingLevel::*;
    [Debug, Info, Notice, Warning, Error, Critical, Alert, Emergency]
        .iter()
        .position(|l| l == level)
}
