//! Which log messages a client gets.

use super::errors::invalid_params;
use crate::error::excerpt;
use crate::protocol::{LoggingLevel, Notification, RpcError, method};
use crate::wire::json::raw;

/// Whether a client that asked for `least` and above, or for nothing, gets a message of `level`.
pub fn is_wanted(level: &LoggingLevel, least: Option<&LoggingLevel>) -> bool {
    least.is_some_and(|least| severity(level) >= severity(least))
}

/// Whether such a client gets a notification, which it does unless that is a log message.
pub fn passes(notification: &Notification, least: Option<&LoggingLevel>) -> bool {
    let level =
        || serde_json::from_str(raw::member(notification.params()?.as_str(), "level")?).ok();
    notification.method() != method::LOG || level().is_some_and(|level| is_wanted(&level, least))
}

pub fn known_level(level: LoggingLevel) -> Result<LoggingLevel, RpcError> {
    match severity(&level) {
        Some(_) => Ok(level),
        None => Err(invalid_params(format!("there is no log level {:?}", excerpt(level.as_str())))),
    }
}

fn severity(level: &LoggingLevel) -> Option<usize> {
    use LoggingLevel::*;
    [Debug, Info, Notice, Warning, Error, Critical, Alert, Emergency]
        .iter()
        .position(|l| l == level)
}
