//! Each host's file, in the form that its docs give, through a hub down to the child.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use mcp_dial::{Config, Hub};
use tempfile::TempDir;

/// A legacy server with three tools, which writes down how it was started.
const PROBE: &str = r#"#!/bin/sh
{ pwd -P; for arg; do echo "arg $arg"; done; env | sed 's/^/env /'; } >"$HOME/started-$$"
while read -r line; do
    id=${line#*\"id\":}
    case $line in
    *'"initialize"'*) reply='"result":{"protocolVersion":"2025-11-25","capabilities":{"tools":{}}}' ;;
    *tools/list*) reply='"result":{"tools":[{"name":"read"},{"name":"write"},{"name":"erase"}]}' ;;
    *'"id":'*) reply='"error":{"code":-32601,"message":"no such method"}' ;;
    *) continue ;;
    esac
    echo "{\"jsonrpc\":\"2.0\",\"id\":${id%%,*},$reply}"
done
"#;

const APP_DATA: &str =
    if cfg!(target_os = "macos") { "home/Library/Application Support" } else { "home/.config" };

/// A folder with `home`, `project`, and `elsewhere` to run in. `probe` is on the PATH.
struct Machine {
    root: PathBuf,
    _folder: TempDir,
}

/// How the one child was started, with `/` for the machine's folder, and what the host reported.
#[derive(Debug)]
struct Run {
    cwd: String,
    args: Vec<String>,
    env: BTreeMap<String, String>,
    tools: Vec<String>,
    states: String,
}

impl Machine {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let machine = Self { root: folder.path().canonicalize().unwrap(), _folder: folder };
        for folder in ["home", "project/sub", "elsewhere"] {
            fs::create_dir_all(machine.root.join(folder)).unwrap();
        }
        machine.install("bin/probe");
        machine
    }

    fn write(&self, path: &str, text: &str) -> &Self {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text.replace("@/", &format!("{}/", self.root.display()))).unwrap();
        self
    }

    fn install(&self, path: &str) -> &Self {
        self.write(path, PROBE);
        fs::set_permissions(self.root.join(path), fs::Permissions::from_mode(0o755)).unwrap();
        self
    }

    /// Runs [`host_process`] on this machine, and returns its list and its servers' states.
    fn host(&self, cwd: &str, file: Option<&str>) -> [String; 2] {
        let output = Command::new(env::current_exe().unwrap())
            .args(["--exact", "hosts::host_process", "--ignored"])
            .current_dir(self.root.join(cwd))
            .env_clear()
            .env("HOME", self.root.join("home"))
            .env("PATH", format!("{}/bin:{}", self.root.display(), env::var("PATH").unwrap()))
            .env("TOKEN", "two words")
            .env("MCP_DIAL_TEST_REPORT", self.root.join("report"))
            .envs(file.map(|file| ("MCP_DIAL_TEST_FILE", self.root.join(file))))
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        let report = self.shorten(&fs::read_to_string(self.root.join("report")).unwrap());
        serde_json::from_str(&report).unwrap()
    }

    fn shorten(&self, text: &str) -> String {
        text.replace(self.root.to_str().unwrap(), "")
    }

    fn run_in(&self, cwd: &str, file: &str, text: &str) -> Run {
        let [tools, states] = self.write(file, text).host(cwd, Some(file));
        let files = fs::read_dir(self.root.join("home")).unwrap().map(|file| file.unwrap().path());
        let started: Vec<_> =
            files.filter(|it| it.to_str().unwrap().contains("started-")).collect();
        assert_eq!(started.len(), 1, "{states}");
        let report = self.shorten(&fs::read_to_string(&started[0]).unwrap());
        fs::remove_file(&started[0]).unwrap();
        let tagged = |tag| report.lines().filter_map(move |line| line.strip_prefix(tag));
        let env = tagged("env ").filter_map(|line| line.split_once('='));
        Run {
            cwd: report.lines().next().unwrap().into(),
            args: tagged("arg ").map(Into::into).collect(),
            env: env.map(|(name, value)| (name.into(), value.into())).collect(),
            tools: tools.lines().map(Into::into).collect(),
            states,
        }
    }

    fn run(&self, file: &str, text: &str) -> Run {
        self.run_in("elsewhere", file, text)
    }
}

