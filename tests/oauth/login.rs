//! Logins by redirect: in a browser, through a `Login`, and in a web host.

use std::time::Duration;

use axum::http::StatusCode;
use axum::response::IntoResponse;
use futures::TryStreamExt;
use mcp_dial::oauth::{Browser, LoginRequired, MemoryStore, OAuth};
use mcp_dial::protocol::SubscriptionFilter;
use mcp_dial::{Client, ErrorKind, Http, Sse, StreamableHttp};
use serde_json::json;
use tokio::net::TcpStream;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use url::Url;

use crate::mock::{Mock, Person, browser, client_at, fields, oauth_error, person, visit};
use crate::{TIME_LIMIT, call, call_many, fails, refused, until};

/// A desktop login whose pages go to the test.
pub fn desktop(browser: Browser) -> (OAuth, UnboundedReceiver<Url>) {
    let (opened, pages) = unbounded_channel();
    (OAuth::interactive(browser.on_url(move |url| opened.send(url.clone()).unwrap())), pages)
}

pub async fn next_page(pages: &mut UnboundedReceiver<Url>) -> Url {
    tokio::time::timeout(TIME_LIMIT, pages.recv()).await.unwrap().unwrap()
}

pub fn redirect_uri(page: &Url) -> Url {
    fields(page.query().unwrap())["redirect_uri"].parse().unwrap()
}

pub async fn is_closed(redirect_uri: &Url) -> bool {
    TcpStream::connect(("127.0.0.1", redirect_uri.port().unwrap())).await.is_err()
}

pub fn page_of(result: mcp_dial::Result<impl std::fmt::Debug>) -> Url {
    refused(result, "must log in").detail::<LoginRequired>().unwrap().url().clone()
}

#[tokio::test]
async fn a_hundred_calls_share_one_login() {
    let mock = Mock::start().await;
    let client = mock.client(&person().client_name("My host"));
    client.resume(mcp_dial::protocol::ProtocolVersion::V2026_07_28).await.unwrap();
    for token in call_many(&client).await {
        assert_eq!(token.unwrap(), "secret-access-1");
    }
    let world = mock.world();
    assert_eq!((world.logins.len(), world.registrations.len()), (1, 1));
    assert_eq!(world.paths.iter().filter(|path| path.contains("well-known")).count(), 2);
    assert_eq!(world.logins[0]["scope"], "read");
    assert_eq!(world.registrations[0]["client_name"], "My host");
    assert_eq!(world.registrations[0]["application_type"], "native");
}

#[tokio::test]
async fn legacy_sse_logs_in_and_refreshes() {
    let mock = Mock::start().await;
    let (url, oauth) = (mock.url("/sse"), person());
    let client = Client::connect(Sse::new(&url).unwrap().authorizer(oauth.clone())).await.unwrap();
    assert_eq!(call(&client).await.unwrap(), "secret-access-1");
    mock.expire_access_tokens();
    assert_eq!(call(&client).await.unwrap(), "secret-access-2");
    client.close().await.unwrap();

    let detected = Client::connect(Http::new(&url).unwrap().authorizer(oauth)).await.unwrap();
    assert_eq!(call(&detected).await.unwrap(), "secret-access-2");
}

#[tokio::test]
async fn a_denied_login_fails_every_waiting_call_and_can_be_tried_again() {
    let mock = Mock::start().await;
    let (oauth, mut pages) = desktop(Browser::new());
    mock.world().deny_login = true;
    let client = mock.client(&oauth);
    client.resume(mcp_dial::protocol::ProtocolVersion::V2026_07_28).await.unwrap();
    let mut answer = async || {
        let back = visit(&next_page(&mut pages).await).await;
        browser().get(back).send().await.unwrap().text().await.unwrap()
    };
    let deny = async {
        until(async || mock.world().refusals == 100).await;
        answer().await
    };
    let (results, page) = tokio::join!(call_many(&client), deny);
    assert!(page.contains("did not succeed"), "{page}");
    results.into_iter().for_each(|result| drop(refused(result, "access_denied")));
    assert_eq!((mock.logins(), mock.world().token_requests.len()), (1, 0));

    mock.world().deny_login = false;
    tokio::join!(until(async || call(&client).await.is_ok()), answer());
}

