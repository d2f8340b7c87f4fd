//! The logins of a hub's servers.

use mcp_dial::hub::{Hub, State};
use mcp_dial::oauth::{LoginStatus, OAuth};
use mcp_dial::{Config, ErrorKind};
use serde_json::{Value, json};

use crate::login::page_of;
use crate::mock::{Mock, person, visit};

async fn hub_of(oauth: OAuth, servers: Value) -> Hub {
    let config = Config::parse(&json!({"mcpServers": servers}).to_string()).unwrap();
    Hub::builder().oauth(oauth).connect(config).await
}

fn needs_login(hub: &Hub, server: &str) -> bool {
    matches!(hub.states()[server], State::NeedsLogin(_))
}

#[tokio::test]
async fn starting_opens_no_page_and_a_login_outlasts_a_reconnect() {
    let mock = Mock::start().await;
    let url = mock.url("/mcp");
    let hub = hub_of(person(), json!({"a": {"url": url, "oauth": {"scopes": ["write"]}}})).await;
    assert!(needs_login(&hub, "a"), "{hub:?}");
    assert_eq!(mock.logins(), 0);
    assert_eq!(hub.oauth("a").unwrap().status(&url).await.unwrap(), LoginStatus::NeedsLogin);

    hub.login("a").await.unwrap();
    assert!(hub.states()["a"].is_ready(), "{hub:?}");
    assert!(mock.world().logins[0]["scope"].contains("write"));

    hub.reconnect("a");
    let lease = hub.lease("a").await.unwrap();
    assert_eq!(crate::call(lease.client()).await.unwrap(), "secret-access-1");
    assert_eq!(mock.logins(), 1);
}

#[tokio::test]
async fn a_waiver_holds_for_its_own_entry_alone() {
    let mock = Mock::start().await;
    mock.world().issuer_patch = json!({"code_challenge_methods_supported": null});
    let url = mock.url("/mcp");
    let servers =
        json!({"waived": {"url": url, "oauth": {"assumePkce": true}}, "plain": {"url": url}});
    let hub = hub_of(person(), servers).await;

    hub.login("waived").await.unwrap();
    let error = hub.login("plain").await.unwrap_err();
    assert!(error.to_string().contains("assume_pkce"), "{error}");
    assert!(needs_login(&hub, "plain"), "{hub:?}");
}

#[tokio::test]
async fn a_web_host_finishes_the_login_of_one_server() {
    let mock = Mock::start().await;
    let web = OAuth::web("https://host.example/callback").unwrap();
    let hub = hub_of(web, json!({"a": {"url": mock.url("/mcp")}})).await;

    let callback = visit(&page_of(hub.login("a").await)).await;
    hub.oauth("a").unwrap().finish_login(&callback).await.unwrap();
    hub.reconnect("a");
    hub.settled().await;
    assert!(hub.states()["a"].is_ready(), "{hub:?}");
}

#[tokio::test]
async fn an_entry_can_do_without_logins() {
    let mock = Mock::start().await;
    let url = mock.url("/mcp");
    let servers = json!({
        "off": {"url": url, "oauth": false},
        "own": {"url": url, "headers": {"Authorization": "Bearer mine"}},
        "child": {"command": "mcp-dial-no-such-program"},
    });
    let hub = hub_of(person(), servers).await;
    for server in ["off", "own", "child", "absent"] {
        assert_eq!(hub.login(server).await.unwrap_err().kind(), ErrorKind::InvalidInput);
    }
    assert!(!mock.world().paths.iter().any(|path| path.contains("well-known")));
}
