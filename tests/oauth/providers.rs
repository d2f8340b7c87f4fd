//! Providers that deviate from the specification, and the settings for them.

use std::time::Duration;

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use mcp_dial::ErrorKind;
use mcp_dial::oauth::{Browser, MemoryStore, OAuth, Options};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::grant::machine::robot;
use crate::login::{desktop, next_page, page_of, redirect_uri};
use crate::mock::{Mock, Person, browser, oauth_error, person, visit};
use crate::session::refresh::{logged_in, stored};
use crate::{call, fails, refused, until};

fn with(oauth: OAuth, options: Value) -> mcp_dial::Result<OAuth> {
    oauth.options(&serde_json::from_value(options).unwrap())
}

async fn call_with(mock: &Mock, options: Value) -> mcp_dial::Result<String> {
    call(&mock.client(&with(person(), options).unwrap())).await
}

#[tokio::test]
async fn unlisted_pkce_is_refused_unless_it_is_assumed() {
    let mock = Mock::start().await;
    mock.world().issuer_patch = json!({"code_challenge_methods_supported": null});
    refused(call_with(&mock, json!({})).await, "`assume_pkce`");
    refused(call_with(&mock, json!({"assumePkce": false})).await, "`assumePkce`");
    assert_eq!(mock.logins(), 0);
    call_with(&mock, json!({"assumePkce": true})).await.unwrap();
    assert_eq!(mock.world().logins[0]["code_challenge_method"], "S256");

    mock.world().issuer_patch = json!({"code_challenge_methods_supported": ["plain"]});
    refused(call(&mock.client(&person().assume_pkce(true))).await, "PKCE");
}

#[tokio::test]
async fn another_issuer_is_refused_unless_exactly_that_one_is_accepted() {
    const OTHER: &str = "https://login.example/{tenantid}/v2.0";
    let (mock, store) = (Mock::start().await, MemoryStore::new());
    mock.world().issuer_patch = json!({"issuer": OTHER, "revocation_endpoint": "/revoke"});
    refused(call_with(&mock, json!({})).await, "`accept_issuer`");
    refused(
        call_with(&mock, json!({"acceptIssuer": "https://login.example"})).await,
        "`acceptIssuer`",
    );
    assert_eq!(mock.logins(), 0);

    let forged = OAuth::interactive(Person(|url| url + "x")).accept_issuer(OTHER);
    refused(call(&mock.client(&forged)).await, "`iss`");
    let run = || person().issuer(mock.url("/a")).accept_issuer(OTHER).store(store.clone());
    call(&mock.client(&run())).await.unwrap();
    assert!(run().log_out_of(&mock.url("/mcp")).await.unwrap().revoked());
}

#[tokio::test]
async fn the_resource_is_sent_unless_it_is_turned_off() {
    for (options, is_sent) in [(json!({}), true), (json!({"resource": false}), false)] {
        let mock = Mock::start().await;
        let client = mock.client(&with(person(), options).unwrap());
        call(&client).await.unwrap();
        mock.expire_access_tokens();
        call(&client).await.unwrap();
        let world = mock.world();
        let requests = world.logins.iter().chain(&world.token_requests);
        assert_eq!(Vec::from_iter(requests.map(|it| it.contains_key("resource"))), [is_sent; 3]);
    }
}

#[tokio::test]
async fn offline_access_comes_with_consent_unless_the_settings_say_otherwise() {
    let mock = Mock::start().await;
    mock.world().issuer_patch = json!({"scopes_supported": "openid offline_access"});
    for (options, scope, prompt) in [
        (json!({}), "offline_access read", Some("consent")),
        (json!({"parameters": {"prompt": "login"}}), "offline_access read", Some("login")),
        (json!({"parameters": {"prompt": ""}}), "offline_access read", None),
        (json!({"offlineAccess": false}), "read", None),
    ] {
        call_with(&mock, options).await.unwrap();
        let login = mock.world().logins.pop().unwrap();
        assert_eq!((&*login["scope"], login.get("prompt").map(|it| &**it)), (scope, prompt));
    }
}

