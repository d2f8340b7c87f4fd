//! Listing and calling, on every transport and in both eras.

mod input;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use mcp_dial::futures::StreamExt;
use mcp_dial::protocol::{
    LoggingLevel, NotificationKind, ProtocolVersion, RpcError, SubscriptionFilter,
};
use mcp_dial::server::{error_result_with_cause, json_result, text_result};
use mcp_dial::{Change, Client, json};
use serde::{Deserialize, Serialize};

use crate::support::*;

#[tokio::test]
async fn every_revision_lists_and_calls() {
    let server = server();
    let url = server.start_http("127.0.0.1:0").await.unwrap();
    for version in ProtocolVersion::SUPPORTED {
        let builder = Client::builder().protocol_version(version.clone());
        let client = builder.connect(url.clone()).await.unwrap();
        assert_eq!(client.protocol_version().as_ref(), Some(version));
        assert_eq!(client.server_info().unwrap().name, "test");
        assert_eq!(client.list_tools().await.unwrap()[0].name, "echo");
        assert_eq!(client.call_tool("echo", json!({"text": "a\nb"})).await.unwrap().text(), "a\nb");
        client.ping().await.unwrap();
    }
}

#[tokio::test]
async fn failures_are_results_that_a_model_can_read() {
    let server = server();
    add(&server, "fails", |_| async { Ok(text_result("x".parse::<u8>()?.to_string())) });
    add(&server, "explains", |_| async { Ok(error_result_with_cause("no report", "disk full")) });
    add(&server, "garbles", |_| async { Ok(json_result(BTreeMap::from([([1], 2)]))) });
    add(&server, "needs", |call| async move { Ok(text_result(call.arg_str_required("city")?)) });
    add(&server, "panics", |_| async { panic!("a secret") });
    for client in everywhere(&server, Client::builder()).await {
        for (tool, arguments, message) in [
            ("fails", json!({}), "invalid digit found in string"),
            ("explains", json!({}), "no report: disk full"),
            ("garbles", json!({}), "cannot encode the result: key must be a string"),
            ("needs", json!({}), "the argument `city` is required, as a string"),
            ("panics", json!({}), "the tool's handler panicked"),
            ("echo", json!({}), r#"invalid arguments: "text" is a required property"#),
            (
                "echo",
                json!({"text": 1}),
                r#"invalid arguments: at /text: 1 is not of type "string""#,
            ),
        ] {
            let result = client.call_tool(tool, arguments).await.unwrap();
            assert_eq!((result.is_error(), &*result.text()), (true, message));
        }
        let unknown = client.call_tool("absent", ()).await.unwrap_err();
        assert_eq!(unknown.rpc().unwrap().code, RpcError::INVALID_PARAMS);
    }
}

#[tokio::test]
async fn typed_tools_derive_both_schemas() {
    #[derive(Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
    struct Point {
        x: i32,
        y: i32,
    }
    let server = server();
    let flip = |Point { x, y }, _| async move { Ok(Point { x: y, y: x }) };
    server.add_typed_tool("flip", "Flips.", flip).unwrap();
    server.add_typed_tool("list", "Lists.", |p: Point, _| async move { Ok([p.x, p.y]) }).unwrap();
    for version in ERAS {
        let client = local(&server, Client::builder(), version.clone()).await;
        let tools = client.list_tools().await.unwrap();
        let schema: serde_json::Value = tools[1].output_schema.as_ref().unwrap().parse().unwrap();
        assert_eq!(schema["required"], json!(["x", "y"]));
        let flipped = client.call_tool("flip", Point { x: 1, y: 2 }).await.unwrap();
        assert_eq!(flipped.parse::<Point>().unwrap(), Point { x: 2, y: 1 });
        assert!(client.call_tool("flip", json!({"x": 1})).await.unwrap().is_error());

        // Only 2026-07-28 has structured results that are not objects.
        let listed = client.call_tool("list", Point { x: 1, y: 2 }).await.unwrap();
        assert_eq!(tools[2].output_schema.is_some(), version.is_modern());
        assert_eq!(listed.structured_content.is_some(), version.is_modern());
        assert_eq!(listed.parse::<[i32; 2]>().unwrap(), [1, 2]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn ten_thousand_progress_reports_arrive_in_order_before_the_result() {
    let server = server();
    add(&server, "count", |call| async move {
        for step in 0..10_000 {
            call.progress(step.into(), None).await;
        }
        ok(call).await
    });
    for client in everywhere(&server, Client::builder()).await {
        let seen = Arc::new(Mutex::new(Vec::new()));
        let sink = seen.clone();
        let call = client.call_tool("count", ());
        call.on_progress(move |report| sink.lock().unwrap().push(report.progress)).await.unwrap();
        assert!(seen.lock().unwrap().iter().copied().eq((0..10_000).map(f64::from)));
    }
}

#[tokio::test]
async fn a_handler_logs_from_the_level_asked_for_and_reads_meta() {
    let server = server();
    add(&server, "talk", |call| async move {
        call.log(LoggingLevel::Info, "quiet").await;
        call.log(LoggingLevel::Error, call.meta()["tenant"].clone()).await;
        ok(call).await
    });
    for client in everywhere(&server, Client::builder()).await {
        let seen = Arc::new(Mutex::new(Vec::new()));
        let sink = seen.clone();
        client.on_notification(move |notification| {
            if let NotificationKind::Log(line) = notification.kind() {
                sink.lock().unwrap().push(line.data);
            }
        });
        client.set_level(LoggingLevel::Warning).await.unwrap();
        client.call_tool("talk", ()).meta("tenant", "blue").await.unwrap();
        assert_eq!(*seen.lock().unwrap(), [json!("blue")]);
    }
}

#[tokio::test]
async fn a_dropped_call_cancels_its_handler() {
    let server = server();
    let stall = Stall::added_to(&server);
    for client in everywhere(&server, Client::builder()).await {
        let call = tokio::spawn(client.call_tool("stall", ()));
        stall.started.next().await;
        call.abort();
        stall.cancelled.next().await;
        client.ping().await.unwrap();
    }
}

#[tokio::test]
async fn changes_to_the_tool_list_are_announced() {
    let server = server();
    for client in everywhere(&server, Client::builder()).await {
        let mut changes = client.watch(SubscriptionFilter::new().tools()).await.unwrap();
        if !server.remove_tool("extra") {
            add(&server, "extra", ok);
        }
        assert!(matches!(soon(changes.next()).await, Some(Ok(Change::Tools))));
    }
}