#[tokio::test]
async fn a_forged_answer_is_never_redeemed() {
    type Tamper = fn(String) -> String;
    let cases: [(Tamper, &str); 5] = [
        (|url| url.replace("state=", "state=x"), "`state`"),
        (|url| url.replace("state=", "other="), "`state`"),
        (|url| url.replace("iss=", "other="), "`iss`"),
        (|url| url + "%2F&error=phishing", "`iss`"),
        (|url| url.replace("code=", "other="), "no code"),
    ];
    for (tamper, words) in cases {
        let mock = Mock::start().await;
        let error = refused(call(&mock.client(&OAuth::interactive(Person(tamper)))).await, words);
        assert!(!error.to_string().contains("phishing"));
        assert_eq!((mock.logins(), mock.world().token_requests.len()), (1, 0));
    }
}

#[tokio::test]
async fn a_page_on_another_origin_must_name_the_issuer_unless_that_is_trusted() {
    let (mock, other) = (Mock::start().await, Mock::start().await);
    let patch = json!({
        "authorization_endpoint": other.url("/authorize"),
        "authorization_response_iss_parameter_supported": false,
    });
    mock.world().issuer_patch = patch;
    mock.world().canned.insert("/token", || oauth_error("invalid_grant", "the code arrived"));
    let silent = || OAuth::interactive(Person(|url| url.replace("iss=", "other=")));
    refused(call(&mock.client(&silent())).await, "set it as `issuer`");
    assert_eq!((other.logins(), mock.requests_to("/token")), (1, 0));
    refused(call(&mock.client(&silent().issuer(mock.url("/a")))).await, "the code arrived");

    // Where the token endpoint is there too, the code goes back to whoever made it.
    let token_endpoint = json!(other.url("/token"));
    mock.world().issuer_patch["token_endpoint"] = token_endpoint;
    silent().log_in(&mock.url("/mcp")).await.unwrap();
}

#[tokio::test]
async fn a_code_goes_to_the_issuer_that_its_login_began_with() {
    let (mock, other) = (Mock::start().await, Mock::start().await);
    let oauth = OAuth::web("https://host.example/callback").unwrap();
    let first = page_of(oauth.log_in(&mock.url("/mcp")).await);
    mock.world().resource_patch = json!({"authorization_servers": [other.url("/a")]});
    assert_ne!(page_of(oauth.log_in(&mock.url("/mcp")).await).origin(), first.origin());
    oauth.finish_login(&visit(&first).await).await.unwrap();
    assert_eq!((mock.requests_to("/token"), other.requests_to("/token")), (1, 0));
}

#[tokio::test]
async fn the_listener_outlasts_stray_requests_and_closes_after_the_login() {
    let mock = Mock::start().await;
    let (oauth, mut pages) = desktop(Browser::new());
    let client = mock.client(&oauth);
    let (token, listener) = tokio::join!(call(&client), async {
        let page = next_page(&mut pages).await;
        let listener = redirect_uri(&page);
        let _silent = TcpStream::connect(("127.0.0.1", listener.port().unwrap())).await.unwrap();
        for stray in ["/favicon.ico", "?code=forged&state=wrong", "?error=access_denied"] {
            let response = browser().get(listener.join(stray).unwrap()).send().await.unwrap();
            assert_eq!(response.status(), 400);
        }
        let response = browser().get(visit(&page).await).send().await.unwrap();
        assert!(response.text().await.unwrap().contains("close this page"));
        listener
    });
    assert_eq!(token.unwrap(), "secret-access-1");
    until(async || is_closed(&listener).await).await;
}

