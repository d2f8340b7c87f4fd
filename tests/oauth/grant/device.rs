//! The device grant. `e2e/login` runs it, and the login by pasting, against a real provider.

use std::time::Duration;

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use mcp_dial::oauth::OAuth;
use serde_json::json;
use tokio::time::Instant;

use crate::mock::{DEVICE_GRANT, Mock, oauth_error, person};
use crate::{call, refused};

async fn with_device_grant() -> (Mock, OAuth) {
    let mock = Mock::start().await;
    mock.world().issuer_patch = json!({"device_authorization_endpoint": "/device"});
    (mock, person().on_device_code(|_| {}))
}

#[tokio::test]
async fn it_polls_at_the_servers_pace_until_the_user_has_agreed() {
    let ((mock, oauth), (shown, codes)) = (with_device_grant().await, std::sync::mpsc::channel());
    let oauth = oauth.on_device_code(move |code| shown.send(code.clone()).unwrap());
    let answers: [fn() -> Response; 3] = [
        || oauth_error("authorization_pending", ""),
        || StatusCode::BAD_GATEWAY.into_response(),
        || Json(json!({"error": "slow_down"})).into_response(),
    ];
    mock.world().token_faults.extend(answers);
    let (client, start) =
        (mock.client(&oauth.parameters([("audience", "x")]).unwrap()), Instant::now());
    assert_eq!(call(&client).await.unwrap(), "secret-access-1");
    assert!(start.elapsed() >= Duration::from_secs(1 + 1 + 1 + 6));

    let code = codes.try_recv().unwrap();
    assert_eq!(
        (code.user_code(), code.url().path(), code.url_with_code()),
        ("AB CD", "/enter", None)
    );
    let request = mock.world().device_requests[0].clone();
    assert_eq!(
        [&request["scope"], &request["audience"], &request["resource"]],
        ["read", "x", code.resource()]
    );
    assert_eq!(mock.world().registrations[0]["grant_types"][2], DEVICE_GRANT);

    mock.expire_access_tokens();
    assert_eq!(call(&client).await.unwrap(), "secret-access-2");
    assert_eq!((mock.logins(), mock.refreshes()), (0, 1));
}

#[tokio::test]
async fn a_denial_or_an_expired_code_ends_the_login() {
    let (mock, oauth) = with_device_grant().await;
    mock.world().token_faults.push_back(|| oauth_error("access_denied", "secret-device"));
    refused(oauth.log_in(&mock.url("/mcp")).await, "access_denied");

    mock.world().canned.insert("/token", || oauth_error("authorization_pending", ""));
    mock.world().canned.insert("/device", || {
        "device_code=d&user_code=u&verification_uri=/enter&interval=1&expires_in=1".into_response()
    });
    refused(oauth.log_in(&mock.url("/mcp")).await, "expired");
    assert_eq!(mock.logins(), 0);
}

#[tokio::test]
async fn a_page_that_is_no_web_page_is_never_shown() {
    let (mock, oauth) = with_device_grant().await;
    mock.world()
        .canned
        .insert("/device", || "device_code=d&user_code=u&verification_uri=app:x".into_response());
    let oauth = oauth.on_device_code(|code| panic!("{code}"));
    refused(oauth.log_in(&mock.url("/mcp")).await, "HTTPS");
}

#[tokio::test]
async fn the_login_page_is_used_where_the_grant_is_not_wanted_allowed_or_offered() {
    let (mock, oauth) = with_device_grant().await;
    person().log_in(&mock.url("/mcp")).await.unwrap();
    mock.world().canned.insert("/device", || oauth_error("unauthorized_client", ""));
    oauth.log_in(&mock.url("/mcp")).await.unwrap();
    mock.world().issuer_patch = json!({});
    oauth.log_in(&mock.url("/mcp")).await.unwrap();
    assert_eq!((mock.logins(), mock.requests_to("/device")), (3, 1));
}
