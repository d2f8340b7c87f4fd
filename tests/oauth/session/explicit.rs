//! Status, login, import and logout, without a client.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect};
use mcp_dial::ErrorKind;
use mcp_dial::oauth::LoginStatus::{LoggedIn, NeedsLogin, NotNeeded};
use mcp_dial::oauth::{Browser, Credentials, MemoryStore, OAuth, TokenStore};
use serde_json::json;

use crate::grant::machine::robot;
use crate::login::{desktop, is_closed, next_page, page_of, redirect_uri};
use crate::mock::{Mock, browser, client_at, oauth_error, person, visit};
use crate::{call, fails, refused, until};

#[tokio::test]
async fn the_status_follows_the_server_and_opens_no_page() {
    for path in ["/mcp", "/sse"] {
        let (mock, oauth) = (Mock::start().await, person());
        let url = mock.url(path);
        assert_eq!(oauth.status(&url).await.unwrap(), NeedsLogin);
        assert_eq!((mock.logins(), mock.world().registrations.len()), (0, 0));
        assert_eq!(oauth.log_in(&url).await.unwrap().resource(), url);
        assert_eq!(oauth.status(&url).await.unwrap(), LoggedIn);

        mock.expire_access_tokens();
        assert_eq!(oauth.status(&url).await.unwrap(), LoggedIn);
        mock.expire_access_tokens();
        mock.world().refresh_tokens.clear();
        assert_eq!(oauth.status(&url).await.unwrap(), NeedsLogin);
        assert_eq!(mock.logins(), 1);
    }
}

#[tokio::test]
async fn a_server_that_cannot_say_has_no_status() {
    let (mock, oauth) = (Mock::start().await, person());
    fails(oauth.status("secret-key").await, ErrorKind::InvalidInput, "invalid URL");
    fails(oauth.status(&mock.url("/typo?key=secret-key")).await, ErrorKind::Http, "404");
    mock.world().canned.insert("/mcp", || StatusCode::BAD_GATEWAY.into_response());
    fails(oauth.status(&mock.url("/mcp")).await, ErrorKind::Connect, "502");
    mock.world().canned.insert("/mcp", || StatusCode::FORBIDDEN.into_response());
    refused(oauth.status(&mock.url("/mcp")).await, "403");

    mock.world().canned.insert("/mcp", || Redirect::temporary("/mcp").into_response());
    fails(oauth.status(&mock.url("/mcp")).await, ErrorKind::Http, "307");
    mock.world().canned.insert("/mcp", || Redirect::temporary("/other").into_response());
    mock.world().is_open = true;
    assert_eq!(oauth.status(&mock.url("/mcp")).await.unwrap(), NotNeeded);
}

#[tokio::test]
async fn a_login_that_is_optional_reaches_a_client_that_is_connected() {
    let (mock, oauth) = (Mock::start().await, person());
    mock.world().is_open = true;
    let (client, url) = (mock.client(&oauth), mock.url("/mcp"));
    assert_eq!(call(&client).await.unwrap(), "anonymous");
    assert_eq!(oauth.status(&url).await.unwrap(), NotNeeded);
    for token in ["secret-access-1", "secret-access-2"] {
        oauth.log_in(&url).await.unwrap();
        assert_eq!(call(&client).await.unwrap(), token);
    }
    mock.world().deny_login = true;
    refused(oauth.log_in(&url).await, "access_denied");
    assert_eq!(call(&client).await.unwrap(), "secret-access-2");
}

#[tokio::test]
async fn a_server_with_no_login_says_so() {
    let mock = Mock::start().await;
    mock.world().is_open = true;
    for usual in
        ["/.well-known/oauth-protected-resource", "/.well-known/oauth-protected-resource/mcp"]
    {
        mock.world().canned.insert(usual, || StatusCode::NOT_FOUND.into_response());
    }
    refused(person().log_in(&mock.url("/mcp")).await, "needs no login");
}

#[tokio::test]
async fn web_hosts_and_machines_log_in_their_own_way() {
    let mock = Mock::start().await;
    let (web, url) = (OAuth::web("https://host.example/callback").unwrap(), mock.url("/mcp"));
    assert_eq!(web.status(&url).await.unwrap(), NeedsLogin);
    web.finish_login(&visit(&page_of(web.log_in(&url).await)).await).await.unwrap();
    assert_eq!(web.status(&url).await.unwrap(), LoggedIn);

    let machine = robot();
    machine.log_in(&url).await.unwrap();
    assert_eq!(mock.world().token_requests.len(), 2);
    assert_eq!(call(&mock.client(&machine)).await.unwrap(), "secret-access-2");
}

#[tokio::test]
async fn dropping_a_login_cancels_it() {
    let mock = Mock::start().await;
    let ((oauth, mut pages), url) = (desktop(Browser::new()), mock.url("/mcp"));
    let page = tokio::select! {
        result = oauth.log_in(&url) => panic!("{result:?}"),
        page = next_page(&mut pages) => page,
    };
    until(async || is_closed(&redirect_uri(&page)).await).await;
}

#[tokio::test]
async fn a_login_replaces_one_that_was_abandoned_and_serves_its_calls() {
    let mock = Mock::start().await;
    let ((oauth, mut pages), url) = (desktop(Browser::new()), mock.url("/mcp"));
    let client = mock.client(&oauth);
    let (token, ()) = tokio::join!(call(&client), async {
        let _abandoned = next_page(&mut pages).await;
        let (login, ()) = tokio::join!(oauth.log_in(&url), async {
            browser().get(visit(&next_page(&mut pages).await).await).send().await.unwrap();
        });
        login.unwrap();
    });
    assert_eq!(token.unwrap(), "secret-access-1");
    assert!(pages.try_recv().is_err());
}