#[tokio::test]
async fn a_login_that_is_never_completed_times_out() {
    let mock = Mock::start().await;
    let (oauth, mut pages) = desktop(Browser::new());
    let client = mock.client(&oauth.login_timeout(Duration::from_secs(2)));
    refused(call(&client).await, "login_timeout");
    let listener = redirect_uri(&pages.try_recv().unwrap());
    assert!(pages.try_recv().is_err());
    until(async || is_closed(&listener).await).await;
}

#[tokio::test]
async fn a_login_outlives_its_call_but_not_its_client() {
    let mock = Mock::start().await;
    let (oauth, mut pages) = desktop(Browser::new());
    let client = mock.client(&oauth);
    let mut abandon_call = async |client: &Client| {
        tokio::select! {
            result = call(client) => panic!("{result:?}"),
            page = pages.recv() => page.unwrap(),
        }
    };
    let page = abandon_call(&client).await;
    browser().get(visit(&page).await).send().await.unwrap();
    assert_eq!(call(&client).await.unwrap(), "secret-access-1");

    mock.world().required_scope = Some("write".into());
    let listener = redirect_uri(&abandon_call(&client).await);
    drop((client, oauth));
    until(async || is_closed(&listener).await).await;
}

#[tokio::test]
async fn a_fixed_port_that_is_taken_is_an_error() {
    let mock = Mock::start().await;
    let (oauth, _pages) = desktop(Browser::new());
    let at = |uri: &str| mock.client(&oauth.clone().redirect_uri(uri).unwrap());
    refused(call(&at(&mock.url("/callback"))).await, "could not listen");
    fails(call(&at("https://example.com/x")).await, ErrorKind::InvalidInput, "127.0.0.1");
    for uri in ["http://example.com/callback", "app:/callback", "ftp://127.0.0.1/"] {
        fails(OAuth::web(uri), ErrorKind::InvalidInput, "HTTPS or loopback");
    }
}

#[tokio::test]
async fn a_redirect_uri_is_sent_as_written_but_for_port_0() {
    let mock = Mock::start().await;
    let log_in = async |uri: &str| {
        let (oauth, mut pages) = desktop(Browser::new());
        let client = mock.client(&oauth.redirect_uri(uri).unwrap());
        let (token, sent) = tokio::join!(call(&client), async {
            let page = next_page(&mut pages).await;
            browser().get(visit(&page).await).send().await.unwrap();
            fields(page.query().unwrap())["redirect_uri"].clone()
        });
        token.map(|_| sent).unwrap()
    };
    let sent = log_in("http://127.0.0.1:0/back").await;
    let with_no_path = sent.strip_suffix("/back").unwrap();
    assert_eq!(log_in(with_no_path).await, with_no_path);
}

#[tokio::test]
async fn a_later_login_listens_where_the_client_is_registered_if_that_port_is_free() {
    let (mock, store) = (Mock::start().await, MemoryStore::new());
    // Many providers do not repeat `offline_access` among the scopes that they grant.
    mock.world().issuer_patch = json!({"scopes_supported": ["offline_access"]});
    mock.world().token_patch = json!({"scope": "read"});
    let log_in = async || {
        let (oauth, mut pages) = desktop(Browser::new());
        let (oauth, url) = (oauth.store(store.clone()), mock.url("/mcp"));
        let (login, listener) = tokio::join!(oauth.log_in(&url), async {
            let page = next_page(&mut pages).await;
            browser().get(visit(&page).await).send().await.unwrap();
            redirect_uri(&page)
        });
        login.map(|_| listener).unwrap()
    };
    let first = log_in().await;
    assert_eq!(log_in().await, first);
    assert_eq!(mock.world().registrations.len(), 1);

    let _taken = tokio::net::TcpListener::bind(("127.0.0.1", first.port().unwrap())).await.unwrap();
    let moved = log_in().await;
    assert_eq!(mock.world().registrations[1]["redirect_uris"], json!([moved.as_str()]));
}

