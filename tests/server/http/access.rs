//! Bearer tokens, CORS and the health endpoint.

use mcp_dial::protocol::{CacheScope, TaskSupport};
use mcp_dial::reqwest::Method;
use mcp_dial::server::{
    Identity, JsonSchema, ServerOptions, ToolCall, ToolDefinition, text_result,
};
use mcp_dial::{Client, Sse, StreamableHttp};

use crate::raw::*;
use crate::support::*;

fn guarded() -> ServerOptions {
    ServerOptions::new()
        .bearer_token("ann", "ann-secret\n")
        .bearer_token("nobody", "")
        .verify_bearer(|token| async move {
            if token == "unlucky" {
                return Err("the database is down".into());
            }
            Ok((token == "bo-secret").then(|| Identity::new("bo").with_detail(7u8)))
        })
}

#[tokio::test]
async fn a_token_is_required_everywhere_but_for_health() {
    assert!(!format!("{:?}", guarded().request_state_key("secret")).contains("secret\""));
    let server = server_with(guarded());
    let url = server.start_http("127.0.0.1:0").await.unwrap();
    let sse = server.start_sse("127.0.0.1:0").await.unwrap();
    for (header, challenge) in [
        ("", "Bearer"),
        ("Bearer ", "Bearer"),
        ("Basic ann-secret", "Bearer"),
        ("Bearer ann-secre", r#"Bearer error="invalid_token""#),
    ] {
        for request in
            [initialize(&url), http().get(sse.clone()), post(&sse.join("message").unwrap(), "{}")]
        {
            let refusal = request.header("authorization", header).send().await.unwrap();
            assert_eq!(refusal.status(), 401);
            assert_eq!(refusal.headers()["www-authenticate"], challenge);
            assert!(refusal.text().await.unwrap().contains("bearer token"));
        }
    }
    assert_eq!(status(initialize(&url).header("authorization", "bearer  ann-secret")).await, 200);
    assert_eq!(status(initialize(&url).header("authorization", "Bearer unlucky")).await, 503);
    Client::connect(Sse::new(&sse).unwrap().bearer_token("bo-secret")).await.unwrap();
    for base in [url, sse] {
        assert_eq!(status(http().get(base.join("health").unwrap())).await, 200);
        assert_eq!(status(http().get(base.join("other").unwrap())).await, 404);
    }
}

#[tokio::test]
async fn sessions_tasks_and_cached_lists_belong_to_an_identity() {
    let server = server_with(guarded());
    let tool = ToolDefinition::new("who", "Names.", JsonSchema::new());
    let who = |call: ToolCall| async move {
        call.continue_as_task().await;
        let identity = call.caller().identity().unwrap();
        Ok(text_result(format!("{} {:?}", identity.name(), identity.detail::<u8>())))
    };
    server.add_tool(tool.task_support(TaskSupport::Required), who).unwrap();
    let url = server.start_http("127.0.0.1:0").await.unwrap();
    for version in ERAS {
        let connect = |token| {
            let transport = StreamableHttp::new(&url).unwrap().bearer_token(token);
            Client::builder().protocol_version(version.clone()).connect(transport)
        };
        let (ann, bo) = (connect("ann-secret").await.unwrap(), connect("bo-secret").await.unwrap());
        let task = bo.call_tool_as_task("who", ()).await.unwrap();
        assert!(ann.get_task(task.id().unwrap()).await.is_err());
        assert_eq!(task.wait().await.unwrap().text(), "bo Some(7)");
        let scope = ann.list_tools_by_page(None).await.unwrap().cache_scope;
        assert_eq!(scope, version.is_modern().then_some(CacheScope::Private));
        if let Some(id) = bo.session_id() {
            let end = || http().delete(url.clone()).header("mcp-session-id", &id);
            assert_eq!(status(end().bearer_auth("ann-secret")).await, 404);
            assert_eq!(status(end().bearer_auth("bo-secret")).await, 200);
        }
    }
}

#[tokio::test]
async fn only_a_named_origin_gets_cors_headers() {
    const ALLOWED: &str = "access-control-allow-origin";
    let server = server_with(guarded().allow_origin("https://app.test/").allow_origin("*"));
    let url = server.start_http("127.0.0.1:0").await.unwrap();
    let preflight = |origin| {
        let request = http().request(Method::OPTIONS, url.clone()).header("origin", origin);
        request.header("access-control-request-headers", "authorization,mcp-param-region").send()
    };
    let allowed = preflight("https://app.test").await.unwrap();
    assert_eq!(allowed.status(), 204);
    assert_eq!(allowed.headers()[ALLOWED], "https://app.test");
    assert_eq!(allowed.headers()["access-control-allow-headers"], "authorization,mcp-param-region");
    for origin in ["https://other.test", "http://localhost:3000"] {
        assert!(!preflight(origin).await.unwrap().headers().contains_key(ALLOWED));
    }
    // A page must be able to read a refusal too.
    for (token, expected) in [("ann-secret", 200), ("wrong", 401)] {
        let request = initialize(&url).header("origin", "https://app.test").bearer_auth(token);
        let response = request.send().await.unwrap();
        assert_eq!(response.status(), expected);
        assert_eq!(response.headers()[ALLOWED], "https://app.test");
        let exposed = response.headers()["access-control-expose-headers"].to_str().unwrap();
        assert!(exposed.contains("mcp-session-id"));
    }
}

#[tokio::test]
async fn options_that_are_given_after_cloning_protect_every_transport() {
    let early = mcp_dial::server::Server::new("test", "1");
    add(&early, "echo", ok);
    let _ = early.clone().with_options(guarded().max_message_size(1000));

    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mounted = format!("http://{}/mcp", listener.local_addr().unwrap()).parse().unwrap();
    let router = axum::Router::new().route_service("/mcp", early.http_service());
    tokio::spawn(axum::serve(listener, router).into_future());
    for url in [early.start_http("127.0.0.1:0").await.unwrap(), mounted] {
        assert_eq!(status(initialize(&url)).await, 401);
        assert_eq!(status(initialize(&url).bearer_auth("ann-secret")).await, 200);
    }
    assert_eq!(status(http().get(early.start_sse("127.0.0.1:0").await.unwrap())).await, 401);

    // A pipe has no tokens, but it has the limits.
    let long = mcp_dial::json!({"name": "echo", "arguments": {"text": "x".repeat(2000)}});
    let mut pipe = Lines::new(&early);
    pipe.send(request(1, "tools/call", long.clone())).await;
    assert!(pipe.line().await.contains("max_message_size"));
    let client = Client::connect(mcp_dial::InProcess::new(early)).await.unwrap();
    let refused = client.call_tool("echo", &long["arguments"]).await.unwrap_err();
    assert!(refused.to_string().contains("max_message_size"), "{refused}");
}

#[test]
#[should_panic = "clones share its options"]
fn a_clone_cannot_take_the_tokens_of_another_away() {
    let open = mcp_dial::server::Server::new("test", "1");
    let _guarded = open.clone().with_options(guarded());
    let _ = open.with_options(ServerOptions::new());
}
