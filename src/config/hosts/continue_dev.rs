//! Continue: YAML with a list of servers, a folder of blocks, and `${{ secrets.NAME }}`.

use std::path::Path;
use std::rc::Rc;

use crate::config::dialect::environment::{Environment, SHORT_LIST};
use crate::config::dialect::locations::Base::Project;
use crate::config::dialect::locations::{Base, servers, settings};
use crate::config::dialect::variables::{Form, Style};
use crate::config::dialect::{BRACES, COMMON, Dialect, KEYS, Keys};
use crate::config::document::env_file::Syntax;
use crate::config::document::tree::{Field, Kind, Node};
use crate::config::document::{json, yaml};

const HOME: Base = Base::Variable("CONTINUE_GLOBAL_DIR", ".continue");

pub(super) const DIALECT: Dialect = Dialect {
    files: &[
        servers(
            HOME,
            &["config.yaml", "mcpServers/*.json", "mcpServers/*.yaml", "mcpServers/*.yml"],
        ),
        servers(
            Project,
            &[
                ".continue/mcpServers/*.json",
                ".continue/mcpServers/*.yaml",
                ".continue/mcpServers/*.yml",
            ],
        ),
    ],
    endings: &[".continue/config.yaml"],
    recognizes: |root| root.get("mcpServers").is_some_and(|servers| servers.is_list()),
    parser: parse,
    prepare,
    sections: &[&["mcpServers"]],
    keys: Keys { nested: Some("requestOptions"), bearer_token: Some("apiKey"), ..KEYS },
    built_in: |entry| {
        entry.get("uses").map(|_| "only Continue can fetch the block that `uses` names")
    },
    variables: Style { form: Form::Secrets, ..BRACES },
    environment: Environment {
        files: &[settings(HOME, &[".env"]), settings(Project, &[".continue/.env", ".env"])],
        loaded_wins: true,
        syntax: Syntax::Dotenv,
        ..SHORT_LIST
    },
    ..COMMON
};

fn parse(file: &Rc<Path>, text: &str) -> Result<Option<Node>, String> {
    let is_json = file.extension().is_some_and(|extension| extension == "json");
    if is_json { json::parse(file, text) } else { yaml::parse(file, text) }
}

/// Turns the list of servers into an object. A file that is one entry names it by its own name.
fn prepare(root: &mut Node) {
    let is_entry = ["command", "url"].iter().any(|key| Field::new(root).get(key).is_some());
    if is_entry && Field::new(root).get("mcpServers").is_none() {
        let name = root.file.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let servers = Node { kind: Kind::map([(name, root.clone())]), ..root.clone() };
        root.kind = Kind::map([("mcpServers".to_owned(), servers)]);
    }
    let Some(servers) = root.members_mut().and_then(|members| members.get_mut("mcpServers")) else {
        return;
    };
    let Kind::List(entries) = &mut servers.kind else { return };
    let named = entries.drain(..).enumerate().map(|(index, entry)| {
        let name = ["name", "uses"].iter().find_map(|key| Field::new(&entry).get(key)?.text().ok());
        (name.map_or_else(|| format!("mcpServers[{index}]"), str::to_owned), entry)
    });
    servers.kind = Kind::map(named);
}
