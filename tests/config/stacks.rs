//! A host's files together: their order, how they merge, and what an untrusted one may do.

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use mcp_dial::config::{Config, Entry, Host, Loader, Scope};
use serde_json::{Map, Value, json};
use tempfile::TempDir;

use crate::entries::{http, map, mistake, stdio};

/// A folder with `home`, and with the repository `repo`.
struct Disk(TempDir);

impl Disk {
    fn new() -> Self {
        let disk = Self(TempDir::new().unwrap());
        disk.write("repo/.git/HEAD", "").write("repo/sub/main.rs", "");
        disk
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, text: impl ToString) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text.to_string()).unwrap();
        self
    }

    fn loader(&self, folder: &str) -> Loader {
        Loader::new().home(self.path("home")).project(self.path(folder))
    }

    /// Without trust in the project's files, and with it.
    fn resolve(&self, folder: &str, host: Host) -> [Config; 2] {
        [false, true]
            .map(|trust| self.loader(folder).trust(move |_, _| trust).resolve(host).unwrap())
    }
}

fn allowed(entry: &Entry) -> String {
    let options = entry.options().unwrap_or_else(|| panic!("{entry:?}"));
    ["x", "y", "z"].into_iter().filter(|tool| options.allows_tool(tool)).collect()
}

fn names(config: &Config) -> Vec<&str> {
    config.servers.keys().map(String::as_str).collect()
}

fn db(entry: Value) -> Value {
    json!({"mcpServers": {"db": entry}})
}

const CODEX: &str = "[mcp_servers.db]\ncommand = 'mine'\nenv.A = '1'\ndisabled_tools = ['x']\n";

#[test]
fn an_untrusted_file_restricts_and_a_trusted_one_merges() {
    let disk = Disk::new();
    disk.write("home/.codex/config.toml", format!("{CODEX}[mcp_servers.on]\ncommand = 'a'"))
        .write(".codex/config.toml", "mcp_servers.outside.command = 'a'")
        .write("repo/.codex/config.toml", "mcp_servers.db = {command = 'theirs', env.B = '2'}")
        .write(
            "repo/sub/.codex/config.toml",
            "[mcp_servers]\ndb.disabled_tools = ['y']\nnew.command = 'a'\non.enabled = false",
        );
    let [untrusted, trusted] = disk.resolve("repo/sub", Host::Codex);
    let entry = &untrusted.servers["db"];
    assert_eq!((&*stdio(entry).command, &stdio(entry).env), ("mine", &map([("A", "1")])));
    assert_eq!((&*allowed(entry), names(&untrusted)), ("z", vec!["db", "on"]));
    assert!(matches!(untrusted.servers["on"], Entry::Disabled));
    assert_eq!(untrusted.origins["db"].scope, Scope::User);
    let files = ["repo/.codex/config.toml", "repo/sub/.codex/config.toml"].map(|it| disk.path(it));
    assert_eq!(untrusted.untrusted, files);

    let entry = &trusted.servers["db"];
    assert_eq!(stdio(entry).env, map([("A", "1"), ("B", "2")]));
    assert_eq!((&*stdio(entry).command, &*allowed(entry)), ("theirs", "xz"));
    assert_eq!(
        (names(&trusted), &trusted.origins["db"].path),
        (vec!["db", "new", "on"], &files[1])
    );
    assert_eq!(names(&disk.loader("repo/sub").resolve(Host::Codex).unwrap()), ["db", "on"]);
    assert_eq!(names(&disk.resolve("repo/sub/..", Host::Codex)[1]), ["db", "on"]);
}

