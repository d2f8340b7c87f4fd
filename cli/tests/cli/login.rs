use mcp_dial::json;
use nix::sys::signal::Signal;
use serde_json::Value;

use crate::fixture::RUNTIME;
use crate::provider::{Mock, browser, visit};
use crate::user::{HANDSHAKE, Stream, User, has, until};

/// Goes through the login page that the program prints, and returns where that leads.
pub fn approve(output: &mut Stream) -> String {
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

#[test]
fn the_files_of_e78ace8_need_no_new_login() {
    const TOKENS: &str = include_str!("../../../tests/oauth/e78ace8/tokens.json");
    const LOGINS: &str = include_str!("../../../tests/oauth/e78ace8/logins.json");
    let (user, mock) = (User::new(), RUNTIME.block_on(Mock::start()));
    let issuer = TOKENS.parse::<Value>().unwrap()["credentials"][0]["key"]["issuer"].take();
    let moved =
        |text: &str| text.replace(issuer.as_str().unwrap().trim_end_matches("/a"), &mock.url(""));
    user.write("../.mcp-dial/tokens.json", moved(TOKENS));
    user.write("../.mcp-dial/logins.json", moved(LOGINS));

    mock.world().accept_token("secret-access-1", "/other", None);
    assert_eq!(user.run(&format!("call {} whoami", mock.url("/other"))).ok(), "secret-access-1\n");
    // This one needs its client from logins.json, which also has a key that was never a setting.
    mock.world().accept_token("secret-refresh-2", "/mcp", None);
    user.run(&format!("call {} whoami", mock.url("/mcp"))).fails(0, "`audience` is not an OAuth");
    assert_eq!(mock.world().token_requests[0]["authorization"], "Basic bWluZTpzZWNyZXQtbWluZQ==");
    assert_eq!(mock.logins(), 0);

    log_in(&user, &format!(r#"{} --oauth '{{"scopes": ["more"]}}'"#, mock.url("/other")));
    let mut expected: Value = moved(LOGINS).parse().unwrap();
    expected["entries"][mock.url("/other")] = json!({"scopes": ["more"]});
    assert_eq!(user.read("../.mcp-dial/logins.json").parse::<Value>().unwrap(), expected);
}

#[test]
fn a_login_after_a_missing_scope_asks_for_that_one_too() {
    let (user, mock) = (User::new(), RUNTIME.block_on(Mock::start()));
    let url = mock.url("/mcp");
    log_in(&user, &url);
    mock.world().required_scope = Some("write".into());
    let call = format!("call {url} whoami");
    user.run(&call).fails(4, "the scope `write`").fails(4, "mcp-dial login");
    log_in(&user, &url);
    assert_eq!(mock.world().logins[1]["scope"], "read write");
    user.run(&call).ok();
}

#[test]
fn neither_an_interrupt_nor_a_timeout_loses_a_rotated_token() {
    let (user, mock) = (User::new(), RUNTIME.block_on(Mock::start()));
    let url = mock.url("/mcp");
    user.write("mcp.json", json!({"mcpServers": {"a": {"url": url}}}).to_string());
    log_in(&user, &url);
    let lines = [
        format!("call {url} whoami"),
        "tools --config mcp.json".into(),
        format!("serve {url}"),
        format!("call {url} whoami --timeout 3"),
    ];
    for (round, line) in (1..).zip(lines) {
        mock.expire_access_tokens();
        let hold = mock.hold.blocking_write();
        let mut running = user.start(&line);
        if line.starts_with("serve") {
            running.send(HANDSHAKE);
        }
        if !line.contains("--timeout") {
            until("it refreshes", || mock.refreshes() == round);
            running.signal(Signal::SIGINT);
        }
        running.stderr.expect("Waiting for new tokens");
        drop(hold);
        assert_ne!(running.end().code, Some(0));
        has(&user.read("../.mcp-dial/tokens.json"), &format!("secret-refresh-{}", round + 1));
    }
}

#[test]
fn settings_are_checked_and_never_repeated() {
    let (user, mock) = (User::new(), RUNTIME.block_on(Mock::start()));
    let url = mock.url("/mcp");
    for (settings, saying) in [
        (r#"{"assumePkce": "secret-a"}"#, "`assumePkce` must be true or false"),
        (r#"{"client_secret": "secret-a"}"#, "no setting named `client_secret`"),
        (r#""secret-a""#, "takes a JSON object"),
    ] {
        let ended = user.run(&format!("login {url} --oauth '{settings}'")).fails(2, saying);
        assert!(!ended.stderr.contains("secret-a"), "{ended:?}");
    }

    let oauth = json!({
        "issuer": mock.url("/b"), "allow_private_addresses": true, "secretMethod": "post",
        "client_metadata_url": "https://host.example/client.json", "clientSecrett": "secret-a",
    });
    user.write("mcp.json", json!({"mcpServers": {"a": {"url": url, "oauth": oauth}}}).to_string());
    for line in ["login a --config mcp.json", "call a__whoami --config mcp.json"] {
        let ended =
            user.run(line).fails(4, "are for the issuer").fails(4, "`clientSecrett` is not");
        assert_eq!(ended.stderr.matches("is not an OAuth setting").count(), 1, "{ended:?}");
        assert!(!ended.stderr.contains("secret-a"), "{ended:?}");
    }
}
