//! Cookies and sessions belong to one user.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};

use mcp_dial::http::HeaderMap;
use mcp_dial::transport::{Attempt, Authorizer, Verdict};
use mcp_dial::url::Url;
use mcp_dial::{Client, Result, async_trait};
use wiremock::MockServer;

use crate::mock::{self, header, received, result};
use crate::peer::*;

/// Numbers its sessions, gives each a cookie, and has a tool that says what it was sent.
async fn server() -> MockServer {
    let sessions = AtomicUsize::new(0);
    mock::serve(Era::Legacy, move |method, request| {
        let seen = ["authorization", "mcp-session-id", "cookie"]
            .map(|name| header(request, name).unwrap_or("-"));
        match method {
            "initialize" => {
                let number = sessions.fetch_add(1, SeqCst);
                assert_eq!(seen[2], "-", "a new user has no cookies");
                let opened = result(request, initialized(LEGACY));
                let opened = opened.insert_header("mcp-session-id", format!("s{number}"));
                Some(opened.insert_header("set-cookie", format!("c={number}")))
            }
            "tools/call" => Some(result(request, text(&seen.join(" ")))),
            _ => None,
        }
    })
    .await
}

async fn seen(call: mcp_dial::Call<mcp_dial::protocol::CallToolResult>) -> String {
    soon(call).await.unwrap().text().into_owned()
}

#[derive(Clone, Default)]
struct Login(Arc<(AtomicU64, AtomicU64)>);

#[async_trait]
impl Authorizer for Login {
    async fn authorize(&self, attempt: &Attempt<'_>) -> Result<HeaderMap> {
        let token = format!("u{}t{}", self.identity(attempt.url), self.generation(attempt.url));
        Ok(HeaderMap::from_iter([(http::header::AUTHORIZATION, token.parse().unwrap())]))
    }

    async fn challenged(&self, _: &Attempt<'_>, _: &Verdict<'_>) -> Result<bool> {
        Ok(false)
    }

    fn generation(&self, _: &Url) -> u64 {
        self.0.1.load(SeqCst)
    }

    fn identity(&self, _: &Url) -> u64 {
        self.0.0.load(SeqCst)
    }
}

#[tokio::test]
async fn a_new_login_gets_a_new_session_and_a_renewed_token_does_not() {
    let (server, login) = (server().await, Login::default());
    let client = Client::connect(http(server.uri()).authorizer(login.clone())).await.unwrap();
    assert_eq!(seen(client.call_tool("t", ())).await, "u0t0 s0 c=0");
    login.0.1.store(1, SeqCst);
    assert_eq!(seen(client.call_tool("t", ())).await, "u0t1 s0 c=0");
    login.0.0.store(1, SeqCst);
    assert_eq!(seen(client.call_tool("t", ())).await, "u1t1 s1 c=1");
    assert_eq!(received(&server, "tools/call").await.len(), 3);
}

#[tokio::test]
async fn a_rotating_token_of_a_header_function_keeps_the_session() {
    let (server, count) = (server().await, AtomicUsize::new(0));
    let transport = http(server.uri()).header_fn(move || {
        let token = count.fetch_add(1, SeqCst).into();
        std::future::ready(Ok(HeaderMap::from_iter([(http::header::AUTHORIZATION, token)])))
    });
    let client = Client::connect(transport).await.unwrap();
    for _ in 0..2 {
        assert!(seen(client.call_tool("t", ())).await.ends_with(" s0 c=0"));
    }
}

#[tokio::test]
async fn each_authorization_on_a_call_has_its_own_session_and_cookies() {
    let server = server().await;
    let by_interceptor = Client::builder().intercept(async |mut request, next| {
        if request.name().as_deref() == Some("as_bo") {
            request.headers_mut().insert("authorization", "bo".parse()?);
        }
        Ok(next.run(request).await?)
    });
    let transport = http(server.uri()).authorizer(Login::default());
    let client = by_interceptor.connect(transport).await.unwrap();
    let as_ann = || seen(client.call_tool("t", ()).header("authorization", "ann"));
    let as_bo = || seen(client.call_tool("as_bo", ()));
    assert_eq!((as_ann().await, as_bo().await), ("ann s1 c=1".into(), "bo s2 c=2".into()));
    let at_once = tokio::join!(as_bo(), seen(client.call_tool("t", ())), as_ann());
    assert_eq!(at_once, ("bo s2 c=2".into(), "u0t0 s0 c=0".into(), "ann s1 c=1".into()));

    client.close().await.unwrap();
    let deleted = received(&server, "DELETE").await;
    let pair = |request| ["mcp-session-id", "authorization"].map(|it| header(request, it).unwrap());
    let mut deleted = Vec::from_iter(deleted.iter().map(pair));
    deleted.sort_unstable();
    assert_eq!(deleted, [["s0", "u0t0"], ["s1", "ann"], ["s2", "bo"]]);
}