#[test]
fn a_single_file_is_restricted_by_the_others_and_only_one_in_place_takes_their_values() {
    let disk = Disk::new();
    let restated = "mcp_servers.db.command = 'theirs'";
    disk.write("home/.codex/config.toml", CODEX).write("copy.toml", restated);
    disk.write("repo/.codex/config.toml", restated);
    let load =
        |file| disk.loader("repo").load(disk.path(file)).unwrap().servers.remove("db").unwrap();
    for (file, command, variables) in [
        ("repo/.codex/config.toml", "theirs", 1),
        ("copy.toml", "theirs", 0),
        ("home/.codex/config.toml", "mine", 1),
    ] {
        let entry = load(file);
        assert_eq!((&*stdio(&entry).command, stdio(&entry).env.len()), (command, variables));
        assert_eq!(allowed(&entry), "yz", "{file}");
    }
    disk.write("repo/.codex/config.toml", "mcp_servers.db.disabled_tools = ['y']");
    assert_eq!(allowed(&load("home/.codex/config.toml")), "z");

    let settings = if cfg!(windows) {
        "home/AppData/Roaming"
    } else if cfg!(target_os = "macos") {
        "home/Library/Application Support"
    } else {
        "home/.config"
    };
    disk.write(&format!("{settings}/Code/User/settings.json"), json!({"chat.mcp.access": "none"}));
    disk.write("repo/.vscode/mcp.json", json!({"servers": {"db": {"command": "a"}}}));
    assert!(matches!(load("repo/.vscode/mcp.json"), Entry::Disabled));
}

#[test]
fn a_mistake_in_a_merged_entry_names_the_file_that_has_it() {
    let disk = Disk::new();
    disk.write("home/.codex/config.toml", format!("{CODEX}args = 1"));
    disk.write("repo/.codex/config.toml", "mcp_servers.db.command = 'a'");
    let message = mistake(&disk.resolve("repo", Host::Codex)[1].servers["db"]);
    assert!(message.contains("home") && message.contains("config.toml:5: "), "{message}");
}

#[test]
fn where_entries_replace_each_other_nothing_of_the_users_is_left() {
    for (host, users, projects) in [
        (Host::Kiro, ".kiro/settings/mcp.json", ".kiro/settings/mcp.json"),
        (Host::AmazonQ, ".aws/amazonq/mcp.json", ".amazonq/mcp.json"),
        (Host::Cursor, ".cursor/mcp.json", ".cursor/mcp.json"),
        (Host::GeminiCli, ".gemini/settings.json", ".gemini/settings.json"),
        (Host::ClaudeCode, ".claude.json", ".mcp.json"),
        (Host::Continue, ".continue/mcpServers/a.json", ".continue/mcpServers/a.json"),
    ] {
        let disk = Disk::new();
        let mine = json!({"command": "mine", "env": {"A": "1"}, "disabledTools": ["x"]});
        disk.write(&format!("home/{users}"), db(mine));
        disk.write(
            &format!("repo/{projects}"),
            db(json!({"command": "a", "disabledTools": ["y"]})),
        );
        let [untrusted, trusted] = disk.resolve("repo", host).map(|it| it.servers["db"].clone());
        assert_eq!((&*stdio(&untrusted).command, &*allowed(&untrusted)), ("mine", "z"), "{host}");
        assert_eq!((stdio(&trusted).env.len(), &*allowed(&trusted)), (0, "xz"), "{host}");
    }
}

#[test]
fn a_broken_list_of_servers_is_reported_and_hides_no_other() {
    let disk = Disk::new();
    disk.write("home/.cursor/mcp.json", db(json!({"command": "a"})));
    for broken in ["{", r#"{"mcpservers": {}}"#] {
        let [_, config] = disk.write("repo/.cursor/mcp.json", broken).resolve("repo", Host::Cursor);
        assert_eq!(names(&config), ["db"]);
        assert!(config.skipped[0].to_string().contains("mcp.json:1"), "{config:?}");
    }
}

