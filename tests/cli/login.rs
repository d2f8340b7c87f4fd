use mcp_dial::json;
use serde_json::Value;

use crate::fixture::RUNTIME;
use crate::provider::{Mock, browser, visit};
use crate::user::{Stream, User, has, until};

/// Goes through the login page that the program prints, and returns where that leads.
fn approve(output: &mut Stream) -> String {
    output.expect(" at:");
    output.expect("    ");
    RUNTIME.block_on(visit(&output.expect("\n").trim().parse().unwrap()))
}

pub fn approve_in_browser(output: &mut Stream) {
    let callback = approve(output);
    RUNTIME.block_on(async { browser().get(callback).send().await }).unwrap();
}

pub fn log_in(user: &User, server: &str) {
    let mut login = user.start(&format!("login {server}"));
    approve_in_browser(&mut login.stderr);
    login.end().fails(0, "Logged in");
}

#[test]
fn other_commands_use_the_tokens_of_a_login_until_the_logout() {
    let (user, mock) = (User::new(), RUNTIME.block_on(Mock::start()));
    let url = mock.url("/mcp");
    mock.world().issuer_patch = json!({"revocation_endpoint": mock.url("/revoke")});
    let call = format!("call {url} whoami");
    user.run(&call).fails(4, &format!("mcp-dial login {url}"));
    assert!(mock.world().registrations.is_empty() && user.read("../opened").is_empty());

    log_in(&user, &url);
    let token = user.run(&call).ok();
    assert!(mock.world().access_tokens.contains_key(token.trim()));
    has(&user.run(&format!("doctor {url}")).ok(), "the stored token is accepted");
    mock.expire_access_tokens();
    assert_ne!(user.run(&call).ok(), token);
    assert_eq!(mock.logins(), 1);

    let out = user.run(&format!("logout {url} --json")).json();
    assert_eq!(out, json!({"wasLoggedIn": true, "revoked": true}));
    user.run(&call).fails(4, "wants a login");
}

#[test]
fn a_terminal_gets_a_login_when_one_is_needed() {
    let (user, mock) = (User::new(), RUNTIME.block_on(Mock::start()));
    let mut tools = user.on_terminal(&format!("tools {}", mock.url("/mcp")));
    if cfg!(target_os = "linux") {
        until("the browser opens", || user.read("../opened").contains("/authorize"));
    }
    approve_in_browser(&mut tools.stdout);
    has(&tools.wait().ok(), "whoami");
}

#[test]
fn a_login_with_no_browser_and_a_registered_client() {
    let (user, mock) = (User::new(), RUNTIME.block_on(Mock::start()));
    let url = mock.url("/mcp");
    let mut login =
        user.start(&format!(r#"login {url} --no-browser --oauth '{{"clientId": "mine"}}'"#));
    let callback = approve(&mut login.stderr);
    login.send(&(callback + "\n"));
    login.end().ok();
    assert_eq!(mock.world().logins[0]["client_id"], "mine");
    has(&user.run(&format!("tools {url}")).ok(), "whoami");
    let stored = json!({"version": 1, "entries": {&url: {"clientId": "mine"}}});
    assert_eq!(user.read("../.mcp-dial/logins.json").parse::<Value>().unwrap(), stored);
    assert_eq!(user.run(&format!("logout {url} --json")).json()["wasLoggedIn"], true);
    assert!(!user.read("../.mcp-dial/logins.json").contains("mine"));
}
