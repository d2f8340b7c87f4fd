//! Registries: called directly, served, and chosen for each caller.

mod definitions;
mod prompts;
mod resources;
mod schemas;

use mcp_dial::futures::StreamExt;
use mcp_dial::futures::future::join_all;
use mcp_dial::protocol::{
    CacheScope, CallToolResult, ProtocolVersion, SubscriptionFilter, TaskSupport, Tool,
};
use mcp_dial::server::{
    JsonSchema, Registry, Server, ToolCall, ToolDefinition, streamable_http_handler, text_result,
};
use mcp_dial::{Change, Client, ErrorKind, StreamableHttp, json};
use tokio::net::TcpListener;

use crate::support::*;

/// The tools `whoami`, `job`, and one that is named after the owner.
fn tenant(owner: &'static str) -> Registry {
    let registry = Registry::new();
    let handler = move |call: ToolCall| async move {
        if call.name() == "job" {
            call.continue_as_task().await;
        }
        Ok(text_result(owner))
    };
    for name in ["whoami", owner] {
        registry.add_tool_fn(name, "Names the owner.", JsonSchema::new(), handler).unwrap();
    }
    let job = ToolDefinition::new("job", "A task.", JsonSchema::new());
    registry.add_tool(job.task_support(TaskSupport::Optional), handler).unwrap();
    registry
}

async fn serve_tenants() -> String {
    let tenants = [("Bearer alice", tenant("alice")), ("Bearer bob", tenant("bob"))];
    let handler = streamable_http_handler("tenants", "1", move |head| {
        let token = head.headers.get("authorization");
        let chosen = tenants.iter().find(|(known, _)| token.is_some_and(|token| token == known));
        let chosen = chosen.map(|(_, registry)| registry.clone());
        async {
            tokio::task::yield_now().await;
            chosen
        }
    });
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/any/path", listener.local_addr().unwrap());
    let router = axum::Router::new().route_service("/any/path", handler);
    tokio::spawn(axum::serve(listener, router).into_future());
    url
}

async fn connect(url: &str, token: &str, version: &ProtocolVersion) -> mcp_dial::Result<Client> {
    let transport = StreamableHttp::new(url)?.bearer_token(token);
    Client::builder().protocol_version(version.clone()).connect(transport).await
}

#[tokio::test(flavor = "multi_thread")]
async fn two_callers_are_kept_apart_under_concurrency() {
    let url = serve_tenants().await;
    let mut visits = Vec::new();
    for version in ERAS {
        for (own, other) in [("alice", "bob"), ("bob", "alice")] {
            let client = connect(&url, own, &version).await.unwrap();
            assert_eq!(client.session_id(), None);
            visits.extend(vec![(client, own, other, version.is_modern()); 25]);
        }
        let refused = connect(&url, "nobody", &version).await.unwrap_err();
        assert_eq!(refused.status().unwrap(), 400);
    }
    let visits = visits.into_iter().map(|(client, own, other, modern)| {
        tokio::spawn(async move {
            let page = client.list_tools_by_page(None).await.unwrap();
            assert!(page.tools.iter().map(|tool| &tool.name).eq([own, "job", "whoami"]));
            assert_eq!(page.cache_scope, modern.then_some(CacheScope::Private));
            assert_eq!(client.call_tool("whoami", ()).await.unwrap().text(), own);
            assert_eq!(client.call_tool(other, ()).await.unwrap_err().kind(), ErrorKind::Rpc);
        })
    });
    join_all(visits).await.into_iter().for_each(Result::unwrap);
}

#[tokio::test]
async fn a_task_is_unknown_to_a_caller_with_another_registry() {
    let url = serve_tenants().await;
    for version in ERAS {
        let alice = connect(&url, "alice", &version).await.unwrap();
        let bob = connect(&url, "bob", &version).await.unwrap();
        let handle = alice.call_tool_as_task("job", ()).await.unwrap();
        let id = handle.id().unwrap();
        assert!(bob.get_task(id).await.is_err() && bob.cancel_task(id).await.is_err());
        assert_eq!(handle.wait().await.unwrap().text(), "alice");
    }
}

#[tokio::test]
async fn a_handler_that_is_shut_down_lets_its_router_stop() {
    let handler = streamable_http_handler("one", "1", |_| async { Some(Registry::new()) });
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    let router = axum::Router::new().route_service("/mcp", handler.clone());
    let (stop, stopped) = tokio::sync::oneshot::channel();
    let serving = axum::serve(listener, router).with_graceful_shutdown(async move {
        stopped.await.unwrap();
        handler.shutdown().await;
    });
    let serving = tokio::spawn(serving.into_future());

    let client = Client::connect(url).await.unwrap();
    let acknowledged = Events::new();
    let heard = acknowledged.clone();
    client.on_notification(move |_| heard.happen());
    let listening = tokio::spawn(client.listen(SubscriptionFilter::new().tools()));
    acknowledged.next().await;
    stop.send(()).unwrap();
    soon(listening).await.unwrap().unwrap();
    soon(serving).await.unwrap().unwrap();
}

