//! The files in projects that the user has approved, each with the content that it had then.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use mcp_dial::config::{Entry, Loader};
use sha2::{Digest, Sha256};

use super::config::Server;
use crate::console::Console;
use crate::console::text::{BOLD, PLAIN, Text, quote};
use crate::failure::{Failure, Result};
use crate::home;

/// The SHA-256 of each file, by its absolute path.
const FILE: &str = "trusted.json";
/// A longer file cannot be loaded as a config.
const MAX_CONFIG_SIZE: u64 = 16 << 20;

/// A file with the content that it has now.
#[derive(Clone, PartialEq)]
pub struct Snapshot {
    pub path: PathBuf,
    sha256: String,
}

impl Snapshot {
    pub fn of(path: &Path, text: &str) -> Self {
        Self { path: path.to_owned(), sha256: format!("{:x}", Sha256::digest(text)) }
    }

    pub fn take(path: &Path) -> Result<Self> {
        let mut hasher = Sha256::new();
        File::open(path)
            .and_then(|file| io::copy(&mut file.take(MAX_CONFIG_SIZE), &mut hasher))
            .map_err(|cause| Failure::usage(format!("cannot read {}: {cause}", path.display())))?;
        Ok(Self { path: path.to_owned(), sha256: format!("{:x}", hasher.finalize()) })
    }
}

/// What the user has approved so far.
pub struct Approved(BTreeMap<String, String>);

impl Approved {
    pub fn load() -> Result<Self> {
        home::load(FILE).map(Self)
    }

    pub fn contains(&self, file: &Snapshot) -> bool {
        self.0.get(&key(&file.path)) == Some(&file.sha256)
    }
}

pub fn approve(files: &[Snapshot]) -> Result<()> {
    home::edit(FILE, |all| {
        all.extend(files.iter().map(|file| (key(&file.path), file.sha256.clone())))
    })
}

pub fn revoke(path: &Path) -> Result<()> {
    home::edit::<String>(FILE, |files| drop(files.remove(&key(path))))
}

/// Links are not followed: a link to a trusted file from another project would run that file's
/// commands on the other project's scripts. Only a path with `..` is resolved, up to there.
fn key(path: &Path) -> String {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let up = path.ancestors().find(|folder| folder.ends_with(".."));
    let resolved =
        up.and_then(|up| Some(up.canonicalize().ok()?.join(path.strip_prefix(up).ok()?)));
    resolved.unwrap_or(path).to_string_lossy().into_owned()
}

/// Asks the user to trust the files that a server needs, and fails otherwise. A URL needs trust
/// too, since an entry can send it any variable or file.
pub async fn ask(server: &Server, console: &Console) -> Result<()> {
    if console.is_attended() {
        let answer = console.ask(&prompt(server)).await?.unwrap_or_default();
        if matches!(&*answer.trim().to_lowercase(), "y" | "yes") {
            return approve(&server.untrusted);
        }
    }
    Err(Failure::usage(format!("`{}` needs what is {}", server.name, server.why_untrusted()))
        .hint("read each file, and then run `mcp-dial trust`"))
}

fn prompt(server: &Server) -> Text {
    let mut text = Text::default();
    for file in &server.untrusted {
        text.add(BOLD, file.path.display()).line(" is new or has changed.");
    }
    text.line("A project's files can run any program as you:");
    // Variables are shown by name, since their values may be secrets.
    let by_name = |name: &str| (name != "workspaceFolder").then(|| format!("${{{name}}}"));
    let loader = Loader::new().variables(by_name).trust(|_, _| true);
    let config = server.host.and_then(|host| loader.resolve(host).ok()).unwrap_or_default();
    for (name, entry) in config.servers {
        let is_origin =
            |path: &PathBuf| config.origins.get(&name).is_some_and(|origin| origin.path == *path);
        if name != server.name && !server.untrusted.iter().map(|file| &file.path).any(is_origin) {
            continue;
        }
        let words = match &entry {
            Entry::Stdio(entry) => {
                let env = entry.env.keys().map(|name| format!("{name}=..."));
                Vec::from_iter(
                    env.chain([&entry.command].into_iter().chain(&entry.args).map(quote)),
                )
            }
            Entry::Http(entry) => vec![entry.url.to_string()],
            _ => vec!["(see the file)".into()],
        };
        text.line(format!("  {name}: {}", words.join(" ")).replace('\n', "\\n"));
    }
    let files = if server.untrusted.len() == 1 { "this file" } else { "these files" };
    text.add(PLAIN, format!("Trust {files}? [y/N] "));
    text
}