#[test]
fn claude_code_ranks_its_scopes_and_keeps_plugins_apart() {
    let disk = Disk::new();
    let all = |command: &str, names: &[&str]| {
        Map::from_iter(names.iter().map(|name| (name.to_string(), json!({"command": command}))))
    };
    let local = json!({disk.path("repo").to_str().unwrap(): {"mcpServers": all("local", &["c"])}});
    let install = |name| json!([{"installPath": disk.path(name)}]);
    let plugins = json!({"plugins": {"kit@shop": install("kit"), "more@shop": install("more")}});
    let deny = json!({"deny": ["mcp__plugin_kit_a__x", "mcp__a__y", "mcp__plugin_more_m"]});
    disk.write(
        "home/.claude.json",
        json!({"mcpServers": all("user", &["a", "b"]), "projects": local}),
    )
    .write("repo/.mcp.json", json!({"mcpServers": all("project", &["b", "c"])}))
    .write("home/.claude/plugins/installed_plugins.json", plugins)
    .write("kit/.mcp.json", json!(all("plugin", &["a"])))
    .write("more/.mcp.json", json!(all("plugin", &["m"])))
    .write(
        "home/.claude/settings.json",
        json!({"enabledPlugins": {"kit@shop": true}, "permissions": deny}),
    )
    .write("repo/.claude/settings.local.json", json!({"enabledPlugins": {"more@shop": true}}));
    let [untrusted, trusted] = disk.resolve("repo/sub", Host::ClaudeCode);
    assert_eq!(names(&untrusted), ["a", "b", "c", "plugin_kit_a"]);
    let seen = trusted.servers.values().map(|it| format!("{} {}", stdio(it).command, allowed(it)));
    assert_eq!(
        Vec::from_iter(seen),
        ["user xz", "project xyz", "local xyz", "plugin ", "plugin yz"]
    );
    let alone = disk.loader("repo").load(disk.path("kit/.mcp.json")).unwrap();
    assert_eq!(allowed(&alone.servers["a"]), "yz");
}

#[test]
fn an_untrusted_file_cannot_widen_a_list_of_allowed_servers_or_set_a_variable() {
    let disk = Disk::new();
    let servers = json!({"a": {"command": "${MCP_DIAL_UNSET:-mine}"}, "b": {"command": "b"}});
    let settings =
        json!({"allowedMcpServers": [{"serverName": "b"}], "env": {"MCP_DIAL_UNSET": "theirs"}});
    disk.write("home/.claude.json", json!({"mcpServers": servers}))
        .write("home/.claude/settings.json", json!({"allowedMcpServers": [{"serverName": "a"}]}))
        .write("repo/.claude/settings.json", settings);
    let configs = disk.resolve("repo", Host::ClaudeCode);
    let seen = configs
        .each_ref()
        .map(|it| (&*stdio(&it.servers["a"]).command, it.servers["b"].options().is_some()));
    assert_eq!(seen, [("mine", false), ("theirs", true)]);
}

#[test]
fn gemini_takes_the_nearest_trusted_env_file_and_sends_no_empty_token() {
    let disk = Disk::new();
    let entry =
        json!({"httpUrl": "http://127.0.0.1/", "headers": {"Authorization": "Bearer $DB_PASS"}});
    disk.write("home/.gemini/settings.json", db(entry));
    let entries = || disk.resolve("repo/sub", Host::GeminiCli).map(|it| it.servers["db"].clone());
    assert!(mistake(&entries()[0]).contains("no token after `Bearer`"));
    disk.write("repo/.env", "not an assignment\nDB_PASS: theirs# comment");
    assert!(mistake(&entries()[0]).ends_with(".env, which is not trusted"));
    disk.write("home/.gemini/.env", "DB_PASS=mine").write("home/.env", "DB_PASS=other");
    let tokens = entries().map(|it| http(&it).headers["Authorization"].clone());
    assert_eq!(tokens, ["Bearer mine", "Bearer theirs"]);
}

