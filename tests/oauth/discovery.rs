//! Finding the authorization server, and the checks of its metadata.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use mcp_dial::ErrorKind;
use mcp_dial::oauth::OAuth;
use serde_json::json;

use crate::mock::{Mock, client_at, person};
use crate::{call, fails, refused};

const RESOURCE: &str = "/.well-known/oauth-protected-resource/mcp";
const ROOT: &str = "/.well-known/oauth-protected-resource";

#[tokio::test]
async fn unsafe_metadata_stops_the_login_before_it_starts() {
    let cases = [
        (json!({"resource": "https://other.example/mcp"}), json!({}), "another resource"),
        (json!({"authorization_servers": null}), json!({}), "names no authorization server"),
        (json!({"authorization_servers": ["/a"]}), json!({"issuer": "/a"}), "no URL"),
        (json!({}), json!({"issuer": "https://other.example"}), "another issuer"),
        (json!({}), json!({"code_challenge_methods_supported": ["plain"]}), "PKCE"),
        (json!({}), json!({"code_challenge_methods_supported": null}), "PKCE"),
        (json!({}), json!({"authorization_endpoint": "app:launch"}), "HTTPS"),
        (json!({}), json!({"token_endpoint": "app:launch"}), "HTTPS"),
        (json!({}), json!({"registration_endpoint": null}), "OAuth::client"),
        (json!({}), json!({"padding": " ".repeat(2 << 20)}), "more than 1048576 bytes"),
    ];
    for (resource_patch, issuer_patch, words) in cases {
        let mock = Mock::start().await;
        mock.world().resource_patch = resource_patch;
        mock.world().issuer_patch = issuer_patch;
        refused(call(&mock.client(&person())).await, words);
        assert_eq!((mock.logins(), mock.world().registrations.len()), (0, 0), "{words}");
    }
}

#[tokio::test]
async fn one_server_cannot_claim_the_token_of_its_neighbour() {
    let (mock, oauth) = (Mock::start().await, person());
    call(&mock.client(&oauth)).await.unwrap();
    let claim = json!({"resource": mock.url("/mcp")});
    mock.world().resource_patch = claim;
    refused(call(&client_at(&mock.url("/other"), &oauth)).await, "another resource");
}

#[tokio::test]
async fn failing_metadata_is_not_taken_for_a_server_without_any() {
    let mock = Mock::start().await;
    mock.world().canned.extend([
        ("/mcp", (|| StatusCode::UNAUTHORIZED.into_response()) as fn() -> _),
        (RESOURCE, || StatusCode::INTERNAL_SERVER_ERROR.into_response()),
        (ROOT, || StatusCode::NOT_FOUND.into_response()),
    ]);
    fails(call(&mock.client(&person())).await, ErrorKind::Connect, "500");
    assert!(mock.world().registrations.is_empty());
}

#[tokio::test]
async fn other_metadata_stands_in_for_what_is_missing() {
    let mock = Mock::start().await;
    mock.world().canned.insert(RESOURCE, || StatusCode::NOT_FOUND.into_response());
    call(&mock.client(&person())).await.unwrap();
    mock.world().canned.insert(ROOT, || StatusCode::NOT_FOUND.into_response());
    refused(call(&mock.client(&person())).await, "missing or broken");
}

#[tokio::test]
async fn a_server_error_at_one_url_does_not_hide_the_metadata_at_the_next() {
    let faults: [fn() -> Response; 2] = [
        || StatusCode::INTERNAL_SERVER_ERROR.into_response(),
        || StatusCode::SERVICE_UNAVAILABLE.into_response(),
    ];
    for fault in faults {
        let mock = Mock::start().await;
        mock.world().canned.insert(RESOURCE, fault);
        mock.world().canned.insert("/.well-known/oauth-authorization-server/a", fault);
        mock.world().issuer_document = "/.well-known/openid-configuration";
        call(&mock.client(&person())).await.unwrap();
    }
}

#[tokio::test]
async fn other_metadata_does_not_replace_what_was_found_before_and_is_now_failing() {
    let mock = Mock::start().await;
    let client = mock.client(&person());
    call(&client).await.unwrap();
    mock.expire_access_tokens();
    mock.world().canned.insert(RESOURCE, || StatusCode::BAD_GATEWAY.into_response());
    fails(call(&client).await, ErrorKind::Connect, "502");
    assert_eq!((mock.requests_to(ROOT), mock.logins()), (0, 1));
}