#[tokio::test]
async fn a_web_host_gets_the_url_and_finishes_later() {
    let mock = Mock::start().await;
    let oauth = OAuth::web("https://host.example/callback").unwrap();
    let client = mock.client(&oauth);
    let page = page_of(call(&client).await);
    assert_eq!(page_of(call(&client).await), page);
    assert_eq!(mock.world().registrations[0]["application_type"], "web");

    let callback = visit(&page).await;
    refused(oauth.finish_login(&callback.replace("state=", "state=x")).await, "`state`");
    let done = oauth.finish_login(callback.strip_prefix("https://host.example").unwrap()).await;
    assert_eq!(done.unwrap().resource(), mock.url("/mcp"));
    assert_eq!(call(&client).await.unwrap(), "secret-access-1");
    refused(oauth.finish_login(&callback).await, "`state`");
}

#[tokio::test]
async fn a_web_host_gets_a_new_url_after_a_denial() {
    let mock = Mock::start().await;
    mock.world().deny_login = true;
    let oauth = OAuth::web("https://host.example/callback").unwrap();
    let client = mock.client(&oauth);
    let page = page_of(call(&client).await);
    refused(oauth.finish_login(&visit(&page).await).await, "access_denied");
    assert_ne!(page_of(call(&client).await), page);
}

#[tokio::test]
async fn stepping_up_keeps_the_earlier_scopes() {
    let mock = Mock::start().await;
    mock.world().issuer_patch = json!({"scopes_supported": ["offline_access"]});
    let client = mock.client(&person().scopes(["mine"]));
    call(&client).await.unwrap();
    mock.world().required_scope = Some("write".into());
    for token in call_many(&client).await {
        assert_eq!(token.unwrap(), "secret-access-2");
    }
    let scopes: Vec<_> = mock.world().logins.iter().map(|login| login["scope"].clone()).collect();
    assert_eq!(scopes, ["mine offline_access", "mine offline_access write"]);
}

#[tokio::test]
async fn a_step_up_that_names_no_scope_asks_for_the_suggested_ones() {
    let mock = Mock::start().await;
    mock.world().challenge = Some("Bearer scope=glance");
    let (client, frugal) = (mock.client(&person()), mock.client(&person().scopes(["glance"])));
    call(&client).await.unwrap();
    call(&frugal).await.unwrap();

    mock.world().required_scope = Some("read".into());
    mock.world().challenge = Some("Bearer error=insufficient_scope");
    assert_eq!(call(&frugal).await.unwrap_err().status(), Some(StatusCode::FORBIDDEN));
    call(&client).await.unwrap();
    assert_eq!(mock.world().logins[2]["scope"], "glance read");
}

#[tokio::test]
async fn other_refusals_leave_room_for_a_step_up() {
    let (mock, store) = (Mock::start().await, MemoryStore::new());
    mock.world().nonce = Some("first");
    call(&mock.client(&person().store(store.clone()))).await.unwrap();
    mock.expire_access_tokens();
    mock.world().required_scope = Some("write".into());

    // It is refused for the stored token, for its nonce and for its scope.
    let (client, hold) = (mock.client(&person().store(store)), mock.hold.write().await);
    let (token, ()) = tokio::join!(call(&client), async {
        until(async || mock.world().refusals == 1 + 1).await;
        mock.world().nonce = Some("second");
        drop(hold);
    });
    assert_eq!(token.unwrap(), "secret-access-3");
    assert_eq!(mock.world().refusals, 1 + 3);
}

#[tokio::test]
async fn a_new_run_asks_for_the_stored_scopes_while_the_server_takes_them() {
    let (mock, store) = (Mock::start().await, MemoryStore::new());
    call(&mock.client(&person().scopes(["write"]).store(store.clone()))).await.unwrap();
    mock.world().refresh_tokens.clear();
    mock.expire_access_tokens();

    let dropped = OAuth::interactive(Person(|url| url + "&error=invalid_scope"));
    refused(call(&mock.client(&dropped.store(store.clone()))).await, "invalid_scope");
    call(&mock.client(&person().store(store))).await.unwrap();
    let scopes: Vec<_> = mock.world().logins.iter().map(|login| login["scope"].clone()).collect();
    assert_eq!(scopes, ["write", "write", "read"]);
}