#[tokio::test]
async fn entra_id_is_not_asked_for_a_consent_that_its_tenant_may_forbid() {
    for sign in [
        json!({"scopes_supported": ["offline_access"], "code_challenge_methods_supported": null}),
        json!({"scopes_supported": ["offline_access"], "cloud_instance_name": "microsoftonline.com"}),
    ] {
        let mock = Mock::start().await;
        mock.world().issuer_patch = sign;
        call_with(&mock, json!({"assumePkce": true, "resource": false})).await.unwrap();
        let login = mock.world().logins.pop().unwrap();
        assert_eq!((&*login["scope"], login.get("prompt")), ("offline_access read", None));
    }
}

#[tokio::test]
async fn options_name_the_issuer_the_secret_method_and_the_metadata_document() {
    let mock = Mock::start().await;
    refused(call_with(&mock, json!({"issuer": mock.url("/b")})).await, "are for the issuer");
    for method in ["post", "client_secret_post"] {
        let options = json!({"clientId": "a", "clientSecret": "secret-a", "secretMethod": method});
        call_with(&mock, options).await.unwrap();
        assert_eq!(mock.world().token_requests.pop().unwrap()["client_secret"], "secret-a");
    }
    mock.world().issuer_patch = json!({"client_id_metadata_document_supported": true});
    call_with(&mock, json!({"clientMetadataUrl": "https://host.example/a"})).await.unwrap();
    assert_eq!(mock.world().logins.pop().unwrap()["client_id"], "https://host.example/a");
}

#[test]
fn a_wrong_option_is_named_and_its_value_is_not() {
    for (key, value) in [
        ("clientSecret", json!(["secret-a"])),
        ("secretMethod", json!("secret-a")),
        ("scopes", json!({"secret-a": 1})),
        ("callbackPort", json!("secret-a")),
        ("callbackPort", json!(65536)),
        ("allowPrivateAddresses", json!("secret-a")),
        ("parameters", json!("secret-a")),
    ] {
        let error = serde_json::from_value::<Options>(json!({key: value})).unwrap_err().to_string();
        assert!(error.contains(key) && !error.contains("secret-"), "{error}");
    }
    let error = serde_json::from_value::<Options>(json!("secret-a")).unwrap_err().to_string();
    assert!(!error.contains("secret-"), "{error}");
    let options: Options = serde_json::from_value(json!({"isuer": "x", "scopes": null})).unwrap();
    assert_eq!(options.unknown_keys(), ["isuer"]);
}

#[tokio::test]
async fn parameters_stay_text_and_cannot_replace_the_checks() {
    let mock = Mock::start().await;
    call_with(&mock, json!({"parameters": {"hint": "a&state=b #", "max_age": 0}})).await.unwrap();
    let login = mock.world().logins[0].clone();
    assert_eq!([&login["hint"], &login["max_age"]], ["a&state=b #", "0"]);
    for name in ["state", "code_challenge_method", "redirect_uri"] {
        fails(person().parameters([(name, "x")]), ErrorKind::InvalidInput, name);
    }
}

#[tokio::test]
async fn options_name_the_client_the_scopes_and_the_port() {
    let mock = Mock::start().await;
    let options = json!({
        "clientId": "mine", "clientSecret": "secret-mine", "scopes": ["a", "b"], "callbackPort": 0,
        "ofAnotherHost": true,
    });
    let shown = format!("{:?}", serde_json::from_value::<Options>(options.clone()).unwrap());
    assert!(shown.contains("mine") && !shown.contains("secret-"), "{shown}");

    let (oauth, mut pages) = desktop(Browser::new());
    let client = mock.client(&with(oauth, options.clone()).unwrap());
    let (token, ()) = tokio::join!(call(&client), async {
        let page = next_page(&mut pages).await;
        assert_eq!(redirect_uri(&page).host_str(), Some("localhost"));
        browser().get(visit(&page).await).send().await.unwrap();
    });
    token.unwrap();
    let login = mock.world().logins[0].clone();
    assert_eq!([&login["client_id"], &login["scope"]], ["mine", "a b"]);
    assert_eq!(mock.world().token_requests[0]["authorization"], "Basic bWluZTpzZWNyZXQtbWluZQ==");

    let web = with(OAuth::web("https://host.example/back").unwrap(), options).unwrap();
    assert_eq!(redirect_uri(&page_of(call(&mock.client(&web)).await)).path(), "/back");
    fails(with(person(), json!({"clientSecret": "secret-x"})), ErrorKind::InvalidInput, "clientId");
    fails(
        with(person(), json!({"redirectUri": "http://host.example"})),
        ErrorKind::InvalidInput,
        "HTTPS",
    );
}

