//! The keys that restrict a server: its tools, its time limits, and those that cannot be honoured.
//!
//! A key that means the same wherever it occurs is read in every host's files, since people copy
//! entries from one host to another.

use std::time::Duration;

use super::keys::Unread;
use crate::config::dialect::{Dialect, MILLISECONDS, SECONDS};
use crate::config::field::{Checked, Field};
use crate::config::options::EntryOptions;
use crate::config::rules::ToolRules;

const ALLOWED_TOOLS: [&str; 3] = ["includeTools", "enabled_tools", "enabledTools"];
const DENIED_TOOLS: [&str; 3] = ["excludeTools", "disabled_tools", "disabledTools"];

/// Each key that makes an entry invalid, the value for which it does not, and the reason.
const REFUSED: [(&str, &str, &str); 8] = [
    ("sandboxEnabled", "false", "this program has no sandbox to run the server in"),
    ("experimental_environment", "local", "this program starts servers on this machine only"),
    ("environment_id", "local", "this program starts servers on this machine only"),
    ("filterMapping", "none", "this program does not filter a tool's output"),
    ("headersHelper", "", "this program runs no command to get headers"),
    ("authProviderType", "dynamic_discovery", "this program has no Google credentials"),
    ("oidc", "false", "this program has no GitHub OIDC token"),
    ("oauthGrantType", "authorization_code", "the secret for this grant is in the host's keychain"),
];

pub(super) fn read(keys: &mut Unread<'_>, dialect: &Dialect) -> Checked<EntryOptions> {
    for (key, harmless, reason) in REFUSED {
        if let Some(field) = keys.take(key).filter(|field| field.text().ok() != Some(harmless)) {
            return Err(field.mistake(reason));
        }
    }
    let mut options = EntryOptions { tools: tools(keys, dialect)?, ..EntryOptions::default() };
    options.shared = keys.take("shared").map_or(Ok(false), |switch| switch.flag())?;
    timeouts(keys, dialect, &mut options)?;
    Ok(options)
}

pub(super) fn tools(keys: &mut Unread<'_>, dialect: &Dialect) -> Checked<ToolRules> {
    let mut rules = ToolRules::default();
    for list in ALLOWED_TOOLS.iter().filter_map(|key| keys.take(key)) {
        // Gemini CLI also accepts `name(...)`.
        rules.allow_only(list.texts()?.iter().filter_map(|tool| tool.split('(').next()));
    }
    let names_tools = |field: &Field<'_>| field.texts().is_ok() || field.text().is_ok();
    if let Some(list) =
        keys.take_if("tools", |field| dialect.keys.tools_allows && names_tools(field))
    {
        let in_one_string = list.text().map(|text| text.split(',').map(str::trim).collect());
        rules.allow_only(in_one_string.or_else(|_| list.texts())?);
    }
    // In goose, an empty list allows every tool.
    let available = keys.take("available_tools").map(|list| list.texts()).transpose()?;
    if let Some(available) = available.filter(|list| !list.is_empty()) {
        rules.allow_only(available);
    }
    for list in DENIED_TOOLS.iter().filter_map(|key| keys.take(key)) {
        rules.deny(list.texts()?);
    }
    Ok(rules)
}

fn timeouts(keys: &mut Unread<'_>, dialect: &Dialect, options: &mut EntryOptions) -> Checked<()> {
    let time =
        |field: Option<Field<'_>>, unit| field.map_or(Ok(None), |field| field.duration(unit));
    match keys.take("timeout") {
        Some(both) if both.is_map() => {
            options.startup_timeout = time(both.get("startup"), MILLISECONDS)?;
            options.request_timeout = time(both.get("request"), MILLISECONDS)?;
        }
        Some(timeout) => {
            let unit = dialect.timeout_unit.map_or_else(|| unit_by_size(&timeout), Ok)?;
            options.request_timeout = timeout.duration(unit)?;
            let startup = options.request_timeout.zip(dialect.shortest_startup);
            options.startup_timeout = startup.map(|(timeout, shortest)| timeout.max(shortest));
        }
        None => {}
    }
    let in_milliseconds =
        time(keys.take_first(&["startup_timeout_ms", "connectionTimeout"]), MILLISECONDS)?;
    let startup = time(keys.take("startup_timeout_sec"), SECONDS)?.or(in_milliseconds);
    options.startup_timeout = startup.or(options.startup_timeout);
    options.request_timeout =
        time(keys.take("tool_timeout_sec"), SECONDS)?.or(options.request_timeout);
    Ok(())
}

/// Roo Code takes at most 3600 seconds, and nobody means less than 1000 milliseconds. Between
/// those, seconds are the reading that cuts no call short.
fn unit_by_size(timeout: &Field<'_>) -> Checked<Duration> {
    let number = timeout.number()?;
    if (1000.0..=3600.0).contains(&number) {
        tracing::warn!(number, "the unit of `timeout` is unknown in this file; taking seconds");
    }
    Ok(if number <= 3600.0 { SECONDS } else { MILLISECONDS })
}
