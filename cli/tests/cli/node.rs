//! Against server-everything, and under the official TypeScript client.

use serde_json::Value;

use crate::fixture::{Fixture, RUNTIME};
use crate::login::log_in;
use crate::provider::Mock;
use crate::user::{BINARY, Running, User, has};

const EVERYTHING: &str = "-- mcp-server-everything";
const ERAS: [&str; 2] = ["2026-07-28", "2025-11-25"];

/// Has the TypeScript client call a tool at a URL or of a command.
fn typescript(user: &User, era: &str, tool: &str, arguments: &str, server: &[&str]) -> Value {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../e2e/interop/clients/call.mjs");
    Running::start(user.program("node").args([script, era, tool, arguments]).args(server))
        .end()
        .json()
}

#[test]
#[ignore = "needs Node"]
fn it_lists_and_calls_server_everything() {
    let user = User::new();
    has(&user.run(&format!("tools {EVERYTHING}")).ok(), "get-sum(a: number, b: number)");
    has(&user.run(&format!("call get-sum a=1 b=2.5 {EVERYTHING}")).ok(), "is 3.5");
    user.run(&format!("call get-tiny-image --save . {EVERYTHING}")).ok();
    assert!(std::fs::read(user.path("get-tiny-image.png")).unwrap().starts_with(b"\x89PNG"));

    let mut call = user.on_terminal(&format!("call trigger-elicitation-request {EVERYTHING}"));
    call.answer("(string)", &format!("Ada Lovelace\n{}", "\n".repeat(20)));
    has(&call.wait().ok(), "Name: Ada Lovelace");
}

#[test]
#[ignore = "takes 65 s"]
fn a_silent_tool_may_take_over_a_minute_also_through_a_gateway() {
    let tool = "trigger-long-running-operation duration=65 steps=1";
    let user = User::new();
    let output = user.command(&format!("call {tool} -- '{BINARY}' serve {EVERYTHING}")).output();
    has(&String::from_utf8(output.unwrap().stdout).unwrap(), "completed");
}

#[test]
#[ignore = "needs Node"]
fn the_typescript_client_reaches_a_program_over_http_and_that_over_stdio() {
    let user = User::new();
    let mut serve = user.start(&format!("serve --http 0 {EVERYTHING}"));
    let url = serve.stdout.expect("\n");
    for era in ERAS {
        for server in [&[&*url][..], &[BINARY, "serve", &url]] {
            let result = typescript(&user, era, "echo", r#"{"message": "世界"}"#, server);
            assert_eq!(result["content"][0]["text"], "Echo: 世界");
        }
    }
    serve.signal(nix::sys::signal::Signal::SIGTERM);
    serve.wait();
}

#[test]
#[ignore = "needs Node"]
fn the_typescript_client_reaches_a_server_with_a_login_over_stdio() {
    let (user, mock) = (User::new(), RUNTIME.block_on(Mock::start()));
    let url = Fixture::protected_by(&mock).url;
    log_in(&user, &url);
    for era in ERAS {
        mock.expire_access_tokens();
        let result =
            typescript(&user, era, "greet", r#"{"name": "Ada"}"#, &[BINARY, "serve", &url]);
        assert_eq!(result["content"][0]["text"], "Hello, Ada!");
    }
    assert!(mock.logins() == 1 && mock.refreshes() >= ERAS.len());
}