#[tokio::test]
async fn empty_options_change_nothing() {
    let mock = Mock::start().await;
    mock.world().issuer_patch = json!({"code_challenge_methods_supported": []});
    let options = json!({"clientId": "", "clientSecret": "", "scopes": [], "assumePkce": null});
    let oauth = with(person().assume_pkce(true).scopes(["mine"]), options).unwrap();
    call(&mock.client(&oauth)).await.unwrap();
    let login = mock.world().logins[0].clone();
    assert_eq!([&login["client_id"], &login["scope"]], ["client-1", "mine"]);
}

#[tokio::test]
async fn loose_types_are_read_for_what_they_mean() {
    let (mock, store) = (Mock::start().await, MemoryStore::new());
    let resource = json!({
        "resource": ["https://other.example", mock.url("/mcp")], "authorization_servers": mock.url("/a"),
        "scopes_supported": "read write", "dpop_bound_access_tokens_required": "false",
    });
    mock.world().resource_patch = resource;
    mock.world().issuer_patch = json!({
        "code_challenge_methods_supported": "S256", "scopes_supported": {}, "revocation_endpoint": false,
        "token_endpoint_auth_methods_supported": [null, "client_secret_post"],
        "authorization_response_iss_parameter_supported": "true",
    });
    mock.world().registration_patch = json!({"client_id": 17, "client_secret_expires_at": "0", "token_endpoint_auth_method": ["none"]});
    mock.world().token_patch =
        json!({"expires_in": "3600.0", "scope": ["read,write"], "token_type": 1});
    call(&mock.client(&person().store(store.clone()))).await.unwrap();

    let entry = json!(stored(&store).await);
    assert_eq!([&entry["client_id"], &entry["expires_in"]], [&json!("17"), &json!(3600)]);
    assert_eq!(entry["scopes"], json!(["read", "write"]));
    assert_eq!(mock.world().token_requests[0]["client_secret"], "secret-client");
    let no_iss = OAuth::interactive(Person(|url| url.replace("iss=", "other=")));
    refused(call(&mock.client(&no_iss)).await, "`iss`");
}

#[tokio::test]
async fn a_token_and_an_error_may_come_as_a_form() {
    let mock = Mock::start().await;
    mock.world().accept_token("a+b", "/mcp", None);
    mock.world()
        .token_faults
        .push_back(|| "access_token=a%2Bb&token_type=bearer\n".into_response());
    assert_eq!(call(&mock.client(&robot())).await.unwrap(), "a+b");
    mock.world()
        .token_faults
        .push_back(|| "error=bad_client&error_description=Not+you".into_response());
    refused(call(&mock.client(&robot())).await, "bad_client (Not you)");
}

#[tokio::test]
async fn a_refresh_that_needs_scopes_gets_those_that_were_granted() {
    let mock = Mock::start().await;
    mock.world().token_patch = json!({"scope": "read"});
    let client = mock.client(&person().scopes(["read", "write"]));
    call(&client).await.unwrap();
    mock.expire_access_tokens();
    mock.world().token_faults.push_back(|| oauth_error("invalid_request", "AADSTS90009"));
    call(&client).await.unwrap();
    let requests = mock.world().token_requests.clone();
    assert_eq!([requests[1].get("scope"), requests[2].get("scope")], [None, Some(&"read".into())]);
    assert_eq!(mock.logins(), 1);
}

const SERVER_ERRORS: [fn() -> Response; 3] = [
    || StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    || oauth_error("server_error", "refresh failed"),
    || StatusCode::BAD_GATEWAY.into_response(),
];

#[tokio::test]
async fn a_temporary_server_error_costs_no_login() {
    let (mock, client) = logged_in(MemoryStore::new()).await;
    mock.expire_access_tokens();
    mock.world().token_faults.extend(&SERVER_ERRORS[..2]);
    assert_eq!(call(&client).await.unwrap(), "secret-access-2");
    assert_eq!((mock.logins(), mock.refreshes()), (1, 3));
}

