use std::time::Duration;

use mcp_dial::json;
use mcp_dial::server::{JsonSchema, text_result};
use nix::sys::signal::Signal;
use serde_json::Value;

use crate::fixture::{Fixture, RUNTIME};
use crate::login::{approve, approve_in_browser, log_in};
use crate::provider::{Mock, browser};
use crate::user::{HANDSHAKE, Running, User, has, until};

/// `serve` on stdio, after the handshake of a host.
fn serve_on_stdio(user: &User, arguments: &str) -> Running {
    let mut serve = user.start(&format!("serve {arguments}"));
    serve.send(HANDSHAKE);
    serve.stdout.expect("\n");
    serve.send("{\"jsonrpc\": \"2.0\", \"method\": \"notifications/initialized\"}\n");
    serve
}

fn send(serve: &mut Running, id: u32, method: &str, params: Value) {
    let request = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
    serve.send(&format!("{request}\n"));
}

/// A hub lists the tools when it connects, and once more when it has subscribed to their changes.
fn expect_idle(mock: &Mock) {
    until("the tools are listed twice", || mock.requests_to("tools/list") >= 2);
}

fn kill_tokens(mock: &Mock) {
    mock.expire_access_tokens();
    mock.world().refresh_tokens.clear();
}

#[test]
fn on_stdio_it_logs_in_again_for_a_scope_and_for_dead_tokens() {
    let (user, mock) = (User::new(), RUNTIME.block_on(Mock::start()));
    let url = Fixture::protected_by(&mock).url;
    log_in(&user, &url);
    let mut serve = serve_on_stdio(&user, &format!("--login {url}"));
    expect_idle(&mock);
    let mut call_three_times = |first: u32, token: &str| {
        (first..first + 3)
            .for_each(|id| send(&mut serve, id, "tools/call", json!({"name": "whoami"})));
        approve_in_browser(&mut serve.stderr);
        (0..3).for_each(|_| drop(serve.stdout.expect(token)));
    };
    mock.world().required_scope = Some("write".into());
    call_three_times(1, "secret-access-2");
    kill_tokens(&mock);
    call_three_times(4, "secret-access-3");
    assert_eq!(mock.logins(), 3);
    assert_eq!(serve.end().stderr.matches("Log in with").count(), 2);
}

#[test]
fn on_stdio_it_opens_one_page_at_a_time() {
    let (user, mocks) = (User::new(), [(); 2].map(|()| RUNTIME.block_on(Mock::start())));
    let [a, b] = mocks.each_ref().map(|mock| json!({"url": Fixture::protected_by(mock).url}));
    user.write("mcp.json", json!({"mcpServers": {"a": a, "b": b}}).to_string());
    ["a", "b"].into_iter().for_each(|name| log_in(&user, &format!("{name} --config mcp.json")));
    let mut serve = serve_on_stdio(&user, "--login --config mcp.json");
    mocks.iter().for_each(expect_idle);
    mocks.iter().for_each(kill_tokens);
    send(&mut serve, 1, "tools/call", json!({"name": "a__whoami"}));
    send(&mut serve, 2, "tools/call", json!({"name": "b__whoami"}));
    until("both need a login", || mocks.iter().all(|mock| mock.refreshes() > 0));

    let first = approve(&mut serve.stderr);
    // Time for a second page to open, if it could.
    std::thread::sleep(Duration::from_millis(500));
    assert_eq!(serve.stderr.text().matches("Log in with").count(), 1);
    RUNTIME.block_on(async { browser().get(first).send().await }).unwrap();
    approve_in_browser(&mut serve.stderr);
    (0..2).for_each(|_| drop(serve.stdout.expect("secret-access-2")));
}

