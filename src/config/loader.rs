//! The options of loading, and how a file or a host becomes a stack of files to resolve.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Config;
use super::dialect::locations::{self, Folders, Holds, Scope, absolute};
use super::dialect::stack::{self, Approve, Layer, Trust};
use super::dialect::variables::Hook;
use super::document::tree::Field;
use super::document::{self, text_of};
use super::hosts::{self, Host, dialect};
use super::resolve::{self, Resolved, Resolver};
use crate::error::{Error, Result};

type Variable = dyn Fn(&str) -> Option<String> + Send + Sync;

/// Reads files for a host, a project or a home directory that you name.
///
/// ```
/// use mcp_dial::config::{Host, Loader};
///
/// let text = "[mcp_servers.notes]\ncommand = 'notes-server'\ndisabled_tools = ['delete']";
/// let config = Loader::new().host(Host::Codex).parse(text)?;
/// assert!(config.servers["notes"].options().is_some_and(|rules| !rules.allows_tool("delete")));
/// # Ok::<(), mcp_dial::Error>(())
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Loader {
    host: Option<Host>,
    folders: Folders,
    variable: Option<Arc<Variable>>,
    approve: Option<Arc<Approve>>,
}

impl Loader {
    /// Makes a loader with the defaults, which the methods of [`Config`] use.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads by this host's rules, whatever a file's path and content say, and discovers only its
    /// files. A child then gets the host's environment, which may be all of this process's.
    pub fn host(mut self, host: Host) -> Self {
        self.host = Some(host);
        self
    }

    /// Sets the project's folder. The default is the project that a file lies in, and otherwise
    /// the current folder.
    pub fn project(mut self, folder: impl AsRef<Path>) -> Self {
        self.folders.project = Some(absolute(folder.as_ref()));
        self
    }

    /// Sets the user's home directory. Variables that move a host's files, such as
    /// `XDG_CONFIG_HOME`, then do not count.
    pub fn home(mut self, folder: impl AsRef<Path>) -> Self {
        self.folders.home = Some(absolute(folder.as_ref()));
        self
    }

    /// Asks `variable` for the value of each `${...}` first, as [`Config::load_with`] does.
    pub fn variables(
        mut self,
        variable: impl Fn(&str) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        self.variable = Some(Arc::new(variable));
        self
    }

    /// Asks `approve` whether the user trusts a project's file. It gets the path and the very text
    /// that is then used. By default no such file is trusted, except that a file that you load by
    /// name is, along with the other files of its own project folder.
    ///
    /// An untrusted file can switch servers and tools off, and can add or change nothing.
    ///
    /// The files are config and settings files, in parent folders too, the env files that the host
    /// loads, and any file in the project that an entry names with `envFile` or `{file:PATH}`.
    /// Scripts that a server runs are not covered, and a host's own record of approvals is not
    /// read.
    ///
    /// An entry that needs a value from an untrusted file is invalid, and its error names the file.
    /// A trusted file lifts a restriction only where the host allows that.
    pub fn trust(mut self, approve: impl Fn(&Path, &str) -> bool + Send + Sync + 'static) -> Self {
        self.approve = Some(Arc::new(approve));
        self
    }

    /// Returns the servers that `host` would run in the project's folder, from all of its files
    /// merged by its rules. See [`trust`](Self::trust) for the project's own files.
    ///
    /// ```no_run
    /// use mcp_dial::config::{Host, Loader};
    ///
    /// let loader = Loader::new().trust(|file, _text| file.starts_with("/home/me/work"));
    /// let config = loader.resolve(Host::Codex)?;
    /// # Ok::<(), mcp_dial::Error>(())
    /// ```
    pub fn resolve(&self, host: Host) -> Result<Config> {
        let dialect = dialect(Some(host));
        let folders = Folders { project: self.folders.project(), ..self.folders.clone() };
        let mut trust = self.trust_in(None);
        let (layers, skipped) = stack::gather(dialect, &folders, &trust, None)?;
        trust.projects.extend(folders.project().into_iter().chain(folders.repository()));
        trust.projects.extend(layers.iter().filter_map(|layer| layer.project.clone()));
        let resolver = Resolver {
            dialect,
            folders: &folders,
            layers: &layers,
            trust: &trust,
            workspace: folders.project(),
            is_in_place: true,
            has_hosts_environment: true,
        };
        self.clone().host(host).config(Some(host), &resolver, &mut self.hook(), skipped)
    }

    /// Reads one file as [`Config::load`] does, with this loader's options.
    pub fn load(&self, path: impl AsRef<Path>) -> Result<Config> {
        self.read(Some(path.as_ref()), &text_of(path.as_ref())?, &mut self.hook())
    }

    /// Reads text that is already in memory, in the syntax of the [`host`](Self::host) or as JSON.
    pub fn parse(&self, text: &str) -> Result<Config> {
        self.read(None, text, &mut self.hook())
    }

