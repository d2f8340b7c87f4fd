//! A token that lacks a scope, where the call that found that out cannot log in.

use axum::http::StatusCode;
use mcp_dial::oauth::{MemoryStore, OAuth};

use crate::mock::{Mock, Person, person};
use crate::session::refresh::logged_in;
use crate::{call, refused};

fn last_scopes(mock: &Mock) -> String {
    mock.world().logins.last().unwrap()["scope"].clone()
}

#[tokio::test]
async fn the_error_names_the_scope_and_a_later_run_asks_for_all_that_were_missing() {
    let store = MemoryStore::new();
    let (mock, client) = logged_in(store.clone()).await;
    for scope in ["write", "delete"] {
        mock.world().required_scope = Some(scope.into());
        let result = client.call_tool("whoami", ()).unattended().await;
        let error = refused(result, &format!("the scope `{scope}`"));
        assert_eq!(error.status(), Some(StatusCode::FORBIDDEN));
    }
    // They outlast a refresh. The login's own request for tools is not told of them.
    mock.world().required_scope = None;
    mock.expire_access_tokens();
    call(&client).await.unwrap();
    person().store(store).log_in(&mock.url("/mcp")).await.unwrap();
    assert_eq!(last_scopes(&mock), "delete read write");
}

#[tokio::test]
async fn a_step_up_that_fails_names_the_scope() {
    let (mock, client) = logged_in(MemoryStore::new()).await;
    mock.world().required_scope = Some("write".into());
    mock.world().deny_login = true;
    let error = refused(call(&client).await, "access_denied");
    assert!(error.to_string().contains("the scope `write`"), "{error}");
}

#[tokio::test]
async fn a_scope_that_the_provider_refuses_spoils_one_login_at_most() {
    let store = MemoryStore::new();
    let (mock, client) = logged_in(store.clone()).await;
    mock.world().required_scope = Some("unknown".into());
    client.call_tool("whoami", ()).unattended().await.unwrap_err();

    let picky = OAuth::interactive(Person(|url| url + "&error=invalid_scope"));
    refused(picky.store(store.clone()).log_in(&mock.url("/mcp")).await, "invalid_scope");
    assert_eq!(last_scopes(&mock), "read unknown");
    person().store(store).log_in(&mock.url("/mcp")).await.unwrap();
    assert_eq!(last_scopes(&mock), "read");
}
