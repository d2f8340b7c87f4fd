//! From a host's files to the servers that the host would run.
//!
//! An entry takes its values from trusted files alone. It must then pass the restrictions of the
//! trusted files, and also those of all files together. So an untrusted file can restrict a
//! server, and can neither change it nor lift a restriction.

mod http;
mod server;
mod stdio;

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use indexmap::IndexMap;

use super::dialect::environment::{Environment, Loaded};
use super::dialect::locations::{Folders, Holds};
use super::dialect::stack::{Layer, Stack, Trust};
use super::dialect::variables::{Hook, Input, Variables};
use super::dialect::{Dialect, Policy, Server, folder_variable};
use super::document::tree::{Checked, Field, Mistake, Node};
use super::entry::Entry;
use super::entry::inherited::Inherited;
use super::entry::rules::{ToolRules, safe};
use crate::error::{Error, Result};
use crate::protocol::JsonObject;

pub struct Resolver<'a> {
    pub dialect: &'a Dialect,
    pub folders: &'a Folders,
    pub layers: &'a [Layer],
    pub trust: &'a Trust<'a>,
    /// What `${workspaceFolder}` stands for.
    pub workspace: Option<PathBuf>,
    /// The named file lies at the host's own path, so its entries merge with other files'.
    pub is_in_place: bool,
    /// A child gets the host's environment, and not only the short list.
    pub has_hosts_environment: bool,
}

pub struct Resolved<'a> {
    pub entry: Entry,
    /// The last file that has a part in the entry.
    pub origin: &'a Layer,
    pub inputs: Vec<Input>,
}

/// What a host's files say of all its servers. It is read once.
struct HostSettings<'a> {
    trusted: Stack<'a>,
    policies: Checked<Vec<Policy<'a>>>,
    inherited: Inherited,
}

impl<'a> Resolver<'a> {
    /// The servers of the named file if there is one, and else of all trusted files.
    pub fn servers(
        &self,
        hook: Hook<'_>,
        skipped: &mut Vec<Error>,
    ) -> Result<BTreeMap<String, Resolved<'a>>> {
        let Self { dialect, folders, layers, trust, .. } = *self;
        let listed = definitions(layers, dialect, folders, skipped)?;
        let (mut loaded, mut inherited) = (Loaded::default(), Inherited::default());
        if self.has_hosts_environment && !listed.is_empty() {
            loaded = dialect.environment.load(&Stack::of(folders, layers), trust, skipped);
            let Environment { inherits, adds, .. } = dialect.environment;
            inherited = Inherited::new(inherits, &loaded.values, adds);
        }
        let trusted = Stack::of(folders, layers).trusted();
        let all = Some(Stack::of(folders, layers)).filter(|_| trusted.layers.len() < layers.len());
        let policies = [&trusted].into_iter().chain(&all).map(dialect.policy).collect();
        let settings = HostSettings { trusted, policies, inherited };

        let declared = Vec::from_iter(layers.iter().map(|layer| Input::declared_in(&layer.root())));
        let own = layers.iter().zip(&declared).map(|(layer, inputs)| self.variables(layer, inputs));
        let own = Vec::from_iter(own);
        let mut variables = Variables::new(dialect.variables, hook, folders, &loaded, trust);

        let has_named = layers.iter().any(|layer| layer.is_named);
        let used = Vec::from_iter(listed.values().map(|all| self.used(all, has_named)));
        let mut namesakes = HashMap::<&str, usize>::new();
        for (&(_, name), _) in listed.keys().zip(&used).filter(|(_, used)| !used.is_empty()) {
            *namesakes.entry(name).or_default() += 1;
        }

