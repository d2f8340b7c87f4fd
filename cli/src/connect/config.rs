//! The servers that config files name, and the values of their `${input:ID}`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::mpsc;

use mcp_dial::Config;
use mcp_dial::config::{Entry, Host, Input, Loader, Scope};

use super::trust::{self, Approved, Snapshot};
use crate::args::{Options, from_environment};
use crate::console::Console;
use crate::console::input::hide_typing;
use crate::console::text::{BOLD, DIM, PLAIN, Text};
use crate::failure::{Failure, Result};

/// An entry of a config file, with where it came from.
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
    is_from_project: bool,
}

impl Server {
    /// Says which files keep the server from being used.
    pub fn why_untrusted(&self) -> String {
        let files = Vec::from_iter(self.untrusted.iter().map(|file| file.path.to_string_lossy()));
        format!("not trusted, since it is new or has changed: {}", files.join(", "))
    }

    fn warn_of_untrusted(&self, console: &Console) {
        let (name, file) = (&self.name, self.file.display());
        console.warn(format!("left out `{name}` of {file}: {}", self.why_untrusted()));
    }

    /// The failure of an entry that lacks the value of an input, with how to give it.
    pub fn missing_input(&self) -> Option<Failure> {
        let Entry::Invalid(error) = &self.entry else { return None };
        let is_cause =
            |input: &&Input| error.to_string().contains(&format!("${{input:{}}}", input.id));
        let input = self.inputs.iter().find(is_cause)?;
        Some(Failure::usage(error).hint(format!("give it with --input {}=VALUE", input.id)))
    }

    /// Reads the entry again, with these values for its inputs.
    fn reload(&mut self, answers: &Answers) -> Result<()> {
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
    servers.sort_by_key(|server| (!server.untrusted.is_empty(), !server.is_from_project));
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
        let config = config.map_err(|error| console.inspect(|console| console.warn(error)));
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
    let mut now = BTreeMap::from_iter(now.into_iter().map(|server| (server.name.clone(), server)));
    let mut waiting = Vec::new();
    for server in listed(if_trusted, None) {
        // An entry is invalid for now if it needs a file that is not trusted, such as an env file.
        if now
            .get(&server.name)
            .is_some_and(|now| mistake(now).is_some() && mistake(now) != mistake(&server))
        {
            now.remove(&server.name);
        }
        if !now.contains_key(&server.name) || untrusted.iter().any(|file| file.path == server.file)
        {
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
        console.inspect(|console| console.warn(error));
    }
    let server = |(name, entry)| {
        let origin = config.origins.remove(&name).filter(|_| host.is_some());
        Server {
            is_from_project: origin.as_ref().is_some_and(|origin| origin.scope == Scope::Project),
            file: origin.map_or_else(|| named.to_owned(), |origin| origin.path),
            inputs: config.inputs.remove(&name).unwrap_or_default(),
            untrusted: Vec::new(),
            name,
            entry,
            host,
        }
    };
    config.servers.into_iter().map(server).collect()
}

/// The servers that may be started, for a hub.
pub fn trusted_config(servers: &[Server], console: &Console) -> Config {
    let mut config = Config::default();
    for server in servers {
        if server.untrusted.is_empty() {
            config.servers.entry(server.name.clone()).or_insert_with(|| server.entry.clone());
        } else {
            server.warn_of_untrusted(console);
        }
    }
    config
}

/// Takes the server that the user has named out of `servers`, and asks for what it lacks.
pub async fn choose(
    servers: &mut Vec<Server>,
    index: usize,
    options: &Options,
    console: &Console,
) -> Result<Server> {
    let mut server = servers.remove(index);
    if server.untrusted.is_empty() {
        let namesakes =
            servers.iter().filter(|other| other.name == server.name && other.host == server.host);
        namesakes.for_each(|other| other.warn_of_untrusted(console));
    } else {
        trust::ask(&server, console).await?;
        server.untrusted.clear();
    }
    ask_for_inputs(std::slice::from_mut(&mut server), options, console).await?;
    server.missing_input().map_or(Ok(server), Err)
}

/// The value of each input, by its id.
struct Answers(BTreeMap<String, String>);

impl Answers {
    fn given(options: &Options) -> Result<Self> {
        let answer = |word: &String| {
            let (id, value) =
                word.split_once('=').ok_or_else(|| Failure::usage("--input takes ID=VALUE"))?;
            // Other users can see a command line, so a secret is better named than written.
            let value = match value.strip_prefix("${").and_then(|rest| rest.strip_suffix('}')) {
                Some(name) => from_environment(name)?,
                None => value.to_owned(),
            };
            Ok((id.to_owned(), value))
        };
        options.input.iter().map(answer).collect::<Result<_>>().map(Self)
    }

    fn loader(&self) -> Loader {
        let answers = self.0.clone();
        Loader::new().variables(move |name| answers.get(name.strip_prefix("input:")?).cloned())
    }
}

/// On a terminal, asks once for each input of these servers that `--input` has not given.
pub async fn ask_for_inputs(
    servers: &mut [Server],
    options: &Options,
    console: &Console,
) -> Result<()> {
    let mut answers = Answers::given(options)?;
    let given = answers.0.clone();
    let is_open =
        |server: &Server| server.inputs.iter().any(|input| !given.contains_key(&input.id));
    let may_ask = |server: &&mut Server| {
        console.is_attended() && server.untrusted.is_empty() && is_open(server)
    };
    for server in servers.iter_mut().filter(may_ask) {
        for input in &server.inputs {
            if !answers.0.contains_key(&input.id) {
                answers.0.insert(input.id.clone(), ask_one(&server.name, input, console).await?);
            }
        }
        server.reload(&answers)?;
    }
    Ok(())
}

async fn ask_one(server: &str, input: &Input, console: &Console) -> Result<String> {
    let mut prompt = Text::of(BOLD, format!("{server}: "));
    prompt.add(PLAIN, input.description.as_ref().unwrap_or(&input.id));
    if !input.options.is_empty() {
        prompt.add(DIM, format!(" ({})", input.options.join(", ")));
    }
    if let Some(default) = input.default.as_ref().filter(|_| !input.password) {
        prompt.add(DIM, format!(" [{default}]"));
    }
    prompt.add(PLAIN, ": ");
    let unanswered = |why: &str| {
        Failure::usage(format!("`{server}` needs the input `{}`, {why}", input.id))
            .hint(format!("give it with --input '{}=${{VARIABLE}}'", input.id))
    };
    let hidden = input.password.then(|| hide_typing().ok_or(()));
    let _hidden = hidden.transpose().map_err(|()| unanswered("which this terminal cannot hide"))?;
    loop {
        let typed = console.ask(&prompt).await?.ok_or_else(|| unanswered("and got no answer"))?;
        match &input.default {
            Some(default) if typed.is_empty() => return Ok(default.clone()),
            _ if input.options.is_empty() || input.options.contains(&typed) => return Ok(typed),
            _ => {}
        }
    }
}
