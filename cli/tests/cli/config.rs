use mcp_dial::json;
use serde_json::Value;

use crate::fixture::Fixture;
use crate::user::{Running, User, has};

/// An entry that leaves the file `started` behind.
fn program(fixture: &Fixture) -> Value {
    json!({"command": "sh", "args": ["-c", format!("touch started; exec {}", fixture.program())]})
}

fn config(servers: Value) -> String {
    json!({"mcpServers": servers}).to_string()
}

#[test]
fn a_file_in_the_folder_starts_nothing_until_it_is_trusted() {
    let (user, fixture) = (User::new(), Fixture::start());
    let servers = json!({"local": program(&fixture), "remote": {"url": fixture.url}});
    user.write(".mcp.json", config(servers.clone()));
    for line in
        ["tools local", "tools", "call local__greet", "doctor local", "serve local", "info remote"]
    {
        user.run(line).fails(2, "trust");
    }
    assert_eq!(user.run("servers --json").json()["servers"][0]["state"], "untrusted");
    assert!(!user.path("started").exists());

    user.run("trust").ok();
    assert_eq!(user.run("call local greet name=Ada").ok(), "Hello, Ada!\n");
    assert!(user.path("started").exists());
    user.write(".mcp.json", config(servers) + " ");
    user.run("tools local").fails(2, "has changed");
    user.run("info local --config .mcp.json").ok();
    user.run("trust .mcp.json").ok();
    user.run("info remote").ok();
    user.run("trust --revoke").ok();
    user.run("info remote").fails(2, "trust");
}

#[test]
fn a_terminal_is_asked_for_trust() {
    let (user, fixture) = (User::new(), Fixture::start());
    user.write(".cursor/mcp.json", config(json!({"local": program(&fixture)})));
    for (answer, code) in [("\n", 2), ("y\n", 0)] {
        let mut info = user.on_terminal("info local");
        info.stdout.expect("local: sh -c \"touch started");
        info.answer("[y/N]", answer);
        assert_eq!(info.wait().code, Some(code));
        assert_eq!(user.path("started").exists(), code == 0);
    }
    user.run("info local").ok();
}

#[test]
fn an_untrusted_file_cannot_take_over_a_name() {
    let (user, fixture) = (User::new(), Fixture::start());
    user.write("../.cursor/mcp.json", config(json!({"notes": {"url": fixture.url}})));
    user.write(".mcp.json", config(json!({"notes": program(&fixture)})));
    user.run("info notes").ok();
    assert!(!user.path("started").exists());
    user.run("trust").ok();
    user.run("info notes").ok();
    assert!(user.path("started").exists());
    assert_eq!(user.run("servers --json").json()["servers"][1]["state"], "shadowed");
}

