//! What `OAuth`'s setters keep, and an `Authorizer` of the user's own.

use std::sync::{Arc, Mutex};

use mcp_dial::http::HeaderMap;
use mcp_dial::oauth::{Browser, LoginStatus, MemoryStore, OAuth};
use mcp_dial::transport::{Attempt, Authorizer, Verdict};
use mcp_dial::{Client, Result, StreamableHttp};

use crate::grant::machine::robot;
use crate::login::{desktop, next_page, page_of};
use crate::mock::{Mock, browser, person, visit};
use crate::{call, refused, until};

/// Shows a fixed token, and notes what comes of it.
struct Fixed(String, Arc<Mutex<Vec<String>>>);

#[async_trait::async_trait]
impl Authorizer for Fixed {
    async fn authorize(&self, _: &Attempt<'_>) -> Result<HeaderMap> {
        let value = format!("Bearer {}", self.0).parse().unwrap();
        Ok(HeaderMap::from_iter([("authorization".parse().unwrap(), value)]))
    }

    async fn challenged(&self, attempt: &Attempt<'_>, verdict: &Verdict<'_>) -> Result<bool> {
        self.observe(attempt, verdict);
        Ok(false)
    }

    fn observe(&self, attempt: &Attempt<'_>, verdict: &Verdict<'_>) {
        assert_eq!(verdict.sent["authorization"], format!("Bearer {}", self.0));
        self.1.lock().unwrap().push(format!("{attempt:?} {verdict:?}"));
    }

    fn generation(&self, _: &url::Url) -> u64 {
        0
    }
}

#[tokio::test]
async fn an_authorizer_sees_each_response_and_can_log_it_without_secrets() {
    let (mock, notes) = (Mock::start().await, Arc::default());
    let fixed = Fixed(call(&mock.client(&robot())).await.unwrap(), Arc::clone(&notes));
    let transport = StreamableHttp::new(mock.url("/mcp?key=secret-key")).unwrap();
    let client = Client::new(transport.authorizer(fixed));
    call(&client).await.unwrap();
    mock.expire_access_tokens();
    call(&client).await.unwrap_err();

    let notes = notes.lock().unwrap().join("\n");
    assert!(notes.contains("status: 200") && notes.contains("status: 401"), "{notes}");
    assert!(!notes.contains("secret-") && !notes.contains("session"), "{notes}");
}

#[tokio::test]
async fn setters_keep_the_tokens_until_one_sets_another_store() {
    let (mock, oauth) = (Mock::start().await, person());
    let first = mock.client(&oauth);
    call(&first).await.unwrap();
    let oauth = oauth.client_name("renamed").on_device_code(|_| {}).prefer_dpop(true);
    let second = mock.client(&oauth);
    assert_eq!(call(&second).await.unwrap(), "secret-access-1");

    // The two values do not spend one refresh token twice.
    mock.expire_access_tokens();
    let (first, second) = tokio::join!(call(&first), call(&second));
    assert_eq!([first.unwrap(), second.unwrap()], ["secret-access-2"; 2]);
    assert_eq!((mock.logins(), mock.refreshes()), (1, 1));

    let status = oauth.store(MemoryStore::new()).status(&mock.url("/mcp")).await;
    assert_eq!(status.unwrap(), LoginStatus::NeedsLogin);
}

#[tokio::test]
async fn setters_keep_a_web_login_that_is_under_way() {
    let (mock, oauth) = (Mock::start().await, OAuth::web("https://host.example/back").unwrap());
    let callback = visit(&page_of(oauth.log_in(&mock.url("/mcp")).await)).await;
    let other_user = oauth.clone().store(MemoryStore::new());
    refused(other_user.finish_login(&callback).await, "`state`");

    let oauth = oauth.client_name("renamed").prefer_dpop(true);
    oauth.finish_login(&callback).await.unwrap();
    assert_eq!(call(&mock.client(&oauth)).await.unwrap(), "secret-access-1");
}

#[tokio::test]
async fn setters_keep_a_browser_login_that_is_under_way() {
    let (mock, (oauth, mut pages)) = (Mock::start().await, desktop(Browser::new()));
    let client = mock.client(&oauth);
    let page = tokio::select! {
        page = next_page(&mut pages) => page,
        result = call(&client) => panic!("the call did not wait for the login: {result:?}"),
    };
    drop(client);
    let oauth = oauth.client_name("renamed").prefer_dpop(true);
    browser().get(visit(&page).await).send().await.unwrap();
    let url = mock.url("/mcp");
    until(async || oauth.status(&url).await.unwrap() == LoginStatus::LoggedIn).await;
    assert_eq!(mock.logins(), 1);
}

#[tokio::test]
async fn values_made_from_a_template_that_never_logged_in_share_no_tokens() {
    let (mock, template) = (Mock::start().await, person());
    let for_user = |name: &str| mock.client(&template.clone().client_name(name));
    assert_eq!(call(&for_user("ada")).await.unwrap(), "secret-access-1");
    assert_eq!(call(&for_user("alan")).await.unwrap(), "secret-access-2");
    // Asking a server leaves it a template.
    assert_eq!(template.status(&mock.url("/mcp")).await.unwrap(), LoginStatus::NeedsLogin);
    assert_eq!(call(&for_user("grace")).await.unwrap(), "secret-access-3");
    assert_eq!(call(&for_user("edsger")).await.unwrap(), "secret-access-4");
}
