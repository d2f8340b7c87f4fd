//! What a new run does with the tokens of an earlier one.

use axum::http::StatusCode;
use axum::response::IntoResponse;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey};
use mcp_dial::oauth::{Credentials, FileStore, MemoryStore, OAuth, RegisteredClient, TokenStore};
use mcp_dial::{Client, StreamableHttp};
use serde_json::json;

use crate::call;
use crate::grant::machine::robot;
use crate::mock::{Mock, client_at, person};
use crate::session::refresh::logged_in;
use crate::store::file::{new_path, read};

/// Written by the code of release 0.1.0 (92cd9b2), against the mock. Never edit it.
const RELEASED_FILE: &str = include_str!("../tokens-0.1.0.json");
const RELEASED_BASE: &str = "http://127.0.0.1:44397";

#[tokio::test]
async fn a_file_of_the_first_release_opens_whole_and_needs_no_login() {
    let (mock, (_folder, path)) = (Mock::start().await, new_path());
    std::fs::write(&path, RELEASED_FILE.replace(RELEASED_BASE, &mock.url(""))).unwrap();
    let (released, store) = (read(&path), FileStore::new(&path));
    let keys = store.keys().await.unwrap();
    assert_eq!(keys.len(), 5);
    for key in &keys {
        store.save(key, &store.load(key).await.unwrap().unwrap()).await.unwrap();
    }
    assert_eq!(read(&path), released);

    let token = async |oauth: OAuth, path| {
        call(&client_at(&mock.url(path), &oauth.store(store.clone()))).await.unwrap()
    };
    let named = |id| person().client(RegisteredClient::public(id));
    mock.world().accept_token("secret-access-1", "/mcp", None);
    mock.world().accept_token("secret-access-2", "/mcp", None);
    assert_eq!(token(person(), "/mcp").await, "secret-access-1");
    assert_eq!(token(robot(), "/mcp").await, "secret-access-2");

    let key = URL_SAFE_NO_PAD.decode(released["credentials"][4]["dpop_key"].as_str().unwrap());
    let key = Jwk::from_encoding_key(&EncodingKey::from_ec_der(&key.unwrap()), Algorithm::ES256);
    mock.world().accept_token("secret-access-5", "/mcp", Some(json!(key.unwrap())));
    assert!(mock.world().paths.iter().all(|path| path == "/mcp"));
    assert_eq!(mock.world().refusals, 0);
    mock.world().nonce = Some("first");
    assert_eq!(token(named("bound"), "/mcp").await, "secret-access-5");
    mock.world().nonce = None;

    // This one has expired.
    mock.world().accept_token("secret-refresh-3", "/other", None);
    token(person(), "/other").await;
    assert_eq!(mock.world().token_requests[0]["refresh_token"], "secret-refresh-3");

    // This one is for the whole origin.
    let whole_origin = json!({"resource": mock.url("")});
    mock.world().resource_patch = whole_origin;
    mock.world().accept_token("secret-access-4", "", None);
    assert_eq!(token(named("wide"), "/mcp").await, "secret-access-4");
    assert_eq!((mock.logins(), mock.world().token_requests.len()), (0, 1));
}

#[tokio::test]
async fn a_stored_token_costs_no_more_requests_than_a_start_without_oauth() {
    let store = MemoryStore::new();
    let (mock, _) = logged_in(store.clone()).await;
    mock.world().is_open = true;
    let start = async |client: Client| {
        mock.world().paths.clear();
        (call(&client).await.unwrap(), std::mem::take(&mut mock.world().paths))
    };
    let (_, without_oauth) =
        start(Client::new(StreamableHttp::new(mock.url("/mcp")).unwrap())).await;
    let (token, requests) = start(mock.client(&person().store(store))).await;
    assert_eq!(token, "secret-access-1");
    assert_eq!(requests, without_oauth);
}

#[tokio::test]
async fn a_stored_token_goes_to_no_other_server() {
    let (store, elsewhere) = (MemoryStore::new(), Mock::start().await);
    let (mock, _) = logged_in(store.clone()).await;
    (mock.world().is_open, elsewhere.world().is_open) = (true, true);
    let oauth = person().store(store);
    for url in [mock.url("/other"), mock.url("/mcp/below"), elsewhere.url("/mcp")] {
        assert_eq!(call(&client_at(&url, &oauth)).await.unwrap(), "anonymous", "{url}");
    }
    let other_issuer = oauth.issuer(mock.url("/b"));
    assert_eq!(call(&mock.client(&other_issuer)).await.unwrap(), "anonymous");
}

#[tokio::test]
async fn a_token_for_an_origin_goes_at_once_to_the_servers_that_have_named_it() {
    let (mock, store) = (Mock::start().await, MemoryStore::new());
    let whole_origin = json!({"resource": mock.url("")});
    mock.world().resource_patch = whole_origin;
    for (path, refusals) in [("/mcp", 1), ("/mcp", 1), ("/other", 2), ("/other", 2), ("/mcp", 2)] {
        let client = client_at(&mock.url(path), &person().store(store.clone()));
        assert_eq!(call(&client).await.unwrap(), "secret-access-1");
        assert_eq!(mock.world().refusals, refusals);
    }
}

#[tokio::test]
async fn an_expired_token_is_refreshed_before_the_first_request() {
    let store = MemoryStore::new();
    let (mock, _) = logged_in(store.clone()).await;
    let expired = Credentials::new("secret-old").with_refresh_token("secret-refresh-1");
    let expired = expired.with_expires_in(std::time::Duration::ZERO);
    store.save(&store.keys().await.unwrap()[0], &expired).await.unwrap();
    assert_eq!(call(&mock.client(&person().store(store))).await.unwrap(), "secret-access-2");
    assert_eq!(mock.world().refusals, 1);
}

#[tokio::test]
async fn metadata_that_only_a_request_without_a_token_is_told_of_is_still_found() {
    let store = MemoryStore::new();
    let (mock, _) = logged_in(store.clone()).await;
    let resource = json!({"resource": mock.url("/mcp")});
    mock.world().resource_patch = resource;
    for usual in
        ["/.well-known/oauth-protected-resource", "/.well-known/oauth-protected-resource/mcp"]
    {
        mock.world().canned.insert(usual, || StatusCode::NOT_FOUND.into_response());
    }
    mock.world().challenge = Some("Bearer error=invalid_token");
    mock.world().first_challenge =
        Some("Bearer resource_metadata=/.well-known/oauth-protected-resource/x");
    mock.expire_access_tokens();
    assert_eq!(call(&mock.client(&person().store(store))).await.unwrap(), "secret-access-2");
    assert_eq!(mock.logins(), 1);
}

#[tokio::test]
async fn a_damaged_store_does_not_stop_a_server_that_needs_no_token() {
    let (mock, (_folder, path)) = (Mock::start().await, new_path());
    std::fs::write(&path, "{").unwrap();
    mock.world().is_open = true;
    assert_eq!(
        call(&mock.client(&person().store(FileStore::new(path)))).await.unwrap(),
        "anonymous"
    );
}