    /// Lists the hosts' files as [`Config::discover`] does, for this loader's folders and host.
    pub fn discover(&self) -> Vec<ConfigFile> {
        let mut files = Vec::new();
        for &host in Host::ALL.iter().filter(|&&host| self.host.is_none_or(|chosen| chosen == host))
        {
            let (dialect, loader) = (dialect(Some(host)), self.clone().host(host));
            let file = |path, scope| ConfigFile { path, host, scope, loader: loader.clone() };
            let found = locations::existing(dialect.files, &self.folders).into_iter();
            let lists = found.filter(|found| found.holds != Holds::Settings);
            files.extend(lists.map(|found| file(found.path, Scope::of(found.project.as_ref()))));
            if dialect.extensions.is_some() {
                let gathered = stack::gather(dialect, &self.folders, &self.trust_in(None), None);
                let layers = gathered.unwrap_or_default().0.into_iter();
                let extensions = layers.filter(|layer| layer.extension.is_some());
                files.extend(extensions.filter_map(|layer| Some(file(layer.path?, Scope::User))));
            }
        }
        files.sort_by_key(|file| file.scope != Scope::User);
        files
    }

    /// The servers of one file, under the restrictions of its host's other files.
    pub(super) fn read(&self, name: Option<&Path>, text: &str, hook: Hook<'_>) -> Result<Config> {
        let path = name.map(absolute);
        let owner = path.as_ref().and_then(|path| hosts::owner(path, &self.folders));
        let owner = owner.filter(|(owner, _)| self.host.is_none_or(|host| host == *owner));
        let (owner, project) = owner.unzip();
        let certain = self.host.or(owner).or_else(|| hosts::by_ending(path.as_ref()?));

        let by_extension =
            path.as_deref().and_then(document::parser_by_extension).filter(|_| certain.is_none());
        let parser = by_extension.unwrap_or(dialect(certain).parser);
        let tree = document::parse(name.unwrap_or("configuration".as_ref()), text, parser)?;
        let host = certain.or_else(|| hosts::by_content(&Field::new(&tree)));
        let dialect = dialect(host);
        // JSON that only looks like a host's is not subject to that host's other files.
        let is_hosts = certain.is_some() || by_extension.is_some() && host.is_some();

        let named =
            Layer::new(path.clone(), tree, dialect).with_extension(dialect, &self.folders)?;
        let project = project.flatten().filter(|_| named.extension.is_none());
        let named =
            Layer { is_named: true, is_hosts: host.is_some(), project: project.clone(), ..named };
        let extra = resolve::other_keys(&named, dialect);
        let trust = self.trust_in(project.clone());
        let folders =
            Folders { project: self.folders.project.clone().or(project), ..self.folders.clone() };
        let (layers, skipped) = match path {
            Some(_) if is_hosts => stack::gather(dialect, &folders, &trust, Some(named))?,
            _ => (vec![named], Vec::new()),
        };
        let resolver = Resolver {
            dialect,
            folders: &folders,
            layers: &layers,
            trust: &trust,
            workspace: if is_hosts { folders.project() } else { folders.project.clone() },
            is_in_place: owner.is_some(),
            has_hosts_environment: self.host.or(owner).is_some(),
        };
        Ok(Config { extra, ..self.config(host, &resolver, hook, skipped)? })
    }

    fn config(
        &self,
        host: Option<Host>,
        resolver: &Resolver<'_>,
        hook: Hook<'_>,
        mut skipped: Vec<Error>,
    ) -> Result<Config> {
        let servers = resolver.servers(hook, &mut skipped)?;
        let untrusted = resolver.trust.refused.take().into_iter().collect();
        let mut config = Config { host, untrusted, skipped, ..Config::default() };
        for (name, Resolved { entry, origin, inputs }) in servers {
            if let (Some(host), Some(path)) = (host, origin.path.clone()) {
                let scope = Scope::of(origin.project.as_ref());
                let file = ConfigFile { path, host, scope, loader: self.clone() };
                config.origins.insert(name.clone(), file);
            }
            if !inputs.is_empty() {
                config.inputs.insert(name.clone(), inputs);
            }
            config.servers.insert(name, entry);
        }
        Ok(config)
    }

    fn hook(&self) -> impl FnMut(&str) -> Option<String> {
        |name| self.variable.as_ref()?(name)
    }

    fn trust_in(&self, named_project: Option<PathBuf>) -> Trust<'_> {
        let (approve, home) = (self.approve.as_deref(), self.folders.home());
        Trust { approve, named_project, home, ..Trust::default() }
    }
}

impl fmt::Debug for Loader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loader")
            .field("host", &self.host)
            .field("folders", &self.folders)
            .finish_non_exhaustive()
    }
}

/// One of a host's files. It may hold other settings and no server.
#[derive(Debug, Clone)]
pub struct ConfigFile {
    /// Where it is.
    pub path: PathBuf,
    /// The host that keeps it.
    pub host: Host,
    /// Whether it is the user's or the folder's.
    pub scope: Scope,
    loader: Loader,
}

impl ConfigFile {
    /// Reads the file as [`Config::load`] does, with the options of the [`Loader`] that found the file.
    pub fn load(&self) -> Result<Config> {
        self.loader.load(&self.path)
    }
}