        let mut servers = BTreeMap::new();
        for ((&(plugin, name), all), used) in listed.iter().zip(&used) {
            let Some(last) = used.last() else { continue };
            variables.own =
                used.iter().filter_map(|definition| own.get(definition.position)).collect();
            let entry = self.entry(name, used, all, &settings, &mut variables);
            let inputs = std::mem::take(&mut variables.inputs).into_iter().map(|id| {
                let input = used
                    .iter()
                    .rev()
                    .find_map(|definition| declared.get(definition.position)?.get(&id));
                input.cloned().unwrap_or(Input { id, ..Input::default() })
            });
            let name = match plugin.filter(|_| namesakes.get(name) != Some(&1)) {
                Some(plugin) => format!("plugin_{}_{name}", safe(plugin)),
                None => name.to_owned(),
            };
            let entry = entry.unwrap_or_else(|mistake| Entry::Invalid(mistake.of_server(&name)));
            servers.insert(name, Resolved { entry, origin: last.layer, inputs: inputs.collect() });
        }
        Ok(servers)
    }

    /// The definitions that give a server its values. Those after the named file's only restrict.
    fn used(&self, all: &[Definition<'a>], has_named: bool) -> Vec<Definition<'a>> {
        let mut used =
            Vec::from_iter(all.iter().copied().filter(|definition| definition.layer.is_trusted));
        if has_named {
            used.retain(|definition| definition.layer.is_named || self.is_in_place);
            used.truncate(
                used.iter()
                    .rposition(|definition| definition.layer.is_named)
                    .map_or(0, |at| at + 1),
            );
        }
        used
    }

    fn variables(&self, layer: &Layer, inputs: &HashMap<String, Input>) -> HashMap<String, String> {
        let defaults = inputs
            .iter()
            .filter_map(|(id, input)| Some((format!("input:{id}"), input.default.clone()?)));
        let workspace = folder_variable("workspaceFolder", self.workspace.as_ref());
        defaults.chain(workspace).chain((self.dialect.own_variables)(layer, self.folders)).collect()
    }

    fn entry(
        &self,
        name: &str,
        used: &[Definition<'_>],
        all: &[Definition<'_>],
        settings: &HostSettings<'_>,
        variables: &mut Variables<'_>,
    ) -> Checked<Entry> {
        let (dialect, policies) = (self.dialect, settings.policies.as_ref().map_err(Clone::clone)?);
        let server =
            Server { name, layers: used.iter().map(|definition| definition.layer).collect() };
        let mut tools = ToolRules::default();
        for policy in policies {
            if !(policy.is_on)(&server)? {
                return Ok(Entry::Disabled);
            }
            tools.extend((policy.tools)(&server)?);
        }
        // The entry that all files would make restricts this one, and so does an extension's own.
        let of_all = (used.len() < all.len()).then(|| merged(all, dialect)).flatten();
        let of_extension =
            used.iter().rfind(|definition| definition.layer.extension.is_some() && used.len() > 1);
        for node in
            of_all.as_deref().into_iter().chain(of_extension.map(|definition| definition.node))
        {
            match server::restrictions(&Field::new(node), dialect)? {
                Some(rules) => tools.extend(rules),
                None => return Ok(Entry::Disabled),
            }
        }

        let Some(node) = merged(used, dialect) else { return Ok(Entry::Disabled) };
        let starts_in_workspace = dialect.starts_in_project && self.folders.project.is_some();
        let (field, inherited) = (Field::new(&node), &settings.inherited);
        let mut entry = server::read(field, dialect, variables, inherited, starts_in_workspace)?;
        let Some(options) = entry.options_mut() else { return Ok(entry) };
        options.tools.extend(tools);
        if !policies.iter().all(|policy| (policy.admits)(&server, &entry)) {
            return Ok(Entry::Disabled);
        }
        (dialect.finish)(&settings.trusted, &server, &mut entry)?;
        Ok(entry)
    }
}

/// What one file says of a server.
#[derive(Clone, Copy)]
pub struct Definition<'a> {
    pub layer: &'a Layer,
    /// The position of `layer` in the stack.
    pub position: usize,
    pub node: &'a Node,
}

/// A server's name, after that of its plugin where the host keeps plugins' servers apart.
pub type ServerKey<'a> = (Option<&'a str>, &'a str);

/// Each server's definitions, of which later ones win. A file whose servers cannot be found is an
/// error if the caller named it, and is otherwise added to `skipped`.
fn definitions<'a>(
    layers: &'a [Layer],
    dialect: &Dialect,
    folders: &Folders,
    skipped: &mut Vec<Error>,
) -> Result<IndexMap<ServerKey<'a>, Vec<Definition<'a>>>> {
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
fn merged<'a>(definitions: &[Definition<'a>], dialect: &Dialect) -> Option<Cow<'a, Node>> {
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
pub fn other_keys(layer: &Layer, dialect: &Dialect) -> JsonObject {
    let (root, sections) = (layer.root(), sections(layer, dialect).unwrap_or_default());
    let is_section =
        |field: &Field<'_>| sections.iter().any(|other| std::ptr::eq(other.node, field.node));
    let members = root.members().unwrap_or_default().into_iter();
    let others = members.filter(|(_, value)| !is_section(&root) && !is_section(value));
    others.map(|(key, value)| (key.to_owned(), value.node.to_json())).collect()
}
