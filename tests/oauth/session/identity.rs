//! When a client keeps its cookies and its session, and when they belong to another user.
#![cfg(feature = "cookies")]

use mcp_dial::Client;
use mcp_dial::oauth::{Credentials, MemoryStore};

use crate::call;
use crate::grant::machine::robot;
use crate::login::legacy_client;
use crate::mock::{Mock, person};

/// Does `change` between two calls, and checks whether the session and the cookie outlast it.
async fn check(mock: &Mock, client: &Client, keeps: bool, change: impl AsyncFnOnce()) {
    let before = call(client).await.unwrap();
    let handshakes = mock.world().handshakes;
    change().await;
    let after = call(client).await.unwrap();
    assert_ne!(before, after);
    // After a new handshake, the cookie is the one that the handshake set.
    let cookie = format!("after={}", if keeps { before } else { after }.replace("secret-", ""));
    let world = mock.world();
    assert_eq!(world.handshakes, handshakes + usize::from(!keeps));
    assert_eq!(world.cookie, Some(cookie));
}

#[tokio::test]
async fn a_refresh_and_a_step_up_keep_them() {
    for oauth in [person(), robot()] {
        let mock = Mock::start().await;
        let client = legacy_client(&mock, &oauth);
        check(&mock, &client, true, async || mock.expire_access_tokens()).await;
        let step_up = async || mock.world().required_scope = Some("write".into());
        check(&mock, &client, true, step_up).await;
    }
}

#[tokio::test]
async fn a_logout_a_login_and_an_import_end_them() {
    let (mock, oauth) = (Mock::start().await, person());
    let (client, url) = (legacy_client(&mock, &oauth), mock.url("/mcp"));
    check(&mock, &client, false, async || drop(oauth.log_out().await.unwrap())).await;
    check(&mock, &client, false, async || drop(oauth.log_out_of(&url).await.unwrap())).await;
    check(&mock, &client, false, async || oauth.forget_tokens().await.unwrap()).await;
    check(&mock, &client, false, async || drop(oauth.log_in(&url).await.unwrap())).await;
    mock.world().accept_token("secret-mine", "/mcp", None);
    let import = async || oauth.import(&url, Credentials::new("secret-mine")).await.unwrap();
    check(&mock, &client, false, import).await;
}

#[tokio::test]
async fn a_login_in_the_middle_of_a_call_ends_them() {
    let mock = Mock::start().await;
    let client = legacy_client(&mock, &person());
    let kill_tokens = async || {
        mock.expire_access_tokens();
        mock.world().refresh_tokens.clear();
    };
    check(&mock, &client, false, kill_tokens).await;
}

#[tokio::test]
async fn the_refresh_of_another_process_keeps_them_and_its_login_does_not() {
    let (mock, store) = (Mock::start().await, MemoryStore::new());
    let (other, url) = (person().store(store.clone()), mock.url("/mcp"));
    other.log_in(&url).await.unwrap();
    let client = legacy_client(&mock, &person().store(store));
    let refresh = async || {
        mock.expire_access_tokens();
        other.status(&url).await.unwrap();
    };
    check(&mock, &client, true, refresh).await;
    let log_in = async || {
        mock.expire_access_tokens();
        other.log_in(&url).await.unwrap();
    };
    check(&mock, &client, false, log_in).await;
    assert_eq!((mock.logins(), mock.refreshes()), (2, 1));
}