/// The host that the other tests start, since it needs an environment and a folder of its own. It
/// reports a file's tools and its servers' states or, given no file, the files that it discovers.
#[tokio::test]
#[ignore = "a child process of the other tests"]
async fn host_process() {
    let Some(report) = env::var_os("MCP_DIAL_TEST_REPORT") else { return };
    let (mut list, mut states) = (String::new(), String::new());
    if let Some(file) = env::var_os("MCP_DIAL_TEST_FILE") {
        let hub = Hub::connect(Config::load(file).unwrap()).await;
        list.extend(hub.tools().iter().map(|tool| format!("{}\n", tool.name)));
        states.extend(hub.states().iter().map(|(server, state)| format!("{server}: {state}\n")));
        hub.close().await;
    } else {
        for file in Config::discover() {
            list += &format!("{} ({:?}): {}\n", file.host, file.scope, file.path.display());
        }
    }
    fs::write(report, serde_json::to_string(&[list, states]).unwrap()).unwrap();
}

#[test]
fn claude_desktop() {
    let run = Machine::new().install("My Apps/the server").run(
        &format!("{APP_DATA}/Claude/claude_desktop_config.json"),
        r#"{"globalShortcut": "", "mcpServers": {"a": {
            "command": "@/My Apps/the server", "args": ["-y", "$TOKEN", "~/x"], "env": {"KEY": "k"}
        }}}"#,
    );
    assert_eq!((&*run.cwd, &*run.env["KEY"]), ("/elsewhere", "k"));
    assert_eq!(run.args, ["-y", "$TOKEN", "~/x"]);
    assert_eq!(run.tools, ["a__read", "a__write", "a__erase"]);
    assert!(!run.env.contains_key("TOKEN"));
}

#[test]
fn claude_code_project() {
    let machine = Machine::new();
    machine
        .install("project/tools/server")
        .write("home/.claude.json", r#"{"projects": {"@/project": {"disabledMcpServers": ["b"]}}}"#)
        .write("home/.claude/settings.json", r#"{"deniedMcpServers": [{"serverCommand": ["probe", "d"]}]}"#)
        .write(
            "project/.claude/settings.local.json",
            r#"{"disabledMcpjsonServers": ["c"],
                "permissions": {"allow": ["mcp__a__read"], "deny": ["Bash(rm:*)", "mcp__a__erase"]}}"#,
        );
    let run = machine.run(
        "project/.mcp.json",
        r#"{"mcpServers": {
            "a": {"type": "stdio", "command": "./tools/server",
                  "args": ["${CLAUDE_PROJECT_DIR}", "${LEVEL:-info}"], "env": {"KEY": "${TOKEN}"}},
            "b": {"command": "probe"}, "c": {"command": "probe"}, "d": {"command": "probe", "args": ["d"]}
        }}"#,
    );
    assert_eq!((&*run.cwd, &*run.env["KEY"]), ("/project", "two words"));
    assert_eq!(run.args, ["/project", "info"]);
    assert_eq!(run.tools, ["a__read", "a__write"]);
    assert_eq!(run.states, "a: ready\nb: disabled\nc: disabled\nd: disabled\n");
}

#[test]
fn claude_code_user_with_a_list_for_each_project() {
    let run = Machine::new().run_in(
        "project",
        "home/.claude.json",
        r#"{"numStartups": 3,
            "mcpServers": {"a": {"command": "probe", "args": ["user"]}, "b": {"command": "probe"}},
            "projects": {
                "@/project": {"mcpServers": {"a": {"command": "probe", "args": ["local"]}},
                                 "disabledMcpServers": ["b"]},
                "@/elsewhere": {"mcpServers": {"c": {"command": "probe"}}}
        }}"#,
    );
    assert_eq!((&*run.cwd, &*run.states), ("/project", "a: ready\nb: disabled\n"));
    assert_eq!(run.args, ["local"]);
}

