//! What a team needs of a gateway: a quick start, named callers, rules, a log and health checks.

use std::time::{Duration, Instant};

use mcp_dial::json;
use mcp_dial::server::{JsonSchema, text_result};
use nix::sys::signal::Signal;
use serde_json::Value;

use crate::fixture::{Fixture, RUNTIME};
use crate::provider::browser;
use crate::user::{HANDSHAKE, Running, User, has, until};

fn write_config(user: &User, servers: Value) {
    user.write("mcp.json", json!({"mcpServers": servers}).to_string());
}

/// A server that starts once the file `go` exists.
fn held_back(fixture: &Fixture) -> Value {
    let script = format!("until [ -e go ]; do sleep 0.05; done; exec {}", fixture.program());
    json!({"command": "sh", "args": ["-c", script], "startup_timeout_sec": 600})
}

fn status(url: &str, path: &str) -> u16 {
    let response =
        RUNTIME.block_on(async { browser().get(url.replace("/mcp", path)).send().await });
    response.unwrap().status().as_u16()
}

fn send(serve: &mut Running, method: &str, params: Value) {
    let request = json!({"jsonrpc": "2.0", "id": method, "method": method, "params": params});
    serve.send(&format!("{request}\n"));
}

#[test]
fn only_the_first_listing_waits_for_a_server_that_is_starting() {
    let (user, fixture) = (User::new(), Fixture::start());
    write_config(&user, json!({"quick": {"url": fixture.url}, "slow": held_back(&fixture)}));
    let mut serve = user.start("serve --config mcp.json --startup-wait 10m");
    serve.send(HANDSHAKE);
    serve.stdout.expect("serverInfo");
    send(&mut serve, "tools/list", json!({}));
    send(&mut serve, "tools/call", json!({"name": "quick__greet", "arguments": {"name": "Ada"}}));
    assert!(!serve.stdout.expect("Hello, Ada!").contains("inputSchema"));
    user.write("go", "");
    serve.stdout.expect("slow__greet");
    serve.end().ok();
}

#[test]
fn the_port_opens_at_once_and_readiness_follows_the_servers() {
    let (user, fixture) = (User::new(), Fixture::start());
    write_config(&user, json!({"dead": {"command": "false"}, "slow": held_back(&fixture)}));
    let (start, mut serve) =
        (Instant::now(), user.start("serve --http 0 --config mcp.json --startup-wait 200ms"));
    let url = serve.stdout.expect("\n");
    assert_eq!(user.run(&format!("tools {url}")).ok(), "");
    assert!(start.elapsed() < Duration::from_secs(25));
    assert_eq!((status(&url, "/health"), status(&url, "/ready")), (200, 503));
    user.write("go", "");
    until("it is ready", || status(&url, "/ready") == 200);
    serve.signal(Signal::SIGTERM);
    serve.wait();
}

#[test]
fn named_callers_get_the_chosen_tools_and_each_call_is_logged() {
    let (user, Fixture { url, .. }) = (User::new(), Fixture::start());
    write_config(&user, json!({"a": {"url": url}, "b": {"url": url}, "c": {"url": url}}));
    user.write("tokens", "# The team\r\nada = key-ada==\r\n");
    let rules = "--server a --server b --allow greet --allow 'a__*' --deny 'a__h*' --deny 'a__p*'";
    let line = format!("serve --http 0 --json --config mcp.json --tokens tokens {rules}");
    let mut serve =
        Running::start(user.command(&line).env("MCP_DIAL_TOKENS", "bo=key-bo,cy=key-cy"));
    let url = serve.stdout.expect("\n").parse::<Value>().unwrap()["url"].to_string();
    let run = |token: &str, line: &str| {
        user.run(&format!("{line} {url} -H 'Authorization: Bearer {token}'"))
    };

    let listed = run("key-cy", "tools --json").json();
    let mut names = Vec::from_iter(
        listed["tools"].as_array().unwrap().iter().map(|tool| tool["name"].as_str().unwrap()),
    );
    names.sort();
    assert_eq!(names, ["a__book", "a__fail", "a__greet", "a__mirror", "b__greet"]);
    run("key-ada==", "call b__greet name=private").ok();
    run("key-bo", "call a__fail").fails(1, "out of paper");
    run("key-bo", "request tools/call name=a__picture").fails(5, "no tool");
    run("key-wrong", "tools").fails(4, "401");
    serve.signal(Signal::SIGTERM);

    let log = serve.wait().stderr;
    assert!(!log.contains("private") && !log.contains("key-"), "{log}");
    let lines = Vec::from_iter(log.lines().map(|line| line.parse::<Value>().unwrap()));
    let calls = lines.iter().filter(|line| line["event"] == "call" && line["ms"].is_u64());
    assert_eq!(
        Value::from_iter(calls.map(|line| json!([
            line["caller"],
            line["server"],
            line["tool"],
            line["outcome"]
        ]))),
        json!([
            ["ada", "b", "b__greet", "ok"],
            ["bo", "a", "a__fail", "tool_error"],
            ["bo", null, "a__picture", "refused"],
        ])
    );
    assert!(lines.iter().any(|line| line["event"] == "refused" && line["status"] == 401), "{log}");
}