#[test]
fn on_stdio_it_logs_in_to_a_server_that_it_lost_between_calls() {
    let (user, mock) = (User::new(), RUNTIME.block_on(Mock::start()));
    let Fixture { server, url, .. } = Fixture::protected_by(&mock);
    log_in(&user, &url);
    let mut serve = serve_on_stdio(&user, &format!("--login {url}"));
    serve.stderr.expect("ready");
    expect_idle(&mock);
    kill_tokens(&mock);
    // The gateway lists the tools again, and is refused.
    server
        .add_tool_fn("new", "New.", JsonSchema::new(), |_| async { Ok(text_result("")) })
        .unwrap();
    approve_in_browser(&mut serve.stderr);
    serve.stderr.expect("ready");
    send(&mut serve, 1, "tools/call", json!({"name": "whoami"}));
    serve.stdout.expect("secret-access-2");
}

#[test]
fn a_caller_over_http_opens_no_page_and_the_log_says_what_to_run() {
    let (user, mock) = (User::new(), RUNTIME.block_on(Mock::start()));
    let url = Fixture::protected_by(&mock).url;
    user.write("mcp.json", json!({"mcpServers": {"a": {"url": url}}}).to_string());
    log_in(&user, &url);
    for (served, tool, server) in
        [(&*url, "whoami", &*url), ("--config mcp.json", "a__whoami", "a --config mcp.json")]
    {
        mock.world().paths.clear();
        let mut serve = user.start(&format!("serve --http 0 --login {served}"));
        let call = format!("call {} {tool}", serve.stdout.expect("\n"));
        expect_idle(&mock);
        kill_tokens(&mock);
        let refused = user.run(&call).fails(5, "needs a login");
        assert!(!refused.stderr.contains(server), "{refused:?}");
        serve.stderr.expect(&format!("run `mcp-dial login {server}`"));
        log_in(&user, server);
        until("the new token is used", || user.run(&call).code == Some(0));
        serve.signal(Signal::SIGTERM);
        assert!(!serve.wait().stderr.contains("Log in with"));
    }
}

#[test]
fn a_login_is_opened_on_request_or_picked_up_from_elsewhere() {
    let (user, mock) = (User::new(), RUNTIME.block_on(Mock::start()));
    let server = Fixture::protected_by(&mock).url;
    user.run(&format!("serve {server}")).fails(4, "mcp-dial login");
    let mut serve = user.start(&format!("serve --http 0 --login {server}"));
    approve_in_browser(&mut serve.stderr);
    has(&user.run(&format!("tools {}", serve.stdout.expect("\n"))).ok(), "greet");

    let (user, config) =
        (User::new(), json!({"mcpServers": {"mine": {"url": server}}}).to_string());
    user.write("mcp.json", &config);
    let mut serve = user.start("serve --http 0 --login --config mcp.json");
    serve.stdout.expect("\n");
    approve_in_browser(&mut serve.stderr);
    serve.stderr.expect("mine: ready");

    let user = User::new();
    user.write("mcp.json", &config);
    let mut serve = user.start("serve --http 0 --config mcp.json");
    let url = serve.stdout.expect("\n");
    serve.stderr.expect("mine: needs login");
    log_in(&user, r#"mine --config mcp.json --oauth '{"clientId": "mine"}'"#);
    until("it is served", || user.run(&format!("tools {url}")).ok().contains("mine__greet"));
}

#[test]
fn a_call_that_waits_for_a_login_outlasts_a_refused_listing() {
    let (user, mock) = (User::new(), RUNTIME.block_on(Mock::start()));
    let Fixture { server, url, .. } = Fixture::protected_by(&mock);
    log_in(&user, &url);
    let mut serve = serve_on_stdio(&user, &format!("--login {url}"));
    expect_idle(&mock);
    kill_tokens(&mock);
    send(&mut serve, 1, "tools/call", json!({"name": "whoami"}));
    let callback = approve(&mut serve.stderr);
    server
        .add_tool_fn("new", "New.", JsonSchema::new(), |_| async { Ok(text_result("")) })
        .unwrap();
    serve.stdout.expect("tools/list_changed");
    RUNTIME.block_on(async { browser().get(callback).send().await }).unwrap();
    serve.stdout.expect("secret-access-2");
}