#[test]
fn claude_code_plugin() {
    let machine = Machine::new();
    let servers = r#"{"a": {"command": "${CLAUDE_PLUGIN_ROOT}/server", "args": ["${CLAUDE_PLUGIN_ROOT}/db"]}}"#;
    machine.install("plugin/server").write("plugin/servers.json", servers);
    let manifest = "plugin/.claude-plugin/plugin.json";
    for (file, text) in [
        (manifest, &*format!(r#"{{"name": "p", "mcpServers": {servers}}}"#)),
        (manifest, r#"{"name": "p", "mcpServers": "./servers.json"}"#),
        ("plugin/.mcp.json", servers),
        (manifest, r#"{"name": "p", "author": {"url": "https://example.com"}}"#),
    ] {
        let run = machine.run(file, text);
        assert_eq!((&*run.cwd, &*run.env["CLAUDE_PLUGIN_ROOT"]), ("/elsewhere", "/plugin"));
        assert_eq!((&*run.args.join(" "), &*run.states), ("/plugin/db", "a: ready\n"));
    }
}

#[test]
fn cursor() {
    let machine = Machine::new();
    let text = r#"{"mcpServers": {"a": {
        "command": "probe -y 'a b' ${env:TOKEN}", "args": ["${workspaceFolder}", "${userHome}"],
        "envFile": "${workspaceFolder}/.env"
    }}}"#;
    let run = machine.write("project/.env", "KEY=k").run("project/.cursor/mcp.json", text);
    assert_eq!((&*run.cwd, &*run.env["KEY"]), ("/project", "k"));
    assert_eq!(run.args, ["-y", "a b", "two words", "/project", "/home"]);
    // The user's file serves whichever folder is open.
    assert_eq!(machine.run_in("project", "home/.cursor/mcp.json", text).args, run.args);
}

#[test]
fn vs_code() {
    let run = Machine::new().install("home/bin/server").run(
        "project/.vscode/mcp.json",
        r#"{"inputs": [], "servers": {
            // Comments are allowed.
            "a": {"type": "stdio", "command": "~/bin/server", "args": ["~/notes", "a~"],
                  "env": {"PORT": 80, "DEBUG": "${env:UNSET}"}, "dev": {"watch": "src/**"}},
            "b": {"type": "stdio", "command": "probe", "sandboxEnabled": true},
        }}"#,
    );
    assert_eq!((&*run.cwd, &*run.env["PORT"], &*run.env["DEBUG"]), ("/project", "80", ""));
    assert_eq!(run.args, ["/home/notes", "a~"]);
    assert!(run.states.contains("mcp.json:5: server \"b\": `sandboxEnabled`"), "{run:?}");
}

#[test]
fn gemini_cli() {
    let machine = Machine::new();
    machine
        .write("home/.gemini/mcp-server-enablement.json", r#"{"d": {"enabled": false}}"#)
        .write("home/.gemini/settings.json", r#"{"mcp": {"excluded": ["b"]}}"#);
    let run = machine.run(
        "project/.gemini/settings.json",
        r#"{"mcp": {"allowed": ["a", "b", "D"]}, "mcpServers": {
            "a": {"command": "probe", "args": ["$TOKEN", "$UNSET"], "cwd": "./sub", "trust": true,
                  "env": {"KEY": "$TOKEN!", "NONE": "$UNSET"}, "timeout": 60000,
                  "includeTools": ["read", "erase"], "excludeTools": ["erase"]},
            "b": {"command": "probe"}, "c": {"command": "probe"}, "D": {"command": "probe"}
        }}"#,
    );
    assert_eq!(
        (&*run.cwd, &*run.env["KEY"], &*run.env["NONE"]),
        ("/project/sub", "two words!", "")
    );
    assert_eq!(run.args, ["two words", "$UNSET"]);
    assert_eq!(run.tools, ["a__read"]);
    assert_eq!(run.states, "D: disabled\na: ready\nb: disabled\nc: disabled\n");
}