#[tokio::test]
async fn metadata_that_was_named_once_is_found_again() {
    let mock = Mock::start().await;
    let resource = json!({"resource": mock.url("/mcp")});
    mock.world().resource_patch = resource;
    for usual in [RESOURCE, ROOT] {
        mock.world().canned.insert(usual, || StatusCode::NOT_FOUND.into_response());
    }
    mock.world().challenge =
        Some(r#"Bearer resource_metadata="/.well-known/oauth-protected-resource/elsewhere""#);
    let client = mock.client(&person());
    call(&client).await.unwrap();

    mock.world().challenge = Some("Bearer error=invalid_token");
    mock.expire_access_tokens();
    assert_eq!(call(&client).await.unwrap(), "secret-access-2");
    assert_eq!((mock.logins(), mock.refreshes()), (1, 1));
}

#[tokio::test]
async fn requests_for_metadata_name_a_protocol_version() {
    let mock = Mock::start().await;
    call(&mock.client(&person())).await.unwrap();
    assert_eq!(mock.world().metadata_versions, vec![Some("2026-07-28".parse().unwrap()); 2]);
}

/// The test runs itself once more, with a proxy in its environment.
#[tokio::test]
async fn no_spelling_of_loopback_goes_through_a_proxy() {
    if let Ok(url) = std::env::var("MAPPED_URL") {
        // A machine without IPv6 cannot connect, which is no detour either.
        return println!("tried: {:?}", client_at(&url, &person()).initialize().await.is_ok());
    }
    let (mock, proxy) = (Mock::start().await, Mock::start().await);
    let output = tokio::process::Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "discovery::no_spelling_of_loopback_goes_through_a_proxy", "--nocapture"])
        .env("MAPPED_URL", mock.url("/mcp").replace("127.0.0.1", "[::ffff:127.0.0.1]"))
        .env("HTTP_PROXY", proxy.url(""))
        .env_remove("NO_PROXY")
        .env_remove("no_proxy")
        .kill_on_drop(true)
        .output();
    assert!(String::from_utf8_lossy(&output.await.unwrap().stdout).contains("tried"));
    assert_eq!(proxy.world().paths, [""; 0]);
}

#[tokio::test]
async fn metadata_may_redirect_a_few_times_and_a_token_request_never() {
    let mock = Mock::start().await;
    mock.world().canned.insert(RESOURCE, || Redirect::to(RESOURCE).into_response());
    mock.world().canned.insert(ROOT, || StatusCode::NOT_FOUND.into_response());
    refused(call(&mock.client(&person())).await, "redirected");

    let resource = json!({"resource": mock.url("/mcp")});
    mock.world().resource_patch = resource;
    let moved = || Redirect::to("/.well-known/oauth-protected-resource/moved").into_response();
    mock.world().canned.insert(RESOURCE, moved);
    call(&mock.client(&person())).await.unwrap();

    mock.world().canned.insert("/token", || Redirect::temporary("/elsewhere").into_response());
    refused(call(&mock.client(&person())).await, "307");
    assert!(!mock.world().paths.contains(&"/elsewhere".to_owned()));
}

#[tokio::test]
async fn a_new_issuer_gets_nothing_of_the_old() {
    let mock = Mock::start().await;
    let client = mock.client(&person());
    call(&client).await.unwrap();
    mock.expire_access_tokens();
    mock.world().tenant = "/b";
    call(&client).await.unwrap();
    assert_eq!(mock.refreshes(), 0);
    assert_eq!(mock.world().logins[1]["client_id"], "client-2");
}

#[tokio::test]
async fn an_issuer_with_no_path_may_be_named_with_a_slash() {
    let mock = Mock::start().await;
    let named = json!({"authorization_servers": [mock.url("/")]});
    mock.world().tenant = "";
    mock.world().resource_patch = named;
    assert_eq!(call(&mock.client(&person())).await.unwrap(), "secret-access-1");
}

#[tokio::test]
async fn a_metadata_document_is_used_only_where_it_is_taken() {
    const DOCUMENT: &str = "https://host.example/client.json";
    let mock = Mock::start().await;
    let oauth = || person().client_metadata_url(DOCUMENT).unwrap();
    call(&mock.client(&oauth())).await.unwrap();
    mock.world().issuer_patch = json!({"client_id_metadata_document_supported": true});
    call(&mock.client(&oauth())).await.unwrap();
    let ids: Vec<_> = mock.world().logins.iter().map(|login| login["client_id"].clone()).collect();
    assert_eq!(ids, ["client-1", DOCUMENT]);
    fails(person().client_metadata_url("https://host.example"), ErrorKind::InvalidInput, "path");
}

#[tokio::test]
async fn a_refused_registration_gives_the_servers_reason() {
    let mock = Mock::start().await;
    mock.world().canned.insert("/register", || {
        (StatusCode::BAD_REQUEST, Json(json!({"error": "invalid_redirect_uri"}))).into_response()
    });
    let oauth = OAuth::web("https://host.example/callback").unwrap();
    refused(call(&mock.client(&oauth)).await, "invalid_redirect_uri");
}
