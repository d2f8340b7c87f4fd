//! From a file to its entries, by the dialect of its host.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::dialect::{Dialect, Source};
use super::document::Document;
use super::entry::Entry;
use super::field::{Checked, Field, Mistake};
use super::folders::{Folders, absolute};
use super::host::Host;
use super::variables::{Hook, Variables};
use super::{hosts, locate, server};
use crate::error::{Error, Result};
use crate::protocol::JsonObject;

pub(super) enum Input<'a> {
    File(&'a Path),
    Text(&'a str),
}

pub(super) struct Contents {
    pub host: Option<Host>,
    pub servers: BTreeMap<String, Entry>,
    pub extra: JsonObject,
}

pub(super) fn read(
    input: Input<'_>,
    host: Option<Host>,
    folders: &Folders,
    hook: Hook<'_>,
) -> Result<Contents> {
    let path = match input {
        Input::File(path) => Some(absolute(path)),
        Input::Text(_) => None,
    };
    let (by_path, project) = path.as_ref().and_then(|it| locate::by_path(it, folders)).unzip();
    let named_host = host.or(by_path);
    let parser = hosts::dialect(named_host).parser;
    let document = match input {
        Input::File(path) => Document::read(path, parser)?,
        Input::Text(text) => Document::parse("configuration".into(), text, parser)?,
    };
    let host = named_host.or_else(|| locate::by_content(&document.root()));
    let dialect = hosts::dialect(host);

    let is_plugin = path.as_ref().is_some_and(|path| (dialect.is_plugin)(path, folders));
    let project = folders.project.clone().or(project.flatten().filter(|_| !is_plugin));
    let folders = Folders { project, ..folders.clone() };
    let mut source =
        Source { path, folders, document, included: Vec::new(), settings: Vec::new(), own_rank: 0 };
    let included = (dialect.included_files)(&source).into_iter();
    source.included = included.map(|file| Document::read(&file, parser)).collect::<Result<_>>()?;
    // A file that only looks like a host's is not subject to that host's other settings.
    if named_host.is_some() && source.path.is_some() {
        read_settings(&mut source, dialect)?;
    }

    let sections = sections(&source, dialect, host.is_some()).map_err(Mistake::of_file)?;
    let workspace = if named_host.is_some() {
        source.folders.project()
    } else {
        source.folders.project.clone()
    };
    let servers = servers(&source, dialect, &sections, workspace, hook)?;
    let extra = extra(&source.document.root(), &sections);
    Ok(Contents { host, servers, extra })
}

/// A settings file that cannot be read is an error, since it may switch servers or tools off.
fn read_settings(source: &mut Source, dialect: &Dialect) -> Result<()> {
    let (mut seen, mut own_rank) = (Vec::new(), None);
    for &(base, relative) in dialect.settings_files {
        let Some(path) = source.folders.path(base, relative) else { continue };
        if source.path.as_ref() == Some(&path) {
            own_rank = Some(source.settings.len());
        } else if path.is_file() && !seen.contains(&path) {
            source.settings.push(Document::read(&path, dialect.parser)?);
            seen.push(path);
        }
    }
    source.own_rank = own_rank.unwrap_or(source.settings.len());
    Ok(())
}

/// The objects that map names to servers.
fn sections<'a>(source: &'a Source, dialect: &Dialect, has_host: bool) -> Checked<Vec<Field<'a>>> {
    let root = source.document.root();
    let missing = || {
        let keys = match dialect.sections {
            [[key]] => format!("`{key}`"),
            _ => "`mcpServers` or `servers`".into(),
        };
        root.mistake(format_args!("expected an object with {keys}"))
    };
    let members = root.members().map_err(|_| missing())?;
    let mut sections: Vec<_> = dialect.sections.iter().filter_map(|path| root.at(path)).collect();
    sections.extend((dialect.more_sections)(source)?);

    // A host's general settings need not list servers. Anywhere else, a key has been misspelled.
    let name = source.path.as_deref().and_then(Path::file_name).unwrap_or_default();
    let is_general = has_host && !name.to_string_lossy().contains("mcp");
    let is_misspelled = |key: &str| {
        matches!(
            &*key.to_lowercase().replace(['-', '_'], ""),
            "mcpservers" | "mcpserver" | "servers"
        )
    };
    if sections.is_empty()
        && members.iter().any(|(key, it)| !is_general || is_misspelled(key) && it.is_map())
    {
        return Err(missing());
    }
    Ok(sections)
}

fn servers(
    source: &Source,
    dialect: &Dialect,
    sections: &[Field<'_>],
    workspace: Option<PathBuf>,
    hook: Hook<'_>,
) -> Result<BTreeMap<String, Entry>, Error> {
    let mut named = (dialect.named_folders)(source);
    named.extend(workspace.map(|folder| ("workspaceFolder", folder)));
    let mut variables =
        Variables::new(dialect.variables, hook, &source.folders, named, source.path.as_deref());
    let starts_in_workspace = dialect.starts_in_project && source.folders.project.is_some();

    let mut listed = BTreeMap::new();
    for section in sections {
        for (name, field) in section.members().map_err(Mistake::of_file)? {
            if listed.insert(name, field.unnamed()).is_some() {
                tracing::warn!(server = name, "a server is listed twice; the later entry counts");
            }
        }
    }
    let mut entry = |name, field| {
        if !(dialect.is_on)(source, name)? {
            return Ok(Entry::Disabled);
        }
        let mut entry = server::read(field, dialect, &mut variables, starts_in_workspace)?;
        if entry.options().is_some() {
            (dialect.finish)(source, name, &mut entry)?;
        }
        Checked::Ok(entry)
    };
    let entries = listed.into_iter().map(|(name, field)| {
        let entry = entry(name, field).unwrap_or_else(|it| Entry::Invalid(it.of_server(name)));
        (name.to_owned(), entry)
    });
    Ok(entries.collect())
}

/// The keys at the top of the file, but for those that list servers.
fn extra(root: &Field<'_>, sections: &[Field<'_>]) -> JsonObject {
    let is_section =
        |it: &Field<'_>| sections.iter().any(|other| std::ptr::eq(other.node, it.node));
    let members = root.members().unwrap_or_default().into_iter();
    let others = members.filter(|(_, value)| !is_section(root) && !is_section(value));
    others.map(|(key, value)| (key.to_owned(), value.node.to_json())).collect()
}