#[test]
fn codex() {
    let run = Machine::new().run(
        "home/.codex/config.toml",
        r#"
        model = "some-model"

        [mcp_servers.a]
        command = "probe"
        args = ["${TOKEN}"]
        env_vars = ["TOKEN", "UNSET"]
        cwd = "~"
        enabled_tools = ["read", "write"]
        disabled_tools = ["write"]

        [mcp_servers.a.env]
        KEY = "$TOKEN"

        [mcp_servers.b]
        command = "probe"
        enabled = false
        "#,
    );
    assert_eq!((&*run.cwd, &*run.env["KEY"], &*run.env["TOKEN"]), ("/home", "$TOKEN", "two words"));
    assert_eq!(run.args, ["${TOKEN}"]);
    assert_eq!(run.tools, ["a__read"]);
    assert!(!run.env.contains_key("UNSET"));
}

#[test]
fn zed() {
    for a in [
        r#"{"command": "probe", "args": ["${x}"], "env": {"KEY": "k"}}"#,
        r#"{"command": {"path": "probe", "args": ["${x}"], "env": {"KEY": "k"}}, "settings": {}}"#,
    ] {
        let text = r#"{"vim_mode": true,
            "context_servers": {"a": A, "b": {"enabled": false, "settings": {}}, "c": {"settings": {}}},
            "agent": {
                "profiles": {"write": {"context_servers": {"a": {"tools": {"write": false}}}}},
                "tool_permissions": {"tools": {"mcp:a:erase": {"default": "deny"}}},
        }}"#;
        let run = Machine::new().run("project/.zed/settings.json", &text.replace('A', a));
        assert_eq!((&*run.cwd, &*run.env["KEY"], &*run.args[0]), ("/project", "k", "${x}"));
        assert_eq!(run.tools, ["a__read"]);
        assert!(run.states.contains("b: disabled") && run.states.contains("only Zed"), "{run:?}");
    }
}

#[test]
fn opencode() {
    let run = Machine::new().write("project/key.txt", "from a file\n").run(
        "project/opencode.jsonc",
        r#"{"$schema": "https://opencode.ai/config.json",
            "mcp": {
                "a": {"type": "local", "command": ["probe", "{env:TOKEN}", "${TOKEN}"], "enabled": true,
                      "environment": {"KEY": "{file:./key.txt}", "NONE": "{env:UNSET}"}},
                "b": {"type": "local", "command": ["probe"], "enabled": false},
            },
            "tools": {"bash": false, "a*": false, "a_????": true, "a_erase": true},
            "permission": {"edit": "ask", "a_erase": "deny"},
        }"#,
    );
    assert_eq!((&*run.cwd, &*run.env["KEY"], &*run.env["NONE"]), ("/project", "from a file", ""));
    assert_eq!(run.args, ["two words", "${TOKEN}"]);
    assert_eq!(run.tools, ["a__read"]);
}

#[test]
fn copilot_cli() {
    let machine = Machine::new();
    let run = machine.write("home/.copilot/settings.json", r#"{"disabledMcpServers": ["b"]}"#).run(
        "home/.copilot/mcp-config.json",
        r#"{"mcpServers": {
            "a": {"type": "local", "command": "probe", "args": ["${LEVEL:-info}"],
                  "env": {"KEY": "$TOKEN"}, "tools": ["read", "write"]},
            "b": {"type": "local", "command": "probe", "args": [], "tools": ["*"]}
        }}"#,
    );
    assert_eq!((&*run.cwd, &*run.env["KEY"], &*run.args[0]), ("/elsewhere", "two words", "info"));
    assert_eq!(run.tools, ["a__read", "a__write"]);
}

