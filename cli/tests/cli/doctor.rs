use std::net::TcpListener;

use mcp_dial::json;
use serde_json::Value;

use crate::fixture::{Fixture, RUNTIME};
use crate::provider::Mock;
use crate::user::{User, has};

/// A stdio server that gives every request this answer.
fn answering(user: &User, name: &str, answer: &str) -> String {
    let script = format!(r#"s/.*"id":\([0-9]*\).*/{{"jsonrpc":"2.0","id":\1,{answer}}}/p"#);
    user.write(name, format!("while read -r line; do echo \"$line\" | sed -n '{script}'; done"));
    format!("-- sh {name}")
}

#[test]
fn it_names_the_step_that_fails() {
    let (user, fixture, protected) =
        (User::new(), Fixture::start(), RUNTIME.block_on(Mock::start()));
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let ancient = r#""result":{"protocolVersion":"1999-01-01","capabilities":{},"serverInfo":{"name":"a","version":"1"}}"#;
    let unlisted = ancient.replace("1999-01-01\"", "2025-11-25\",\"tools\":7");
    for (server, step, code) in [
        ("-- no-such-program".into(), "program", 3),
        ("-- sh -c 'exit 1'".into(), "transport", 3),
        ("--timeout 300ms -- sh -c 'cat > /dev/null'".into(), "transport", 6),
        (format!("http://{closed}/mcp"), "tcp", 3),
        (fixture.url.replace("http:", "https:"), "tls", 3),
        (format!("{}/wrong", fixture.url), "transport", 3),
        (answering(&user, "ancient", ancient), "era", 5),
        (protected.url("/mcp"), "login", 4),
        (answering(&user, "unlisted", &unlisted), "listing", 5),
    ] {
        let ended = user.run(&format!("doctor --json {server}")).fails(code, step);
        let report: Value = ended.stdout.parse().unwrap();
        let (last, before) = report["steps"].as_array().unwrap().split_last().unwrap();
        assert!(last["step"] == step && last["ok"] == false, "{report:#}");
        assert!(before.iter().all(|step| step["ok"] == true), "{report:#}");
    }
}

#[test]
fn a_number_in_a_servers_error_keeps_its_digits() {
    let (user, number) = (User::new(), "100000000000000000001");
    answering(&user, "busy", &format!(r#""error":{{"code":1,"message":"no","data":{number}}}"#));
    user.write("mcp.json", r#"{"mcpServers": {"busy": {"command": "sh", "args": ["busy"]}}}"#);
    for command in ["doctor busy", "servers"] {
        has(&user.run(&format!("{command} --json --config mcp.json")).stdout, number);
    }
}

#[test]
fn it_reports_each_step_and_what_was_tolerated() {
    let (user, fixture) = (User::new(), Fixture::start());
    let report = user.run(&format!("doctor {}", fixture.url)).ok();
    let steps = Vec::from_iter(
        report
            .lines()
            .filter(|line| line.starts_with("ok"))
            .filter_map(|it| it.split_whitespace().nth(1)),
    );
    assert_eq!(steps, ["dns", "tcp", "transport", "era", "login", "listing", "tools"]);
    has(&report, "9 tools, 1 prompt, 2 resources");

    let sse = RUNTIME.block_on(fixture.server.start_sse("127.0.0.1:0")).unwrap();
    has(&user.run(&format!("doctor {sse}")).ok(), "HTTP+SSE");

    let sloppy = r#""result":{"protocolVersion":"2025-11-25","capabilities":{},"serverInfo":{"name":"a","version":"1"},"tools":[{"name":"a","annotations":7}]}"#;
    answering(&user, "sloppy", sloppy);
    let report = user.run("doctor -- sh -c 'echo Welcome; . ./sloppy'").ok();
    has(&report, "warn  tolerated  skipped what is not JSON-RPC");
    has(&report, "annotations");
}

#[test]
fn it_names_each_fault_of_a_tool_and_the_providers_that_need_a_repair() {
    let user = User::new();
    let with = |property| json!({"type": "object", "properties": {"x": property}});
    let tools = [
        ("twice", with(json!({"type": "string"}))),
        ("twice", with(json!({"type": "string"}))),
        ("two words", with(json!({"type": "string"}))),
        ("typo", with(json!({"type": "strng"}))),
        ("dangling", with(json!({"$ref": "#/definitions/gone"}))),
        ("list", json!({"type": "array"})),
        ("text", json!("object")),
        ("with.dot", with(json!({"type": "string"}))),
    ];
    let result = json!({
        "protocolVersion": "2025-11-25",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "a", "version": "1"},
        "tools": tools.map(|(name, schema)| json!({"name": name, "description": "A tool.", "inputSchema": schema})),
    });
    let server = answering(&user, "faulty", &format!(r#""result":{result}"#).replace('/', "\\/"));
    let report = user.run(&format!("doctor {server}")).fails(5, "`tools`").stdout;
    let errors = Vec::from_iter(report.lines().filter(|line| line.starts_with("error")));
    let expected = [
        r#""twice": another tool has this name"#,
        r#""two words": a name needs"#,
        r#""typo": inputSchema is invalid: /properties/x/type"#,
        "/definitions/gone",
        r#""list": inputSchema must be an object"#,
        r#""text": inputSchema must be an object"#,
    ];
    assert_eq!(errors.len(), expected.len(), "{report}");
    errors.iter().zip(expected).for_each(|(error, expected)| has(error, expected));
    has(&report, r#""with.dot" for openai-chat, openai-responses, anthropic"#);
    let report: Value = user.run(&format!("doctor --json {server}")).stdout.parse().unwrap();
    assert_eq!(report["errors"][0]["tool"], "twice");
}

#[test]
fn servers_fails_if_none_is_ready_and_names_no_rust_method() {
    let user = User::new();
    let silent =
        json!({"command": "sh", "args": ["-c", "cat >/dev/null"], "startup_timeout_sec": 0.2});
    user.write("mcp.json", json!({"mcpServers": {"silent": silent}}).to_string());
    user.run("servers --config mcp.json").fails(6, "no server is ready");
    let ended = user.run("tools --config mcp.json").fails(6, "(--timeout)");
    assert!(!ended.stderr.contains("_timeout"), "{ended:?}");
}