#[tokio::test]
async fn the_scopes_of_a_dead_token_spoil_one_login_at_most() {
    let mock = Mock::start().await;
    mock.world().required_scope = Some("dropped".into());
    let picky = Person(|url| if url.contains("code-2") { "never came back".into() } else { url });
    let client = mock.client(&OAuth::interactive(picky));
    call(&client).await.unwrap();
    mock.world().required_scope = Some("read".into());
    mock.world().refresh_tokens.clear();
    mock.expire_access_tokens();
    refused(call(&client).await, "state");
    until(async || call(&client).await.is_ok()).await;
    let scopes: Vec<_> = mock.world().logins.iter().map(|login| login["scope"].clone()).collect();
    assert_eq!(scopes, ["read", "dropped read", "dropped read", "read"]);
}

#[tokio::test]
async fn a_registration_whose_login_never_came_back_is_replaced() {
    let (mock, store) = (Mock::start().await, MemoryStore::new());
    let run = || OAuth::web("https://host.example/callback").unwrap().store(store.clone());
    let client_id = |page: &Url| fields(page.query().unwrap())["client_id"].clone();
    let oauth = run();
    for _ in 0..2 {
        let page = page_of(call(&mock.client(&oauth)).await);
        assert_eq!(client_id(&page), "client-1");
        oauth.finish_login(&visit(&page).await).await.unwrap();
        mock.expire_access_tokens();
        mock.world().refresh_tokens.clear();
    }
    for expected in ["client-1", "client-2"] {
        assert_eq!(client_id(&page_of(call(&mock.client(&run())).await)), expected);
    }
}

#[tokio::test]
async fn a_server_that_is_never_satisfied_causes_no_loop() {
    let mock = Mock::start().await;
    mock.world().refuse_every_token = true;
    refused(call(&mock.client(&person())).await, "401");
    assert_eq!((mock.logins(), mock.refreshes()), (1, 0));

    let mock = Mock::start().await;
    let client = mock.client(&person());
    call(&client).await.unwrap();
    mock.world().canned.insert("/mcp", || StatusCode::FORBIDDEN.into_response());
    assert_eq!(call(&client).await.unwrap_err().status(), Some(StatusCode::FORBIDDEN));
    assert_eq!((mock.logins(), mock.refreshes()), (1, 0));

    mock.world().canned.insert("/mcp", || {
        let scope = std::time::UNIX_EPOCH.elapsed().unwrap().as_nanos();
        let challenge = format!("Bearer error=insufficient_scope, scope=s{scope}");
        (StatusCode::FORBIDDEN, [("www-authenticate", challenge)]).into_response()
    });
    assert_eq!(call(&client).await.unwrap_err().status(), Some(StatusCode::FORBIDDEN));
    assert_eq!(mock.logins(), 1 + 5);
}

#[tokio::test]
async fn each_resource_and_each_identity_has_its_own_token() {
    let (mock, oauth) = (Mock::start().await, person());
    assert_eq!(call(&mock.client(&oauth)).await.unwrap(), "secret-access-1");
    assert_eq!(call(&client_at(&mock.url("/other"), &oauth)).await.unwrap(), "secret-access-2");
    assert_eq!(call(&mock.client(&oauth)).await.unwrap(), "secret-access-1");
    assert_eq!(mock.world().refusals, 2, "a token went to the wrong resource");

    let someone_else = oauth.clone().store(MemoryStore::new());
    assert_eq!(call(&mock.client(&someone_else)).await.unwrap(), "secret-access-3");
}

#[tokio::test]
async fn logging_out_forgets_the_tokens_and_what_was_cached_with_them() {
    let (mock, oauth) = (Mock::start().await, person());
    let client = mock.client(&oauth);
    client.list_tools().await.unwrap();
    oauth.log_out().await.unwrap();
    client.list_tools().await.unwrap();
    assert_eq!((mock.logins(), mock.refreshes()), (2, 0));
}