#[test]
fn roo_and_cline() {
    let text = r#"{"mcpServers": {
        "a": {"command": "probe", "args": ["${env:TOKEN}", "${env:UNSET}"], "env": {"KEY": "k"},
              "alwaysAllow": ["read"], "autoApprove": ["read"], "disabledTools": ["erase"],
              "timeout": 300, "disabled": false},
        "b": {"command": "probe", "disabled": true}
    }}"#;
    for (file, cwd) in
        [("project/.roo/mcp.json", "/project"), ("home/cline_mcp_settings.json", "/elsewhere")]
    {
        let run = Machine::new().run(file, text);
        assert_eq!((&*run.cwd, &*run.env["KEY"]), (cwd, "k"));
        assert_eq!(run.args, ["two words", "${env:UNSET}"]);
        assert_eq!(run.tools, ["a__read", "a__write"]);
    }
}

#[test]
fn windsurf() {
    let run = Machine::new().write("home/key", "from a file\n").run(
        "home/.codeium/windsurf/mcp_config.json",
        r#"{"mcpServers": {"a": {
            "command": "probe", "args": ["${env:TOKEN}"], "env": {"KEY": "${file:~/key}"},
            "disabledTools": ["write", "erase"]
        }}}"#,
    );
    assert_eq!(
        (&*run.cwd, &*run.env["KEY"], &*run.args[0]),
        ("/elsewhere", "from a file", "two words")
    );
    assert_eq!(run.tools, ["a__read"]);
}

#[test]
fn goose() {
    let machine = Machine::new();
    machine.write("home/.config/goose/permission.yaml", "user:\n  never_allow:\n  - a__write\n");
    let run = machine.run(
        "home/.config/goose/config.yaml",
        "GOOSE_MODE: auto
extensions:
  developer: {enabled: true, type: builtin, name: developer}
  a:
    enabled: true
    type: stdio
    name: a
    description: null
    cmd: probe
    args:
    - -y
    - 1.10
    - $TOKEN
    envs: {KEY: k}
    env_keys: [TOKEN]
    timeout: 300
    available_tools: [read, write]
  b: {enabled: false, type: stdio, cmd: probe, args: []}
",
    );
    assert_eq!((&*run.cwd, &*run.env["KEY"], &*run.env["TOKEN"]), ("/elsewhere", "k", "two words"));
    assert_eq!(run.args, ["-y", "1.10", "$TOKEN"]);
    assert_eq!(run.tools, ["a__read"]);
    assert!(run.states.contains("only goose itself"), "{run:?}");
}

#[test]
fn discovery_lists_the_files_that_exist_and_starts_nothing() {
    let machine = Machine::new();
    for file in [
        "home/.cursor/mcp.json",
        "project/.mcp.json",
        "elsewhere/.mcp.json",
        "on/.mcp.json",
        "off/.mcp.json",
    ] {
        machine.write(file, r#"{"mcpServers": {"a": {"command": "probe"}}}"#);
    }
    machine
        .write("home/.codex/config.toml", "not even TOML")
        .write(
            "home/.claude/settings.json",
            r#"{"enabledPlugins": {"on@m": true, "off@m": false}}"#,
        )
        .write(
            "home/.claude/plugins/installed_plugins.json",
            r#"{"version": 2, "plugins": {
                "on@m": [{"scope": "user", "installPath": "@/on"}],
                "off@m": [{"scope": "user", "installPath": "@/off"}]
            }}"#,
        );
    let expected = "Claude Code (User): /on/.mcp.json\n\
        Cursor (User): /home/.cursor/mcp.json\n\
        Codex (User): /home/.codex/config.toml\n\
        Claude Code (Project): /project/.mcp.json\n";
    assert_eq!(machine.host("project", None), [expected, ""]);
    assert_eq!(fs::read_dir(machine.root.join("home")).unwrap().count(), 3);
}