#[tokio::test]
async fn imported_tokens_are_used_stored_and_refreshed() {
    let (mock, store) = (Mock::start().await, MemoryStore::new());
    mock.world().accept_token("secret-mine", "/mcp", None);
    let credentials = Credentials::new("secret-mine").with_refresh_token("secret-mine");
    let credentials =
        credentials.with_client_id("old").with_client_secret("secret-old").with_scopes(["read"]);
    let oauth = person().store(store.clone());
    oauth.import(&mock.url("/mcp"), credentials).await.unwrap();
    assert_eq!(call(&mock.client(&person().store(store))).await.unwrap(), "secret-mine");

    mock.expire_access_tokens();
    assert_eq!(call(&mock.client(&oauth)).await.unwrap(), "secret-access-1");
    assert_eq!(mock.world().token_requests[0]["authorization"], "Basic b2xkOnNlY3JldC1vbGQ=");
    assert_eq!(mock.logins(), 0);
}

#[tokio::test]
async fn logging_out_of_one_server_revokes_its_tokens_and_leaves_the_others() {
    let (mock, store) = (Mock::start().await, MemoryStore::new());
    mock.world().issuer_patch = json!({"revocation_endpoint": "/revoke"});
    let (oauth, url) = (person().store(store.clone()), mock.url("/mcp"));
    oauth.log_in(&url).await.unwrap();
    oauth.log_in(&mock.url("/other")).await.unwrap();
    assert!(!oauth.log_out_of(&mock.url("/mcp/below")).await.unwrap().was_logged_in());

    let done = person().store(store.clone()).log_out_of(&url).await.unwrap();
    assert!(done.was_logged_in() && done.revoked() && done.revocation_error().is_none());
    let revoked = mock.world().revocations.clone();
    assert_eq!(
        [&revoked[0]["token"], &revoked[1]["token"]],
        ["secret-refresh-1", "secret-access-1"]
    );
    assert_eq!(oauth.status(&url).await.unwrap(), NeedsLogin);
    assert_eq!(oauth.status(&mock.url("/other")).await.unwrap(), LoggedIn);

    let again = oauth.log_out_of(&url).await.unwrap();
    assert!(!again.was_logged_in() && !again.revoked());
    assert_eq!(store.keys().await.unwrap().len(), 1);
}

#[tokio::test]
async fn logging_out_revokes_the_tokens_of_every_server_and_forgetting_revokes_none() {
    let (mocks, store) = ([Mock::start().await, Mock::start().await], MemoryStore::new());
    let run = || person().store(store.clone());
    let log_in = async || {
        for mock in &mocks {
            mock.world().issuer_patch = json!({"revocation_endpoint": "/revoke"});
            run().log_in(&mock.url("/mcp")).await.unwrap();
        }
    };
    let valid = || mocks.each_ref().map(|mock| mock.world().refresh_tokens.len());

    log_in().await;
    assert!(run().log_out().await.unwrap().revoked());
    assert_eq!((valid(), store.keys().await.unwrap().len()), ([0, 0], 0));

    log_in().await;
    mocks[0].world().canned.insert("/revoke", || StatusCode::BAD_GATEWAY.into_response());
    let done = run().log_out().await.unwrap();
    assert!(done.was_logged_in() && !done.revoked() && done.revocation_error().is_some());
    assert_eq!((valid(), store.keys().await.unwrap().len()), ([1, 0], 0));

    log_in().await;
    run().forget_tokens().await.unwrap();
    assert_eq!((valid(), store.keys().await.unwrap().len()), ([2, 1], 0));
}

#[tokio::test]
async fn tokens_are_forgotten_also_where_they_cannot_be_revoked() {
    let (mock, oauth) = (Mock::start().await, person());
    let url = mock.url("/mcp");
    oauth.log_in(&url).await.unwrap();
    let done = oauth.log_out_of(&url).await.unwrap();
    assert!(done.was_logged_in() && !done.revoked() && done.revocation_error().is_none());
    assert_eq!(oauth.status(&url).await.unwrap(), NeedsLogin);

    mock.world().issuer_patch = json!({"revocation_endpoint": "/revoke"});
    mock.world().canned.insert("/revoke", || oauth_error("invalid_request", "secret-refresh-2"));
    oauth.log_in(&url).await.unwrap();
    let done = oauth.log_out_of(&url).await.unwrap();
    refused(Err::<(), _>(done.revocation_error().unwrap().clone()), "invalid_request");
    assert_eq!(oauth.status(&url).await.unwrap(), NeedsLogin);
}

#[tokio::test]
async fn servers_that_share_a_token_are_logged_out_of_together() {
    let (mock, oauth) = (Mock::start().await, person());
    let whole_origin = json!({"resource": mock.url("")});
    mock.world().resource_patch = whole_origin;
    let other = client_at(&mock.url("/other"), &oauth);
    call(&other).await.unwrap();
    assert!(oauth.log_out_of(&mock.url("/mcp")).await.unwrap().was_logged_in());
    assert_eq!(call(&other).await.unwrap(), "secret-access-2");
}
