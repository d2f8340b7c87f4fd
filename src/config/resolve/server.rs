//! Reads the entry of one server: its kind, its rules for tools and its time limits.
//!
//! A key that means the same wherever it occurs is read in every host's files, since people copy
//! entries from one host to another.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{http, stdio};
use crate::config::dialect::variables::{Place, Variables};
use crate::config::dialect::{Dialect, MILLISECONDS, SECONDS};
use crate::config::document::tree::{Checked, Field, Kind, Node};
use crate::config::entry::inherited::Inherited;
use crate::config::entry::rules::ToolRules;
use crate::config::entry::{Entry, EntryOptions, HttpTransport};
use crate::error::excerpt;
use crate::protocol::JsonObject;

pub(super) fn read(
    server: Field<'_>,
    dialect: &Dialect,
    variables: &mut Variables<'_>,
    inherited: &Inherited,
    starts_in_workspace: bool,
) -> Checked<Entry> {
    let mut keys = Unread::of(&server)?;
    if !is_on(&mut keys)? {
        return Ok(Entry::Disabled);
    }
    if let Some(reason) = (dialect.built_in)(&server) {
        return Err(server.mistake(reason));
    }
    dialect.keys.nested.map_or(Ok(()), |key| keys.flatten(key))?;
    let mut options = read_options(&mut keys, dialect)?;
    note_inputs(server.node, variables);

    let mut entry = match target(&server, &mut keys, dialect, variables)? {
        Target::Command(command) => {
            let mut stdio =
                stdio::read(&command, &mut keys, dialect, variables, starts_in_workspace)?;
            stdio.inherited = inherited.clone();
            stdio.inherited.removed = stdio::removed_env(&server, dialect);
            Entry::Stdio(stdio)
        }
        Target::Url(url, transport) => {
            Entry::Http(http::read(&url, transport, &mut keys, dialect, variables)?)
        }
    };
    options.extra = keys.into_json();
    if let Some(own) = entry.options_mut() {
        // What is left of `oauth` is there already.
        options.extra.append(&mut own.extra);
        *own = options;
    }
    Ok(entry)
}

/// Reads only an entry's rules for tools. `None` if it is switched off.
pub(super) fn restrictions(server: &Field<'_>, dialect: &Dialect) -> Checked<Option<ToolRules>> {
    let mut keys = Unread::of(server)?;
    is_on(&mut keys)?.then(|| tool_rules(&mut keys, dialect)).transpose()
}

fn is_on(keys: &mut Unread<'_>) -> Checked<bool> {
    for (key, when_off) in [("disabled", true), ("enabled", false)] {
        if keys.take(key).map(|switch| switch.flag()).transpose()? == Some(when_off) {
            return Ok(false);
        }
    }
    Ok(true)
}

fn note_inputs(node: &Node, variables: &mut Variables<'_>) {
    match &node.kind {
        Kind::Text(text) => variables.note_inputs(text),
        Kind::List(items) => items.iter().for_each(|item| note_inputs(item, variables)),
        Kind::Map(members) => members.values().for_each(|member| note_inputs(member, variables)),
        _ => {}
    }
}

enum Target<'a> {
    Command(Field<'a>),
    Url(Field<'a>, HttpTransport),
}

fn target<'a>(
    server: &Field<'a>,
    keys: &mut Unread<'a>,
    dialect: &Dialect,
    variables: &mut Variables<'_>,
) -> Checked<Target<'a>> {
    let (command, url) = (keys.take_first(dialect.keys.command), keys.take_first(dialect.keys.url));
    let is_ambiguous = command.is_some() && url.is_some();
    let Some(kind) = keys.take("type").or_else(|| keys.take_if("transportType", |_| is_ambiguous))
    else {
        return match (command, url) {
            (Some(command), None) => Ok(Target::Command(command)),
            (None, Some(url)) => Ok(Target::Url(url, HttpTransport::Detect)),
            (None, None) => Err(server.mistake("expected `command` or `url`")),
            _ => Err(server.mistake("has both `command` and `url`: remove one or set `type`")),
        };
    };
    let missing = |names: &[&'static str], usual| {
        let name = if let [name] = *names { name } else { usual };
        server.mistake(format_args!("`{name}` is missing"))
    };
    let command = command.ok_or_else(|| missing(dialect.keys.command, "command"));
    let url = url.ok_or_else(|| missing(dialect.keys.url, "url"));
    let spelling = expanded(&kind, variables, Place::Other)?;
    match spelling.to_ascii_lowercase().replace(['-', '_', ' '], "").as_str() {
        "stdio" | "local" => Ok(Target::Command(command?)),
        "http" | "streamablehttp" | "remote" => Ok(Target::Url(url?, HttpTransport::Detect)),
        "sse" => Ok(Target::Url(url?, HttpTransport::Sse)),
        _ => {
            Err(kind.mistake(format!("expected stdio, http or sse, not {:?}", excerpt(&spelling))))
        }
    }
}

/// The keys of an entry that have not been read yet. Those left at the end become its `extra`.
pub struct Unread<'a>(BTreeMap<&'a str, Field<'a>>);

impl<'a> Unread<'a> {
    pub fn of(object: &Field<'a>) -> Checked<Self> {
        Ok(Self(object.members()?.into_iter().collect()))
    }

    /// Puts the members of the object under `key` in its place.
    pub fn flatten(&mut self, key: &str) -> Checked<()> {
        if let Some(nested) = self.take_if(key, Field::is_map) {
            self.0.extend(nested.members()?);
        }
        Ok(())
    }

    pub fn take(&mut self, key: &str) -> Option<Field<'a>> {
        self.0.remove(key)
    }

    pub fn take_if(&mut self, key: &str, fits: impl Fn(&Field<'a>) -> bool) -> Option<Field<'a>> {
        if fits(self.0.get(key)?) { self.take(key) } else { None }
    }

    pub fn take_first(&mut self, keys: &[&str]) -> Option<Field<'a>> {
        keys.iter().find_map(|key| self.take(key))
    }

    pub fn into_json(self) -> JsonObject {
        self.0.into_iter().map(|(key, value)| (key.to_owned(), value.node.to_json())).collect()
    }
}

/// The text of a field, with its variables filled in.
pub(super) fn expanded(
    field: &Field<'_>,
    variables: &mut Variables<'_>,
    place: Place<'_>,
) -> Checked<String> {
    variables.expand(field.text()?, field.file(), place).map_err(|problem| field.mistake(problem))
}

/// The value of the variable that a field names.
pub(super) fn named_variable(field: &Field<'_>, variables: &mut Variables<'_>) -> Checked<String> {
    let name = field.text()?;
    variables.get(name).ok_or_else(|| {
        // People paste the secret itself here, so only what looks like a name is repeated.
        let is_name =
            name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_');
        field.mistake(format!("{} is not set", if is_name { name } else { "the variable" }))
    })
}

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

fn read_options(keys: &mut Unread<'_>, dialect: &Dialect) -> Checked<EntryOptions> {
    for (key, harmless, reason) in REFUSED {
        if let Some(field) = keys.take(key).filter(|field| field.text().ok() != Some(harmless)) {
            return Err(field.mistake(reason));
        }
    }
    let mut options = EntryOptions { tools: tool_rules(keys, dialect)?, ..EntryOptions::default() };
    options.shared = keys.take("shared").map_or(Ok(false), |switch| switch.flag())?;
    timeouts(keys, dialect, &mut options)?;
    Ok(options)
}

fn tool_rules(keys: &mut Unread<'_>, dialect: &Dialect) -> Checked<ToolRules> {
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