#[tokio::test]
async fn a_login_at_one_server_leaves_what_is_cached_of_another() {
    let (mock, other, oauth) = (Mock::start().await, Mock::start().await, person());
    let client = mock.client(&oauth);
    client.initialize().await.unwrap();
    client.list_tools().await.unwrap();
    let requests = mock.world().paths.len();
    call(&other.client(&oauth)).await.unwrap();
    client.list_tools().await.unwrap();
    assert_eq!(mock.world().paths.len(), requests);
}

pub fn legacy_client(mock: &Mock, oauth: &OAuth) -> Client {
    let transport = StreamableHttp::new(mock.url("/mcp")).unwrap().authorizer(oauth.clone());
    Client::builder().legacy_protocol_only().build(transport)
}

#[tokio::test]
async fn a_background_stream_refreshes_but_opens_no_login_page() {
    let mock = Mock::start().await;
    mock.world().canned.insert("GET /mcp", || StatusCode::UNAUTHORIZED.into_response());
    let client = legacy_client(&mock, &person());
    client.initialize().await.unwrap();
    // One discovery for the login, one for the refresh, and one that ends where a login would start.
    let discoveries = || mock.world().paths.iter().filter(|path| path.ends_with("/a")).count();
    until(async || discoveries() >= 3).await;
    assert_ne!(call(&client).await.unwrap(), "secret-access-1");
    assert_eq!(mock.logins(), 1);
}

#[tokio::test]
async fn a_watch_logs_in_to_begin_but_not_to_reconnect() {
    // One has to connect again, and the other only to ask whether its session lives.
    for path in ["/sse", "/mcp"] {
        let mock = Mock::start().await;
        let brief_stream = || [("content-type", "text/event-stream")].into_response();
        mock.world().canned.insert("GET /mcp", brief_stream);
        let transport = Http::new(mock.url(path)).unwrap().authorizer(person());
        let client = Client::builder().legacy_protocol_only().build(transport);
        let watch = client.watch(SubscriptionFilter::new().tools()).await.unwrap();

        mock.world().refresh_tokens.clear();
        mock.expire_access_tokens();
        mock.end_event_streams();
        let end = tokio::time::timeout(TIME_LIMIT, watch.try_collect::<Vec<_>>()).await.unwrap();
        assert_eq!(end.unwrap_err().kind(), ErrorKind::Unauthorized, "{path}");
        assert_eq!(mock.logins(), 1, "{path}");
        assert_eq!(call(&client).await.unwrap(), "secret-access-2");
    }
}

#[cfg(feature = "hub")]
#[tokio::test]
async fn a_hub_logs_in_to_start_a_server_but_not_to_keep_it() {
    use mcp_dial::hub::{Hub, State};

    let web = OAuth::web("https://host.example/callback").unwrap();
    for (oauth, is_web) in [(person(), false), (web, true)] {
        let (mock, hub) = (Mock::start().await, Hub::builder().start(Default::default()));
        let transport = Sse::new(mock.url("/sse")).unwrap().authorizer(oauth.clone());
        let client = Client::builder().legacy_protocol_only().build(transport);
        if is_web {
            oauth.finish_login(&visit(&page_of(call(&client).await)).await).await.unwrap();
        }
        hub.add_client("a", client);
        until(async || hub.states()["a"].is_ready()).await;

        mock.world().refresh_tokens.clear();
        mock.expire_access_tokens();
        mock.end_event_streams();
        until(async || matches!(hub.states()["a"], State::NeedsLogin(_))).await;
        let State::NeedsLogin(error) = &hub.states()["a"] else { unreachable!() };
        assert_eq!((mock.logins(), error.detail::<LoginRequired>().is_some()), (1, is_web));
    }
}

#[tokio::test]
async fn closing_spends_no_refresh_token() {
    let mock = Mock::start().await;
    let client = legacy_client(&mock, &person());
    call(&client).await.unwrap();
    mock.expire_access_tokens();
    client.close().await.unwrap();
    assert_eq!(mock.refreshes(), 0);
    assert_eq!(mock.world().refusals, 2);
}
