//! From a host's files to the servers that the host would run.
//!
//! An entry takes its values from trusted files alone. It must then pass the restrictions of the
//! trusted files, and also those of all files together. So an untrusted file can restrict a
//! server, and can neither change it nor lift a restriction.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use super::dialect::{Dialect, Policy, Server, folder_variable};
use super::entry::Entry;
use super::environment::{Inherited, Loaded};
use super::field::{Checked, Field};
use super::folders::Folders;
use super::input::{self, Input};
use super::listing::{self, Definition, merged};
use super::rules::{ToolRules, safe};
use super::server;
use super::stack::{Layer, Stack};
use super::trust::Trust;
use super::variables::{Hook, Variables};
use crate::error::{Error, Result};

pub(super) struct Resolver<'a> {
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

pub(super) struct Resolved<'a> {
    pub entry: Entry,
    /// The last file that has a part in the entry.
    pub origin: &'a Layer,
    pub inputs: Vec<Input>,
}

/// What is worked out once for all servers.
struct Common<'a> {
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
        let listed = listing::list(layers, dialect, folders, skipped)?;
        let (mut loaded, mut inherited) = (Loaded::default(), Inherited::default());
        if self.has_hosts_environment && !listed.is_empty() {
            loaded = dialect.environment.load(&Stack::of(folders, layers), trust, skipped);
            inherited = dialect.environment.for_children(&loaded);
        }
        let trusted = Stack::of(folders, layers).trusted();
        let all = Some(Stack::of(folders, layers)).filter(|_| trusted.layers.len() < layers.len());
        let policies = [&trusted].into_iter().chain(&all).map(dialect.policy).collect();
        let common = Common { trusted, policies, inherited };

        let declared = Vec::from_iter(layers.iter().map(|layer| input::declared(&layer.root())));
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
            variables
                .enter(used.iter().filter_map(|definition| own.get(definition.position)).collect());
            let entry = self.entry(name, used, all, &common, &mut variables);
            let inputs = variables.take_inputs().into_iter().map(|id| {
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
        common: &Common<'_>,
        variables: &mut Variables<'_>,
    ) -> Checked<Entry> {
        let (dialect, policies) = (self.dialect, common.policies.as_ref().map_err(Clone::clone)?);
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
        let (field, inherited) = (Field::new(&node), &common.inherited);
        let mut entry = server::read(field, dialect, variables, inherited, starts_in_workspace)?;
        let Some(options) = entry.options_mut() else { return Ok(entry) };
        options.tools.extend(tools);
        if !policies.iter().all(|policy| (policy.admits)(&server, &entry)) {
            return Ok(Entry::Disabled);
        }
        (dialect.finish)(&common.trusted, &server, &mut entry)?;
        Ok(entry)
    }
}
