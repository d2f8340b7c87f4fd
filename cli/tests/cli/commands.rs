use std::fs;

use mcp_dial::record::Replay;
use mcp_dial::{Client, json};
use serde_json::Value;

use crate::fixture::{Fixture, HOSTILE, RUNTIME};
use crate::user::{Running, User, has};

#[test]
fn tools_are_listed_searched_and_converted() {
    let (user, Fixture { url, .. }) = (User::new(), Fixture::start());
    let tools = |words: &str| user.run(&format!("tools {url} {words}"));
    has(&tools("").ok(), "greet(name: string, loud?: boolean)\n    Says hello.\n");
    has(&tools("greet").ok(), "At length.\n\nArguments:\n  name: string\n      Whom to greet.\n");
    let mirror = tools("mirror").ok();
    for line in ["count?: integer = 3", r#"colour?: "red" | "green" | 7"#, "maybe?: integer | null"]
    {
        has(&mirror, line);
    }
    assert_eq!(tools("--json").json()["tools"].as_array().unwrap().len(), 9);
    assert_eq!(tools("--json --limit 2").json()["tools"].as_array().unwrap().len(), 2);
    assert_eq!(tools("--search 'draw cats' --limit 1").ok(), "picture()\n    Draws a cat.\n");
    assert_eq!(tools("--search zebra --json").json(), json!({"tools": []}));
    for (format, name, schema) in [
        ("openai", "/0/function/name", "/0/function/parameters"),
        ("openai-responses", "/0/name", "/0/parameters"),
        ("anthropic", "/0/name", "/0/input_schema"),
        ("gemini", "/0/name", "/0/parametersJsonSchema"),
        ("bedrock", "/0/toolSpec/name", "/0/toolSpec/inputSchema/json"),
    ] {
        let definitions = tools(&format!("--search hello --format {format}")).json();
        assert_eq!(definitions.pointer(name).unwrap(), "greet");
        assert_eq!(definitions.pointer(schema).unwrap()["required"], json!(["name"]));
    }
}

#[test]
fn the_rest_of_the_protocol_in_both_eras() {
    let (user, Fixture { url, .. }) = (User::new(), Fixture::start());
    for version in ["2026-07-28", "2025-06-18"] {
        let run = |command: &str, words: &str| {
            let url = url.trim_start_matches("http://");
            user.run(&format!("{command} {url} {words} --protocol {version}"))
        };
        has(&run("info", "").ok(), &format!("fixture 1.0\nProtocol: {version}\n"));
        has(&run("resources", "").ok(), "notes://todo (text/plain)\n    What to do.\n");
        assert_eq!(run("read", "notes://todo").ok(), "milk\r\neggs");
        assert_eq!(run("prompts", "").ok(), "review(file: string)\n    Reviews a file.\n");
        assert_eq!(run("prompt", "review file=1").ok(), "user: Review 1.\n");
        run("prompt", "reveiw").fails(2, "did you mean `review`?");
        let result = run("request", r#"tools/call name=greet 'arguments:={"name": "Ada"}'"#).json();
        assert_eq!(result["content"][0]["text"], "Hello, Ada!");
        assert_eq!(run("request", "ping").json(), json!({}));
    }
    assert_eq!(user.run(&format!("read notes://todo {url}")).ok(), "milk\r\neggs");
    // A URI after a mistyped name is not a server to connect to.
    user.run(&format!("read ntoes {url}")).fails(2, "no server named `ntoes`");
}

#[test]
fn watch_prints_changes_as_they_come() {
    let (user, Fixture { url, server, .. }) = (User::new(), Fixture::start());
    let mut watch = user.start(&format!("watch {url} notes://todo"));
    watch.stderr.expect("Watching");
    server.resource_updated("notes://todo");
    watch.stdout.expect("notes://todo changed\n");
    server.remove_tool("fail");
    watch.stdout.expect("tools changed\n");
}

#[test]
fn exit_codes_and_json_errors() {
    let (user, fixture) = (User::new(), Fixture::start());
    let url = &fixture.url;
    for (line, code, kind, saying) in [
        (format!("call {url} fail"), 1, "tool", "out of paper"),
        (format!("tools {url} --bogus"), 2, "usage", "--bogus"),
        ("tools nowhere".into(), 2, "usage", "no server named"),
        (format!("tools {url}/wrong"), 3, "connection", "404"),
        ("tools -- sh -c 'echo broken >&2; exit 9'".into(), 3, "connection", "broken"),
        (format!("read {url} notes://none"), 5, "protocol", "notes://none"),
        (format!("call {url} hang --timeout 500ms"), 6, "timeout", "500ms"),
        (format!("call {url} picture --save /dev/null/x"), 7, "io", "cannot save"),
    ] {
        assert_eq!(user.run(&line).fails(code, saying).stdout, "");
        let ended = user.run(&format!("--json {line}")).fails(code, saying);
        let error: Value = serde_json::from_str(&ended.stderr).unwrap();
        assert_eq!(error["error"]["kind"], kind);
        assert_eq!(ended.stdout.contains(r#""isError":true"#), kind == "tool");
    }
    fixture.expect_hanging(0);
}

#[test]
fn binary_content_is_saved_on_request_and_replaces_nothing() {
    let (user, Fixture { url, .. }) = (User::new(), Fixture::start());
    let shown = user.run(&format!("call {url} picture")).ok();
    assert_eq!(shown, "A cat.\n[image/png, 3 bytes; --save FOLDER keeps it]\n");
    let save = format!("call {url} picture --save out");
    assert_eq!(user.run(&save).ok(), "A cat.\nout/picture.png\n");
    assert_eq!(user.run(&(save + " --json")).json()["savedFiles"], json!(["out/picture-2.png"]));
    assert_eq!(fs::read(user.path("out/picture.png")).unwrap(), [0, 1, 255]);

    let read = format!(r"read {url} 'notes://files/..\.key.bin'");
    assert_eq!(user.run(&read).fails(0, "3 bytes").stdout, "");
    assert_eq!(user.run(&(read + " --save out")).ok(), "out/key.bin\n");
    assert_eq!(fs::read(user.path("out/key.bin")).unwrap(), [0, 27, 255]);
}

#[test]
fn no_escape_sequence_goes_into_a_pipe() {
    let (user, Fixture { url, .. }) = (User::new(), Fixture::start());
    for line in ["tools", "tools --json", "call hostile", "call hostile --json --verbose"] {
        let ended = user.run(&format!("{line} {url}"));
        let all = ended.stdout + &ended.stderr;
        assert!(all.contains("title") && !all.contains(['\u{1b}', '\u{9b}']), "{all:?}");
    }
    let result = user.run(&format!("call {url} hostile --json")).json();
    assert_eq!(result["content"][0]["text"], HOSTILE);
}

#[test]
fn headers_are_sent_and_kept_out_of_the_wire_log_and_the_recording() {
    let (user, Fixture { url, .. }) = (User::new(), Fixture::start());
    let line = format!("call {url} header -H 'X-Key:${{KEY}}' --verbose --record session.jsonl");
    let ended = Running::start(user.command(&line).env("KEY", "open-sesame")).end();
    has(&ended.stderr, r#""method":"tools/call""#);
    assert!(!(user.read("session.jsonl") + &ended.stderr).contains("open-sesame"));
    assert_eq!(ended.ok(), "open-sesame\n");
    user.run(&line).fails(2, "KEY is not set");
    let ended = user.run(&format!("tools {url} -H 'Bearer open-sesame'")).fails(2, "NAME: VALUE");
    assert!(!ended.stderr.contains("open-sesame"));

    user.run(&format!("tools {url} --record session.jsonl")).ok();
    let replayed = RUNTIME.block_on(async {
        Client::connect(Replay::open(user.path("session.jsonl"))?).await?.list_tools().await
    });
    assert_eq!(replayed.unwrap().len(), 9);
}

#[test]
fn a_childs_keys_stay_out_of_the_wire_log_and_the_recording_and_its_settings_do_not() {
    let user = User::new();
    let script = r#"said="$GIVEN_KEY $OWN_TOKEN $NODE_ENV"; echo "$said" >&2
        echo "{\"jsonrpc\":\"2.0\",\"method\":\"said\",\"params\":{\"text\":\"$said\"}}"; read line"#;
    user.write("server.sh", script);
    let options = "--env GIVEN_KEY=open-sesame --env NODE_ENV=production --verbose --record log";
    let mut command = user.command(&format!("tools {options} -- sh server.sh"));
    let stderr = Running::start(command.env("OWN_TOKEN", "swordfish")).end().stderr;
    has(&stderr, "[stderr] [redacted] [redacted] production");
    has(&user.read("log"), "[redacted] [redacted] production");
    assert!(!stderr.contains("sesame") && !stderr.contains("swordfish"), "{stderr}");
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let (user, Fixture { url, .. }) = (User::new(), Fixture::start());
    for line in [&format!("tools {url}"), "completions bash", "--help"] {
        let (_, writer) = std::io::pipe().unwrap();
        let ended = Running::start(user.command(line).stdout(writer)).end();
        assert_eq!((ended.code, &*ended.stderr), (Some(0), ""));
    }
}

#[test]
fn help_version_and_completions() {
    let user = User::new();
    assert_eq!(user.run("--version").ok(), format!("mcp-dial {}\n", env!("CARGO_PKG_VERSION")));
    has(&user.run("call --help").ok(), "key:=json");
    for shell in ["bash", "zsh", "fish"] {
        has(&user.run(&format!("completions {shell}")).ok(), "session-per-caller");
    }
    user.run("tools npx -y server").fails(2, "goes last, after --");
    user.run("tols").fails(2, "'tools'");
}

#[test]
fn a_url_can_name_a_unix_socket() {
    let (user, fixture) = (User::new(), Fixture::start());
    let socket = user.path("mcp.sock");
    let listener = RUNTIME.block_on(async { tokio::net::UnixListener::bind(&socket) }).unwrap();
    let routes = axum::Router::new().route_service("/mcp", fixture.server.http_service());
    RUNTIME.spawn(axum::serve(listener, routes).into_future());
    let url = format!("unix://{}#/mcp", socket.display());
    assert_eq!(user.run(&format!("call {url} greet name=Ada")).ok(), "Hello, Ada!\n");
    has(&user.run(&format!("doctor {url}")).ok(), "9 tools");
}