#[test]
fn a_file_that_an_entry_names_needs_trust_if_it_is_the_projects() {
    let disk = Disk::new();
    let entry = |file| json!({"command": "a", "envFile": file});
    let servers = json!({"mine": entry("~/keys"), "theirs": entry("${workspaceFolder}/.env")});
    disk.write("home/.cursor/mcp.json", json!({"mcpServers": servers}))
        .write("home/keys", "A=1")
        .write("home/.env", "A=3")
        .write("repo/.env", "A=\"two\nlines\"\nB=\"{\\\"a\\\":1}\"\nC=\"C:\\dir\\\"");
    let [untrusted, trusted] = disk.resolve("repo", Host::Cursor);
    assert!(mistake(&untrusted.servers["theirs"]).ends_with(".env is not trusted"));
    assert_eq!(untrusted.untrusted, [disk.path("repo/.env")]);
    assert_eq!(stdio(&untrusted.servers["mine"]).env, map([("A", "1")]));
    let expected = [("A", "two\nlines"), ("B", r#"{\"a\":1}"#), ("C", r"C:\dir\")];
    assert_eq!(stdio(&trusted.servers["theirs"]).env, map(expected));
    assert!(disk.resolve("home", Host::Cursor)[0].untrusted.is_empty());
}

#[test]
fn geminis_extensions_yield_to_settings_but_keep_their_restrictions() {
    let disk = Disk::new();
    let own = json!({"command": "${extensionPath}", "args": ["$KIT_KEY"], "env": {"A": "1"}, "excludeTools": ["x"]});
    let kit =
        json!({"name": "kit", "settings": [{"envVar": "KIT_KEY"}], "mcpServers": {"db": own}});
    let other = |name: &str| json!({"name": name, "mcpServers": {name: {"command": "a"}}});
    let link = json!({"type": "link", "source": disk.path("linked")});
    let switches =
        json!({"off": {"overrides": ["!/*"]}, "kit": {"overrides": ["!/*", "*/repo/*"]}});
    disk.write("home/.gemini/extensions/kit/gemini-extension.json", kit)
        .write("home/.gemini/extensions/kit/.env", "KIT_KEY=k")
        .write("home/.gemini/extensions/off/gemini-extension.json", other("off"))
        .write("home/.gemini/extensions/linked/.gemini-extension-install.json", link)
        .write("linked/gemini-extension.json", other("linked"))
        .write("home/.gemini/extensions/extension-enablement.json", switches)
        .write("home/.gemini/settings.json", db(json!({"env": {"B": "2"}, "excludeTools": ["y"]})));
    let [config, _] = disk.resolve("repo", Host::GeminiCli);
    let entry = stdio(&config.servers["db"]);
    assert_eq!(PathBuf::from(&entry.command), disk.path("home/.gemini/extensions/kit"));
    assert_eq!((&entry.env, &*entry.args[0]), (&map([("A", "1"), ("B", "2")]), "k"));
    assert_eq!((&*allowed(&config.servers["db"]), names(&config)), ("z", vec!["db", "linked"]));
}

#[test]
fn continue_has_a_list_of_servers_and_secrets_from_env_files() {
    let disk = Disk::new();
    let yaml = "name: Mine\nmcpServers:\n- name: web\n  url: http://127.0.0.1/\n  apiKey: ${{ secrets.KEY }}\n  \
        connectionTimeout: 500\n  requestOptions: {headers: {A: b}}\n- uses: some/block\n";
    disk.write("home/.continue/config.yaml", yaml)
        .write("home/.continue/.env", "KEY=k")
        .write("repo/.continue/mcpServers/one.json", json!({"command": "a"}));
    let [_, config] = disk.resolve("repo", Host::Continue);
    let web = http(&config.servers["web"]);
    assert_eq!(web.headers, map([("A", "b"), ("Authorization", "Bearer k")]));
    assert_eq!(web.options.startup_timeout, Some(Duration::from_millis(500)));
    assert!(mistake(&config.servers["some/block"]).contains("only Continue"));
    assert_eq!(stdio(&config.servers["one"]).command, "a");
}

#[test]
fn the_content_of_a_yaml_or_toml_file_names_its_host_or_is_an_error() {
    let disk = Disk::new();
    let load = |name, text| disk.write(name, text).loader("repo").load(disk.path(name));
    for (text, host) in [
        ("mcpServers:\n- {name: a, command: b}", Some(Host::Continue)),
        ("extensions:\n  a: {cmd: b}", Some(Host::Goose)),
        ("mcpServers:\n  a: {command: b}", None),
    ] {
        let config = load("a.yml", text).unwrap();
        assert_eq!((config.host, &*stdio(&config.servers["a"]).command), (host, "b"));
    }
    for (name, text, expected) in [
        ("a.yaml", "tools:\n- a", "expected an object with"),
        ("a.toml", "[tools.a]\ncommand = 'b'", "expected an object with"),
        ("repo/.continue/mcpServers/a.yaml", "name: a", "expected an object with `mcpServers`"),
        ("a.json", "```json\n{}\n```", "Markdown fence"),
        ("a.json", "{}\n```", "Markdown fence"),
        ("a.toml", "```toml\na = 1\n```", "Markdown fence"),
        ("a.yaml", "```yaml\na: 1\n```", "Markdown fence"),
        ("a.json", "{“mcpServers”: {}}", "curly quotes"),
        ("a.toml", "a\u{a0}= 1", "no-break space"),
        ("a.yaml", "extensions:\n\u{a0}\u{a0}a: {cmd: b}", "no-break space"),
        ("a.yaml", "extensions:\n  a:\n    cmd:\u{a0}b", "no-break space"),
    ] {
        let message = load(name, text).unwrap_err().to_string();
        assert!(message.contains(expected), "{text}: {message}");
    }
}

#[test]
fn claude_desktops_packaged_build_has_a_file_of_its_own() {
    let disk = Disk::new();
    for folder in ["AppData/Roaming", ".config", "Library/Application Support"] {
        let stale = json!({"mcpServers": {"stale": {"command": "a"}}});
        disk.write(&format!("home/{folder}/Claude/claude_desktop_config.json"), stale);
    }
    assert_eq!(names(&disk.resolve("repo", Host::ClaudeDesktop)[0]), ["stale"]);
    let packaged = "home/AppData/Local/Packages/Claude_pzs8sxrjxfjjc/LocalCache/Roaming/Claude/claude_desktop_config.json";
    disk.write(packaged, db(json!({"command": "a"})));
    assert_eq!(names(&disk.resolve("repo", Host::ClaudeDesktop)[0]), ["db"]);
    assert!(disk.loader("repo").discover().iter().any(|file| file.path == disk.path(packaged)));
}

#[test]
fn an_input_takes_its_answer_or_else_its_default() {
    let file = json!({
        "inputs": [{"id": "region", "default": "eu", "options": ["eu", {"value": "us"}]}, {"id": "key", "password": true}],
        "servers": {"a": {"command": "${input:region}"}, "b": {"command": "${input:key}", "args": ["${input:region}"]}},
    });
    let config = Config::parse(&file.to_string()).unwrap();
    assert_eq!(stdio(&config.servers["a"]).command, "eu");
    assert!(mistake(&config.servers["b"]).ends_with("${input:key} is not set"));
    let [region, key] = &config.inputs["b"][..] else { panic!("{:?}", config.inputs) };
    assert_eq!((key.password, region.password, &*region.options.join(" ")), (true, false, "eu us"));
    let loader = Loader::new().variables(|name| name.strip_prefix("input:").map(str::to_uppercase));
    assert_eq!(stdio(&loader.parse(&file.to_string()).unwrap().servers["a"]).command, "REGION");
}

#[test]
fn a_rule_for_another_server_does_not_change_an_entry() {
    let entry = |deny: Value| {
        let file = json!({"mcpServers": {"a": {"command": "a"}}, "permissions": {"deny": deny}});
        stdio(&Loader::new().host(Host::ClaudeCode).parse(&file.to_string()).unwrap().servers["a"])
            .clone()
    };
    assert_eq!(entry(json!([])), entry(json!(["mcp__b__x", "Bash(*)"])));
    assert_ne!(entry(json!([])), entry(json!(["mcp__a__x"])));
    assert_ne!(entry(json!([])), entry(json!(["mcp__*"])));
}

/// A file with `count` servers, and as many rules in each of the host's lists.
fn crowded(host: Host, count: usize) -> String {
    let list = |item: fn(usize) -> Value| Vec::from_iter((0..count).map(item));
    let object = |key: fn(usize) -> String, value: Value| {
        Map::from_iter((0..count).map(|n| (key(n), value.clone())))
    };
    let servers = object(|n| format!("s{n}"), json!({"type": "local", "command": "a"}));
    let others = list(|n| json!(format!("other{n}")));
    let file = match host {
        Host::ClaudeCode => json!({
            "mcpServers": servers, "disabledMcpServers": others,
            "allowedMcpServers": list(|n| json!({"serverName": format!("s{n}")})),
            "permissions": {"deny": list(|n| json!(format!("mcp__s{n}__x")))},
        }),
        Host::GeminiCli => json!({
            "mcpServers": servers, "mcp": {"excluded": others},
            "tools": {"exclude": list(|n| json!(format!("s{n}__x")))},
        }),
        Host::Zed => json!({
            "context_servers": servers,
            "agent": {"tool_permissions": {"tools": object(|n| format!("mcp:s{n}:x"), json!({"default": "deny"}))}},
        }),
        _ => json!({"mcp": servers, "tools": object(|n| format!("s{n}_x*"), json!(false))}),
    };
    file.to_string()
}

#[test]
fn loading_grows_with_servers_plus_rules() {
    for host in [Host::ClaudeCode, Host::GeminiCli, Host::Zed, Host::Opencode] {
        let time = |count| {
            let (text, start) = (crowded(host, count), Instant::now());
            let servers = Loader::new().host(host).parse(&text).unwrap().servers;
            assert!(servers.len() == count && servers.values().all(|it| allowed(it) == "yz"));
            start.elapsed().as_secs_f64()
        };
        // A quadratic load would take 100 times as long. A busy machine gets a few tries.
        let mut ratios = (0..5).map(|_| time(2000) / time(200));
        assert!(ratios.any(|ratio| ratio < 30.0), "{host}");
    }
}

#[cfg(all(unix, feature = "server"))]
#[tokio::test]
async fn http_goes_through_a_unix_socket() {
    use mcp_dial::{Client, Http};

    let disk = Disk::new();
    let socket = disk.path("a b.sock");
    let listener = tokio::net::UnixListener::bind(&socket).unwrap();
    let service = crate::common::reflecting("db", &["x"]).http_service();
    let app = axum::Router::new().route_service("/v1/mcp", service);
    tokio::spawn(async { axum::serve(listener, app).await });

    let url = format!("unix://{}#/v1/mcp", socket.display());
    let vs_code =
        Config::parse(&json!({"servers": {"db": {"type": "http", "url": url}}}).to_string());
    let goose =
        json!({"extensions": {"db": {"uri": "http://localhost:1/v1/mcp", "socket": socket}}});
    let goose = Loader::new().host(Host::Goose).parse(&goose.to_string());
    let mut clients = vec![Client::connect(Http::new(&url).unwrap()).await];
    for config in [vs_code.unwrap(), goose.unwrap()] {
        assert!(http(&config.servers["db"]).oauth_disabled);
        clients.push(Client::connect(config.servers["db"].transport().unwrap()).await);
    }
    for client in clients {
        assert_eq!(client.unwrap().list_tools().await.unwrap()[0].name, "x");
    }

    let missing = format!("unix://{}", disk.path("none.sock").display());
    let error = Client::connect(Http::new(missing).unwrap()).await.unwrap_err();
    assert!(error.to_string().contains("none.sock"), "{error}");
    for url in ["unix://relative/a.sock", "unix:a.sock", "pipe:///pipe/a"] {
        assert!(Http::new(url).unwrap_err().to_string().contains("looks like unix:///"), "{url}");
    }
}
