//! Prints the client's CPU time for some work, and for ten times as much. It judges no timing.

use std::time::Duration;

use bytes::Bytes;
use futures::future::try_join_all;
use mcp_dial::protocol::{ElicitResult, ProtocolVersion, SubscriptionFilter};
use mcp_dial::{Client, json};
use serde_json::Value;

use crate::support::Wire;
use crate::support::process::thread_cpu_time;
use crate::support::scripted::{
    EVENTS, Headers, JSON, TEXT_END, line, reply, scripted, text_start,
};

/// Large messages come in chunks of this size, as they would from a network.
const CHUNK: usize = 16 * 1024;
const LEGACY: ProtocolVersion = ProtocolVersion::V2025_11_25;

#[tokio::test]
#[ignore = "a measurement"]
async fn ten_times_the_work() {
    let big = async |client: &Client, chunks| {
        assert_eq!(client.call_tool("t", ()).await.unwrap().text().len(), chunks * CHUNK);
    };
    let event = |request: &Value, chunks| {
        [vec!["data: ".into()], big_text(request, chunks), vec!["\n".into()]].concat()
    };
    compare("JSON body, 16 KiB chunks", Wire::Streamable, JSON, 384, big_text, big).await;
    compare("event, 16 KiB chunks", Wire::Streamable, EVENTS, 384, event, big).await;
    compare("line, 16 KiB chunks", Wire::Lines, JSON, 384, big_text, big).await;

    let call = async |client: &Client, _| drop(client.call_tool("t", ()).await.unwrap());
    let many_lines = |request: &Value, lines| {
        let response = reply(request, json!({}));
        vec!["data: \n".repeat(lines).into(), "data: ".into(), response, "\n".into()]
    };
    compare("lines in one event", Wire::Streamable, EVENTS, 100_000, many_lines, call).await;

    let hear = async |client: &Client, count| {
        let (report, heard) = std::sync::mpsc::channel();
        client.on_notification(move |_| _ = report.send(()));
        call(client, count).await;
        assert_eq!(heard.try_iter().count(), count);
    };
    let as_lines = |request: &Value, count| notifications(request, count, "", "");
    let as_events = |request: &Value, count| notifications(request, count, "data: ", "\n");
    compare("notifications as lines", Wire::Lines, JSON, 20_000, as_lines, hear).await;
    compare("notifications as events", Wire::Streamable, EVENTS, 20_000, as_events, hear).await;

    let list = async |client: &Client, pages| {
        assert_eq!(client.list_tools().await.unwrap().len(), pages);
    };
    compare("pages", Wire::Lines, JSON, 1_000, page, list).await;

    let at_once = async |client: &Client, calls| {
        let calls = (0..calls).map(|_| tokio::spawn(client.call_tool("t", ())));
        assert!(try_join_all(calls).await.unwrap().iter().all(Result::is_ok));
    };
    let empty = |request: &Value, _| vec![reply(request, json!({}))];
    compare("concurrent calls", Wire::Lines, JSON, 5_000, empty, at_once).await;

    let all_fail = async |client: &Client, calls| {
        let calls = (0..calls).map(|_| tokio::spawn(client.call_tool("t", ())));
        let outcomes = try_join_all(calls).await.unwrap();
        assert!(outcomes.iter().all(|outcome| outcome.as_ref().is_err_and(|e| e.rpc().is_some())));
    };
    let nameless = |_: &Value, _| {
        vec![line(json!({"jsonrpc": "2.0", "id": null, "error": {"code": 1, "message": "busy"}}))]
    };
    compare("errors without an id", Wire::Lines, JSON, 500, nameless, all_fail).await;

    // The answer to the server's request carries the call's id, and lets the call finish.
    let asks_first = |message: &Value, _| match message["id"].as_str() {
        None => {
            let params = json!({"message": "Sure?", "requestedSchema": {"type": "object"}});
            let id = message["id"].to_string();
            let method = "elicitation/create";
            vec![line(json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}))]
        }
        Some(id) => vec![reply(&json!({"id": id.parse::<u64>().unwrap()}), json!({}))],
    };
    compare_in(LEGACY, "calls that are each asked", Wire::Lines, JSON, 400, asks_first, at_once)
        .await;

    let watch = async |client: &Client, count| {
        let uris = (0..count).map(|number| format!("file:///{number}"));
        let filter = uris.fold(SubscriptionFilter::new(), SubscriptionFilter::resource);
        drop(client.watch(filter).await.unwrap());
    };
    compare_in(LEGACY, "watched resources", Wire::Lines, JSON, 1_000, empty, watch).await;
}

async fn compare(
    what: &str,
    wire: Wire,
    headers: Headers,
    amount: usize,
    script: fn(&Value, usize) -> Vec<Bytes>,
    work: impl AsyncFn(&Client, usize),
) {
    compare_in(ProtocolVersion::V2026_07_28, what, wire, headers, amount, script, work).await;
}

async fn compare_in(
    version: ProtocolVersion,
    what: &str,
    wire: Wire,
    headers: Headers,
    amount: usize,
    script: fn(&Value, usize) -> Vec<Bytes>,
    work: impl AsyncFn(&Client, usize),
) {
    let mut best = [Duration::MAX; 2];
    for (amount, best) in [amount, 10 * amount].into_iter().zip(&mut best) {
        for _ in 0..5 {
            let transport = scripted(wire, headers, move |request, _| script(request, amount));
            let decline = async |_, _| Ok(ElicitResult::decline());
            let client = Client::builder().on_elicitation(decline).max_server_requests(10_000);
            let client = client.build(transport.await);
            client.resume(version.clone()).await.unwrap();
            let start = thread_cpu_time();
            work(&client, amount).await;
            *best = (thread_cpu_time() - start).min(*best);
        }
    }
    let [once, tenfold] = best;
    let ratio = tenfold.div_duration_f64(once);
    println!("{what:26}{amount:>7}: {once:>8.1?}, times ten: {tenfold:>8.1?}, ratio {ratio:.1}");
}

fn big_text(request: &Value, chunks: usize) -> Vec<Bytes> {
    [vec![text_start(request)], vec!["a".repeat(CHUNK).into(); chunks], vec![TEXT_END]].concat()
}

fn notifications(request: &Value, count: usize, before: &str, after: &str) -> Vec<Bytes> {
    let frame = |message: Bytes| [before.as_bytes(), &message, after.as_bytes()].concat();
    let params = json!({"level": "info", "data": "working"});
    let log = line(json!({"jsonrpc": "2.0", "method": "notifications/message", "params": params}));
    vec![frame(log).repeat(count).into(), frame(reply(request, json!({}))).into()]
}

fn page(request: &Value, pages: usize) -> Vec<Bytes> {
    let page: usize = request["params"]["cursor"].as_str().map_or(1, |n| n.parse().unwrap());
    let next = (page < pages).then(|| (page + 1).to_string());
    let tools = json!([{"name": format!("tool{page}")}]);
    vec![reply(request, json!({"tools": tools, "nextCursor": next, "ttlMs": 60_000}))]
}