#[tokio::test]
async fn lasting_server_errors_lead_to_a_login_and_the_entry_stays_until_it_succeeds() {
    let store = MemoryStore::new();
    let (mock, client) = logged_in(store.clone()).await;
    mock.expire_access_tokens();
    mock.world().token_faults.extend(SERVER_ERRORS);
    mock.world().deny_login = true;
    refused(call(&client).await, "access_denied");
    let entry = json!(stored(&store).await);
    assert_eq!([&entry["refresh_token"], &entry["scopes"][0]], ["secret-refresh-1", "read"]);

    mock.world().token_faults.extend(SERVER_ERRORS);
    mock.world().deny_login = false;
    call(&mock.client(&person().store(store.clone()))).await.unwrap();
    assert_eq!(json!(stored(&store).await)["refresh_token"], "secret-refresh-2");
    assert_eq!((mock.logins(), mock.refreshes()), (3, 6));
}

#[tokio::test]
async fn a_short_retry_after_is_waited_out() {
    let (mock, client) = logged_in(MemoryStore::new()).await;
    mock.expire_access_tokens();
    let busy = || (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "1")]).into_response();
    mock.world().token_faults.push_back(busy);
    let start = Instant::now();
    assert_eq!(call(&client).await.unwrap(), "secret-access-2");
    assert!(start.elapsed() >= Duration::from_secs(1));
    assert_eq!(mock.logins(), 1);
}

#[tokio::test]
async fn a_long_retry_after_fails_calls_and_sends_the_provider_nothing() {
    let faults: [fn() -> Response; 2] = [
        || (StatusCode::INTERNAL_SERVER_ERROR, [("retry-after", "3000")]).into_response(),
        || {
            (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "Fri, 01 Jan 2100 00:00:00 GMT")])
                .into_response()
        },
    ];
    for fault in faults {
        let (mock, client) = logged_in(MemoryStore::new()).await;
        mock.expire_access_tokens();
        mock.world().token_faults.push_back(fault);
        until(async || {
            let error = fails(call(&client).await, ErrorKind::Connect, "127.0.0.1");
            assert!(error.retry_after().unwrap() > Duration::from_secs(2000));
            error.to_string().contains("asked for a pause")
        })
        .await;
        assert_eq!((mock.logins(), mock.refreshes()), (1, 1));
    }
}

#[tokio::test]
async fn a_secret_that_an_error_repeats_with_escapes_is_blanked_out() {
    let echoes: [fn() -> Response; 5] = [
        || {
            r#"{"error": "invalid_client", "error_description": "not secret-a\u0026b"}"#
                .into_response()
        },
        || oauth_error("invalid_client", r#"not {"secret": "secret-a\u0026b"}"#),
        || oauth_error("invalid_client", r#"not "{\"secret\": \"\\u0073ecret\-a\\u0026b\"}""#),
        || oauth_error("invalid_client", "not secret%2da%26b"),
        || Json(json!({"message": r"not secret-a\u0026b"})).into_response(),
    ];
    let mock = Mock::start().await;
    for echo in echoes {
        mock.world().token_faults.push_back(echo);
        refused(call(&mock.client(&robot())).await, "[redacted]");
    }
}

#[tokio::test]
async fn tokens_that_a_failed_refresh_repeats_with_escapes_are_blanked_out() {
    let mock = Mock::start().await;
    mock.world().accept_token("secret-a/b+c", "/mcp", None);
    mock.world().token_patch =
        json!({"access_token": "secret-a/b+c", "refresh_token": "secret-r/s+t"});
    let client = mock.client(&person());
    call(&client).await.unwrap();
    mock.expire_access_tokens();
    let echo =
        || oauth_error("temporarily_unavailable", r"secret-r\/s\u002Bt for secret-a\/b\u002bc");
    mock.world().canned.insert("/token", echo);
    fails(call(&client).await, ErrorKind::Connect, "([redacted] for [redacted])");
}

#[tokio::test]
async fn a_refusal_names_the_setting_that_may_help() {
    let mock = Mock::start().await;
    let picky = OAuth::interactive(Person(|url| url + "&error=invalid_scope"));
    refused(call(&mock.client(&picky)).await, "`offlineAccess`");
    mock.world().token_faults.push_back(|| oauth_error("invalid_target", "AADSTS9010010"));
    refused(call(&mock.client(&person())).await, "set `resource` to false");
    mock.world().canned.insert("/register", || StatusCode::FORBIDDEN.into_response());
    refused(call(&mock.client(&person())).await, "`redirectUri`");
}
