//! Finds the entries in a host's files, and merges those that have one name.

use std::borrow::Cow;

use indexmap::IndexMap;

use super::dialect::Dialect;
use super::field::{Checked, Field, Mistake};
use super::folders::Folders;
use super::locate::Holds;
use super::stack::Layer;
use super::tree::Node;
use crate::error::{Error, Result};
use crate::protocol::JsonObject;

/// What one file says of a server.
#[derive(Clone, Copy)]
pub(super) struct Definition<'a> {
    pub layer: &'a Layer,
    /// The position of `layer` in the stack.
    pub position: usize,
    pub node: &'a Node,
}

/// A server's name, after that of its plugin where the host keeps plugins' servers apart.
pub(super) type Key<'a> = (Option<&'a str>, &'a str);

/// Each server's definitions, of which later ones win. A file whose servers cannot be found is an
/// error if the caller named it, and is otherwise added to `skipped`.
pub(super) fn list<'a>(
    layers: &'a [Layer],
    dialect: &Dialect,
    folders: &Folders,
    skipped: &mut Vec<Error>,
) -> Result<IndexMap<Key<'a>, Vec<Definition<'a>>>> {
    let (mut entries, mut on_top) = (Vec::new(), Vec::new());
    for (position, layer) in
        layers.iter().enumerate().filter(|indexed| indexed.1.holds != Holds::Settings)
    {
        let members = |sections: Vec<Field<'a>>| {
            // Within one file, an entry replaces another whatever the host.
            let mut members = IndexMap::new();
            for section in sections {
                members
                    .extend(section.members()?.into_iter().map(|(name, entry)| (name, entry.node)));
            }
            Checked::Ok(
                members
                    .into_iter()
                    .map(move |(name, node)| (name, Definition { layer, position, node })),
            )
        };
        let top = Vec::from_iter((dialect.top_section)(layer, folders));
        let found = sections(layer, dialect).and_then(|own| Ok((members(own)?, members(top)?)));
        match found.map_err(Mistake::of_file) {
            Ok((own, top)) => {
                entries.extend(own);
                on_top.extend(top);
            }
            Err(error) if layer.is_named => return Err(error),
            Err(error) => skipped.push(error),
        }
    }
    let keeps_apart =
        dialect.extensions.as_ref().is_some_and(|extensions| extensions.merge.is_none());
    let mut listed = IndexMap::<_, Vec<_>>::new();
    for (name, definition) in entries.into_iter().chain(on_top) {
        let plugin = definition.layer.extension.as_deref().filter(|_| keeps_apart);
        listed.entry((plugin, name)).or_default().push(definition);
    }
    Ok(listed)
}

/// The one entry that the host makes of these definitions.
pub(super) fn merged<'a>(
    definitions: &[Definition<'a>],
    dialect: &Dialect,
) -> Option<Cow<'a, Node>> {
    let merge_all = |of_extensions: bool| {
        let some = definitions
            .iter()
            .filter(|definition| definition.layer.extension.is_some() == of_extensions);
        some.map(|definition| Cow::Borrowed(definition.node)).reduce(|mut entry, later| {
            (dialect.merge)(entry.to_mut(), &later);
            entry
        })
    };
    match (
        merge_all(true),
        merge_all(false),
        dialect.extensions.as_ref().and_then(|extensions| extensions.merge),
    ) {
        (Some(mut entry), Some(users), Some(merge)) => {
            merge(entry.to_mut(), &users);
            Some(entry)
        }
        (extensions, users, _) => users.or(extensions),
    }
}

/// The objects that map names to servers.
fn sections<'a>(layer: &'a Layer, dialect: &Dialect) -> Checked<Vec<Field<'a>>> {
    let root = layer.root();
    let missing = || {
        let keys = match dialect.sections {
            [[key]] => format!("`{key}`"),
            [] => "`mcp`".into(),
            _ => "`mcpServers` or `servers`".into(),
        };
        root.mistake(format_args!("expected an object with {keys}"))
    };
    let members = root.members().map_err(|_| missing())?;
    let mut sections: Vec<_> = dialect.sections.iter().filter_map(|path| root.at(path)).collect();
    sections.extend((dialect.more_sections)(layer)?);

    // A host's general settings need not list servers. Anywhere else, a key has been misspelled.
    let name = layer.path.as_deref().and_then(|path| path.file_name()).unwrap_or_default();
    let is_general = layer.is_hosts
        && !name.to_string_lossy().contains("mcp")
        && !layer.folder().is_some_and(|folder| folder.ends_with("mcpServers"));
    let is_misspelled = |(key, value): &(&str, Field<'_>)| {
        let key = key.to_lowercase().replace(['-', '_'], "");
        matches!(&*key, "mcpservers" | "mcpserver" | "servers")
            && (value.is_map() || value.is_list())
    };
    if sections.is_empty() && members.iter().any(|member| !is_general || is_misspelled(member)) {
        return Err(missing());
    }
    Ok(sections)
}

/// The keys at the top of the file, but for those that list servers.
pub(super) fn other_keys(layer: &Layer, dialect: &Dialect) -> JsonObject {
    let (root, sections) = (layer.root(), sections(layer, dialect).unwrap_or_default());
    let is_section =
        |field: &Field<'_>| sections.iter().any(|other| std::ptr::eq(other.node, field.node));
    let members = root.members().unwrap_or_default().into_iter();
    let others = members.filter(|(_, value)| !is_section(&root) && !is_section(value));
    others.map(|(key, value)| (key.to_owned(), value.node.to_json())).collect()
}