#[tokio::test]
async fn a_service_that_is_shut_down_takes_no_new_stream_or_call() {
    let server = server();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    let router = axum::Router::new().route_service("/mcp", server.http_service());
    tokio::spawn(axum::serve(listener, router).into_future());
    let client = Client::connect(url).await.unwrap();
    server.shutdown().await;
    let listening = soon(client.listen(SubscriptionFilter::new().tools())).await.unwrap_err();
    for error in [listening, client.call_tool("any", ()).await.unwrap_err()] {
        assert_eq!(error.status().map(u16::from), Some(503), "{error}");
    }
}

#[tokio::test]
async fn a_program_calls_a_registry_directly() {
    let registry = Registry::new();
    let describe = |call: ToolCall| async move {
        for step in 0..100 {
            call.progress(step.into(), None).await;
        }
        call.continue_as_task().await;
        let seen = (call.arg_str("s"), call.arg_f64("n"), call.arg_bool("b"), call.arg_f64("s"));
        Ok(text_result(format!("{seen:?} {}", call.roots().await.is_err())))
    };
    registry.add_tool_fn("describe", "Describes.", JsonSchema::new(), describe).unwrap();
    let result =
        registry.call_tool("describe", json!({"s": "a", "n": 2, "b": true})).await.unwrap();
    assert_eq!(result.text(), r#"(Some("a"), Some(2.0), Some(true), None) true"#);
    assert!(registry.call_tool("describe", [1]).await.unwrap().is_error());
    assert_eq!(registry.call_tool("absent", ()).await.unwrap_err().kind(), ErrorKind::InvalidInput);
}

#[tokio::test]
async fn a_server_follows_its_registries() {
    let (alice, other) = (tenant("alice"), Registry::new());
    let server = Server::from_registry("both", "1", &alice);
    server.add_registry(&other).unwrap();
    assert!(server.add_registry(&tenant("bob")).is_err());
    assert!(server.add_tool_fn("alice", "Is taken.", JsonSchema::new(), ok).is_err());

    let client = local(&server, Client::builder(), ProtocolVersion::V2026_07_28).await;
    let mut changes = client.watch(SubscriptionFilter::new().tools()).await.unwrap();
    other.replace_tools(&tenant("bob"));
    assert!(matches!(soon(changes.next()).await, Some(Ok(Change::Tools))));
    assert_eq!(client.list_tools().await.unwrap().len(), 4);
    assert_eq!(client.call_tool("bob", ()).await.unwrap().text(), "bob");
    assert_eq!(client.call_tool("whoami", ()).await.unwrap().text(), "alice");
}

#[tokio::test]
async fn a_proxy_tool_and_its_result_pass_untouched() {
    let tool: Tool = serde_json::from_value(json!({
        "name": "any näme", "inputSchema": {"type": 7}, "annotations": {"new": 1}, "x": [1],
    }))
    .unwrap();
    let result: CallToolResult = serde_json::from_value(json!({
        "content": [{"type": "hologram"}], "_meta": {"a": 1}, "y": 2,
    }))
    .unwrap();
    let (registry, answer) = (Registry::new(), result.clone());
    registry.add_proxy_tool(tool.clone(), move |_| std::future::ready(Ok(answer.clone()))).unwrap();

    let server = Server::from_registry("gateway", "1", &registry);
    for client in everywhere(&server, Client::builder()).await {
        assert_eq!(client.list_tools().await.unwrap(), std::slice::from_ref(&tool));
        let mut passed = client.call_tool(&tool.name, ()).await.unwrap();
        passed.extra.remove("resultType");
        passed.meta.as_mut().unwrap().remove("io.modelcontextprotocol/serverInfo");
        assert_eq!(passed, result);
    }
}

#[tokio::test]
async fn a_server_can_include_another_server_but_not_itself() {
    let (registry, inner) = (Registry::new(), Server::new("inner", "1"));
    inner.add_registry(&registry).unwrap();
    let outer = Server::from_registry("outer", "1", &inner);
    for included in [&inner, &outer] {
        let refused = inner.add_registry(included).unwrap_err();
        assert!(refused.to_string().contains("cannot include itself"), "{refused}");
    }

    let client = local(&outer, Client::builder(), ProtocolVersion::V2026_07_28).await;
    let mut changes = client.watch(SubscriptionFilter::new().tools()).await.unwrap();
    registry.add_tool_fn("deep", "A tool.", JsonSchema::new(), ok).unwrap();
    assert!(matches!(soon(changes.next()).await, Some(Ok(Change::Tools))));
    assert_eq!(client.call_tool("deep", ()).await.unwrap().text(), "ok");
}
