//! Reads the entry of one server.

mod environment;
mod http;
mod keys;
mod oauth;
mod options;
mod stdio;

use keys::{Unread, expanded};

use super::dialect::Dialect;
use super::entry::{Entry, HttpTransport};
use super::environment::Inherited;
use super::field::{Checked, Field};
use super::rules::ToolRules;
use super::tree::{Kind, Node};
use super::variables::{Place, Variables};
use crate::error::excerpt;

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
    let mut options = options::read(&mut keys, dialect)?;
    note_inputs(server.node, variables);

    let mut entry = match target(&server, &mut keys, dialect, variables)? {
        Target::Command(command) => {
            let mut stdio =
                stdio::read(&command, &mut keys, dialect, variables, starts_in_workspace)?;
            stdio.inherited = inherited.clone();
            stdio.inherited.removed = environment::removed(&server, dialect);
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
    is_on(&mut keys)?.then(|| options::tools(&mut keys, dialect)).transpose()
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