#[test]
fn a_caller_cannot_forge_a_line_of_the_log_or_read_the_tokens() {
    let (user, fixture) = (User::new(), Fixture::start());
    user.write(
        "child.sh",
        format!("echo \"[$MCP_DIAL_TOKENS]\" >seen; exec {}", fixture.program()),
    );
    let mut command = user.command("serve --deny 'pic*' -- sh child.sh");
    let mut serve = Running::start(command.env("MCP_DIAL_TOKENS", "ada=key"));
    serve.send(HANDSHAKE);
    send(&mut serve, "tools/call", json!({"name": "picture\nx outcome=ok"}));
    serve.stderr.expect(
        r#" call method=tools/call tool="picture x outcome=ok" outcome=refused code=-32602 ms="#,
    );
    serve.end().ok();
    assert_eq!(user.read("seen"), "[]\n");
}

#[test]
fn a_mistake_in_the_tokens_or_the_rules_stops_the_start() {
    let user = User::new();
    write_config(&user, json!({"github": {"command": "false"}}));
    let serve = |flags: &str| user.run(&format!("serve --http 0 --config mcp.json {flags}"));
    for (tokens, saying) in [
        ("# nobody\n", "has no token"),
        ("sesame\n", "entry 1 of tokens is not NAME=TOKEN"),
        ("a=b\nsesame==\n", "entry 2 of tokens is not NAME=TOKEN"),
        ("a=sesame\nb=sesame\n", "repeats an earlier token"),
    ] {
        user.write("tokens", tokens);
        assert!(!serve("--tokens tokens").fails(2, saying).stderr.contains("sesame"));
    }
    serve("--tokens missing").fails(7, "cannot read missing");
    serve("--server gitub").fails(2, "did you mean `github`?");
    serve("--deny 'gitub__delete_*'").fails(2, "did you mean `github`?");
}

#[test]
fn an_empty_config_file_removes_no_server() {
    let (user, fixture) = (User::new(), Fixture::start());
    write_config(&user, json!({"a": {"url": fixture.url}}));
    let mut serve = user.start("serve --http 0 --config mcp.json");
    let url = serve.stdout.expect("\n");
    user.write("mcp.json", "");
    serve.stderr.expect("the servers stay as they were");
    user.run(&format!("call {url} a__greet name=Ada")).ok();
    write_config(&user, json!({}));
    serve.stderr.expect("a: removed");
}

#[test]
fn after_sigterm_a_call_gets_the_shutdown_timeout() {
    let (user, fixture) = (User::new(), Fixture::start());
    let slow = fixture.server.add_tool_fn(
        "slow",
        "Outlasts the default.",
        JsonSchema::new(),
        |call| async move {
            call.progress_with_message(1.0, None, "begun").await;
            tokio::time::sleep(Duration::from_secs(6)).await;
            Ok(text_result("done"))
        },
    );
    slow.unwrap();
    let mut serve = user.start(&format!("serve --http 0 --shutdown-timeout 1m {}", fixture.url));
    let mut call = user.start(&format!("call {} slow", serve.stdout.expect("\n")));
    call.stderr.expect("begun");
    serve.signal(Signal::SIGTERM);
    assert_eq!(call.wait().ok(), "done\n");
    has(&serve.wait().stderr, "tool=slow outcome=ok");
}

#[test]
fn a_recording_is_served_in_place_of_its_server() {
    let (user, Fixture { url, server, .. }) = (User::new(), Fixture::start());
    for era in ["2026-07-28", "2025-11-25"] {
        user.run(&format!("call {url} greet name=Ada --protocol {era} --record {era}")).ok();
    }
    let mut recording = user.start(&format!("serve --http 0 {url} --record served"));
    user.run(&format!("call {} greet name=Ada", recording.stdout.expect("\n"))).ok();
    recording.signal(Signal::SIGTERM);
    recording.wait();
    RUNTIME.block_on(server.shutdown());
    for file in ["2026-07-28", "2025-11-25", "served"] {
        let mut serve = user.start(&format!("serve --http 0 --replay {file}"));
        let url = serve.stdout.expect("\n");
        for era in ["2026-07-28", "2026-07-28", "2025-11-25"] {
            let call = format!("call {url} greet name=Ada --protocol {era}");
            assert_eq!(user.run(&call).ok(), "Hello, Ada!\n");
        }
        user.run(&format!("call {url} greet name=Bo")).fails(5, "the nearest is");
    }
    user.run("serve --http 0 --replay missing").fails(7, "cannot read the recording");
}