#[test]
fn version_1_of_the_trust_store_opens_and_a_newer_one_is_left_alone() {
    let user = User::new();
    let file = user.write(".mcp.json", r#"{"mcpServers": {"off": {"disabled": true}}}"#);
    let files = json!({file.canonicalize().unwrap().to_str().unwrap(): "d0aaa1163c87ed577b348b5bb13292348a0b946e68bef29c1f837319ee7f30dc"});
    let stored = json!({"version": 1, "entries": files, "later": true});
    user.write("../.mcp-dial/trusted.json", stored.to_string());
    assert_eq!(user.run("servers --json").json()["servers"][0]["state"], "disabled");
    user.run("trust").ok();
    assert_eq!(user.read("../.mcp-dial/trusted.json").parse::<Value>().unwrap(), stored);

    for (text, saying) in [(r#"{"version": 2}"#, "a newer mcp-dial"), ("{", "trusted.json")] {
        user.write("../.mcp-dial/trusted.json", text);
        user.run("trust").fails(7, saying);
        assert_eq!(user.read("../.mcp-dial/trusted.json"), text);
    }
}

#[test]
fn servers_gives_each_state_and_its_reason() {
    let (user, fixture) = (User::new(), Fixture::start());
    let servers = json!({
        "a": {"url": fixture.url, "includeTools": ["greet"]},
        "b": {"command": "sh", "args": ["-c", "echo no key >&2"]},
        "c": {"url": "${UNSET}"},
        "d": {"disabled": true},
    });
    user.write("../.cursor/mcp.json", config(servers));
    user.write("../.gemini/settings.json", "{");
    let ended = user.run("servers").fails(0, "settings.json");
    for part in ["a  ready        1 tool ", ".cursor/mcp.json", "no key", "UNSET", "d  disabled"] {
        has(&ended.stdout, part);
    }
    user.run("call a fail").fails(2, "does not allow");
    user.run("tools c").fails(2, "UNSET");
}

#[test]
fn every_name_in_the_list_of_all_tools_can_be_called() {
    let (user, fixture) = (User::new(), Fixture::start());
    let entry = json!({"url": fixture.url, "includeTools": ["greet"]});
    user.write("all.json", config(json!({"one": entry, "my notes": entry, "bad": {}})));
    let ended = user.run("tools --config all.json").fails(0, "left out `bad`");
    let names = Vec::from_iter(ended.stdout.lines().filter_map(|it| Some(it.split_once('(')?.0)));
    assert_eq!(names, ["my_notes_0dd440f6__greet", "one__greet"]);
    for name in names {
        assert_eq!(user.run(&format!("call -c all.json {name} name=Ada")).ok(), "Hello, Ada!\n");
    }
    user.run("call -c all.json one__gret").fails(2, "did you mean `one__greet`?");
    user.run("call -c all.json one.greet").fails(2, "did you mean `one greet`?");
    user.run("tools -c all.json -H 'Authorization: x'").fails(2, "for one server");
}

/// An entry that writes its environment to the file `environment`.
fn telling(fixture: &Fixture, env: Value) -> Value {
    let script = format!("env >environment; exec {}", fixture.program());
    json!({"command": "sh", "args": ["-c", script], "env": env})
}

#[test]
fn the_trust_that_0_1_stored_still_holds() {
    let user = User::new();
    let file = user.write(".mcp.json", r#"{"mcpServers": {"off": {"disabled": true}}}"#);
    let project = file.parent().unwrap().canonicalize().unwrap();
    let stored = include_str!("trusted-0.1.0.json");
    user.write(
        "../.mcp-dial/trusted.json",
        stored.replace("/tmp/project", project.to_str().unwrap()),
    );
    let state = || user.run("servers --json").json()["servers"][0]["state"].clone();
    assert_eq!(state(), "disabled");
    user.write(".mcp.json", r#"{"mcpServers": {"off": {"disabled": true}}} "#);
    assert_eq!(state(), "untrusted");
}

#[test]
fn trust_covers_parents_and_env_files() {
    let (user, fixture) = (User::new(), Fixture::start());
    let mut entry = telling(&fixture, json!({}));
    entry["envFile"] = json!("keys");
    user.write("../.mcp.json", config(json!({"local": entry})));
    user.write("keys", "KEY=one");
    user.run("info local").fails(2, ".mcp.json");
    user.run("trust ../.mcp.json").ok();
    user.run("info local").fails(2, "keys");
    user.run("trust").ok();
    user.run("info local").ok();
    has(&user.read("environment"), "KEY=one");
    user.write("keys", "KEY=two");
    user.run("info local").fails(2, "keys");
}

#[test]
fn a_child_gets_its_hosts_environment_and_never_ours() {
    let fixture = Fixture::start();
    let text = config(json!({"local": telling(&fixture, json!({"NULLED": null}))}));
    let given = ["PLAIN", "A_TOKEN", "WITH_LOGIN", "NULLED", "MCP_DIAL_OTHER"];
    for (file, passed) in [
        (".vscode/mcp.json", "PLAIN A_TOKEN WITH_LOGIN"),
        (".mcp.json", "PLAIN A_TOKEN WITH_LOGIN CLAUDECODE"),
        (".gemini/settings.json", "PLAIN GEMINI_CLI FROM_FILE"),
        (".cursor/mcp.json", ""),
        ("copy/User/mcp.json", ""),
    ] {
        let user = User::new();
        user.write(file, &text);
        user.write(".gemini/.env", "FROM_FILE=1\nFILE_SECRET=1");
        for line in ["info local", "tools"] {
            let mut command = user.command(&format!("{line} --config {file}"));
            command.envs(given.map(|name| (name, "1"))).env("WITH_LOGIN", "https://me:pw@host");
            Running::start(&mut command).end().ok();
            let environment = format!("\n{}", user.read("environment"));
            let names =
                given.iter().chain(&["CLAUDECODE", "GEMINI_CLI", "FROM_FILE", "FILE_SECRET"]);
            let found = names.copied().filter(|name| environment.contains(&format!("\n{name}=")));
            assert_eq!(Vec::from_iter(found).join(" "), passed, "{file}");
        }
    }
}

#[test]
fn an_input_comes_from_a_flag_or_the_terminal() {
    let (user, fixture) = (User::new(), Fixture::start());
    let entry = telling(&fixture, json!({"BOTH": "${input:key} ${input:region}"}));
    let inputs = json!([
        {"id": "key", "description": "Your key", "password": true},
        {"id": "region", "default": "eu", "options": ["eu", "us"]},
    ]);
    user.write(
        ".vscode/mcp.json",
        json!({"inputs": inputs, "servers": {"local": entry}}).to_string(),
    );
    user.run("trust").ok();
    user.run("info local").fails(2, "--input key=VALUE");
    user.run("info local --input 'key=${TERM}'").ok();
    has(&user.read("environment"), "BOTH=xterm eu");
    for (line, typed, region) in [("info local", "\n", "eu"), ("tools", "us\n", "us")] {
        let mut running = user.on_terminal(line);
        running.answer("Your key", "s3cret\n");
        assert!(!running.stdout.expect("[eu]").contains("s3cret"));
        running.send("mars\n");
        running.answer("[eu]", typed);
        assert_eq!(running.wait().code, Some(0));
        has(&user.read("environment"), &format!("BOTH=s3cret {region}"));
    }
}
