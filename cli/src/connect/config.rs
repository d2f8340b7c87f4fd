//! The servers that config files name.

use std::path::{Path, PathBuf};
use std::sync::mpsc;

use mcp_dial::Config;
use mcp_dial::config::{Entry, Host, Input, Loader, Scope};

use crate::cli::Options;
use crate::console::Console;
use crate::failure::{Failure, Result};
use crate::inputs::Answers;
use crate::trust::{Approved, Snapshot};

pub struct Server {
    pub name: String,
    pub entry: Entry,
    /// The last file that has a part in the entry.
    pub file: PathBuf,
    /// The host whose files it was found in. A server of `--config` has none.
    pub host: Option<Host>,
    pub inputs: Vec<Input>,
    /// The project's files that the user has to approve before this entry counts.
    pub untrusted: Vec<Snapshot>,
    is_projects: bool,
}

impl Server {
    /// Reads the entry again, with these values for its inputs.
    pub fn reload(&mut self, answers: &Answers) -> Result<()> {
        let loader = approving(answers.loader())?;
        let mut config = match self.host {
            Some(host) => loader.resolve(host)?,
            None => loader.load(&self.file)?,
        };
        let gone = || Failure::usage(format!("{} has changed", self.file.display()));
        self.entry = config.servers.remove(&self.name).ok_or_else(gone)?;
        Ok(())
    }
}

/// The file that `--config` names, which needs no trust itself.
pub fn load(file: &Path, options: &Options) -> Result<Config> {
    let loader = Answers::given(options)?.loader();
    // Without the record of trust, the project's other files can only restrict.
    Ok(approving(loader.clone()).unwrap_or(loader).load(file)?)
}

/// The servers of the file that was named, or else those that each host would run in this folder.
///
/// Of two with one name, the first counts: those of trusted files in this project come first, then
/// the user's own, and last the untrusted, which thus cannot take over a name.
pub fn servers(options: &Options, console: &Console) -> Result<Vec<Server>> {
    if let Some(file) = &options.config {
        return Ok(servers_of(load(file, options)?, None, file, Some(console)));
    }
    let (loader, mut servers) = (Answers::given(options)?.loader(), Vec::new());
    for &host in Host::ALL {
        servers.extend(of_host(host, &loader, console)?);
    }
    servers.sort_by_key(|server| (!server.untrusted.is_empty(), !server.is_projects));
    Ok(servers)
}

/// What `host` would run if every file were trusted, and the project's files that take part.
pub fn survey(host: Host, loader: &Loader) -> (mcp_dial::Result<Config>, Vec<Snapshot>) {
    let (sender, seen) = mpsc::channel();
    let loader =
        loader.clone().trust(move |file, text| sender.send(Snapshot::of(file, text)).is_ok());
    let (config, mut files) = (loader.resolve(host), Vec::new());
    for file in seen.try_iter() {
        if !files.contains(&file) {
            files.push(file);
        }
    }
    (config, files)
}

fn of_host(host: Host, loader: &Loader, console: &Console) -> Result<Vec<Server>> {
    let listed = |config: mcp_dial::Result<Config>, console: Option<&Console>| {
        let config = config.map_err(|error| console.inspect(|it| it.warn(error)));
        servers_of(config.unwrap_or_default(), Some(host), Path::new(""), console)
    };
    let (if_trusted, mut untrusted) = survey(host, loader);
    if !untrusted.is_empty() {
        let approved = Approved::load()?;
        untrusted.retain(|file| !approved.contains(file));
    }
    if untrusted.is_empty() {
        return Ok(listed(if_trusted, Some(console)));
    }
    let now = listed(approving(loader.clone())?.resolve(host), Some(console));
    let mut now =
        std::collections::BTreeMap::from_iter(now.into_iter().map(|it| (it.name.clone(), it)));
    let mut waiting = Vec::new();
    for server in listed(if_trusted, None) {
        // An entry is invalid for now if it needs a file that is not trusted, such as an env file.
        if now
            .get(&server.name)
            .is_some_and(|it| mistake(it).is_some() && mistake(it) != mistake(&server))
        {
            now.remove(&server.name);
        }
        if !now.contains_key(&server.name) || untrusted.iter().any(|it| it.path == server.file) {
            waiting.push(Server { untrusted: untrusted.clone(), ..server });
        }
    }
    Ok(now.into_values().chain(waiting).collect())
}

fn mistake(server: &Server) -> Option<String> {
    if let Entry::Invalid(error) = &server.entry { Some(error.to_string()) } else { None }
}

fn approving(loader: Loader) -> Result<Loader> {
    let approved = Approved::load()?;
    Ok(loader.trust(move |file, text| approved.contains(&Snapshot::of(file, text))))
}

fn servers_of(
    mut config: Config,
    host: Option<Host>,
    named: &Path,
    console: Option<&Console>,
) -> Vec<Server> {
    for error in &config.skipped {
        console.inspect(|it| it.warn(error));
    }
    let server = |(name, entry)| {
        let origin = config.origins.remove(&name).filter(|_| host.is_some());
        Server {
            is_projects: origin.as_ref().is_some_and(|it| it.scope == Scope::Project),
            file: origin.map_or_else(|| named.to_owned(), |it| it.path),
            inputs: config.inputs.remove(&name).unwrap_or_default(),
            untrusted: Vec::new(),
            name,
            entry,
            host,
        }
    };
    config.servers.into_iter().map(server).collect()
}
