//! Each limit on size or count admits input up to it, and names itself for input past it.

use bytes::Bytes;
use mcp_dial::protocol::ElicitResult;
use mcp_dial::{Client, ErrorKind, Result, json};
use serde_json::Value;

use crate::support::scripted::{
    EVENTS, JSON, TEXT_END, line, reply, resumed, scripted, text_start,
};
use crate::support::{Wire, unless_it_hangs};

#[track_caller]
fn assert_refused<T>(outcome: Result<T>, limit: &str) {
    let error = outcome.err().unwrap_or_else(|| panic!("input past {limit} was admitted"));
    assert!(error.kind() == ErrorKind::Limit && error.to_string().contains(limit), "{error:?}");
}

fn amount(request: &Value) -> usize {
    request["params"]["arguments"]["amount"].as_u64().unwrap_or_default() as usize
}

async fn ask_for(client: &Client, amount: usize) -> Result<()> {
    unless_it_hangs(client.call_tool("t", json!({"amount": amount}))).await.map(drop)
}

#[tokio::test]
async fn message_size_to_the_byte() {
    const LIMIT: usize = 100_000;
    let framings = [
        (Wire::Streamable, JSON, "", ""),
        (Wire::Streamable, EVENTS, "data: ", "\n\n"),
        (Wire::Lines, JSON, "", "\n"),
    ];
    for (wire, headers, before, after) in framings {
        let transport = scripted(wire, headers, move |request, _| {
            let (start, end) = (text_start(request), TEXT_END.slice(..TEXT_END.len() - 1));
            let Some(room) = amount(request).checked_sub(start.len() + end.len()) else {
                return Vec::new();
            };
            vec![before.into(), start, "a".repeat(room).into(), end, after.into()]
        });
        let client = resumed(Client::builder().max_message_size(LIMIT), transport.await).await;
        assert_refused(ask_for(&client, LIMIT + 1).await, "max_message_size");
        ask_for(&client, LIMIT).await.unwrap();
    }
}

#[tokio::test]
async fn nesting() {
    for member in ["structuredContent", "unknown"] {
        let transport = scripted(Wire::Lines, JSON, move |request, _| {
            // These members stay text, so their levels count from their own start.
            let levels = amount(request);
            let nest = "[".repeat(levels) + &"]".repeat(levels);
            let id = &request["id"];
            vec![format!("{{\"result\":{{\"{member}\":{nest}}},\"id\":{id}}}\n").into()]
        });
        let client = resumed(Client::builder(), transport.await).await;
        assert_refused(ask_for(&client, 128).await, "nesting limit of 128");
        assert_refused(ask_for(&client, 1_000_000).await, "nesting limit of 128");
        ask_for(&client, 127).await.unwrap();
    }
}

#[tokio::test]
async fn pages() {
    let list = async |pages: u64| {
        let transport = scripted(Wire::Lines, JSON, move |request, _| {
            let page = request["params"]["cursor"].as_str().map_or(1, |n| n.parse().unwrap());
            let next = (page < pages).then(|| (page + 1).to_string());
            vec![reply(request, json!({"tools": [{"name": "t"}], "nextCursor": next}))]
        });
        let client = resumed(Client::builder().max_pages(20), transport.await).await;
        unless_it_hangs(client.list_tools()).await
    };
    assert_eq!(list(20).await.unwrap().len(), 20);
    assert_refused(list(21).await, "max_pages");
}

#[tokio::test]
async fn input_rounds() {
    let transport = scripted(Wire::Lines, JSON, |request, _| {
        let done = request["params"]["requestState"].as_str().map_or(0, str::len);
        let question = json!({"method": "elicitation/create", "params": {"message": "Again?"}});
        let again = json!({
            "resultType": "input_required",
            "inputRequests": {"again": question},
            "requestState": "x".repeat(done + 1),
        });
        vec![reply(request, if done < amount(request) { again } else { json!({"content": []}) })]
    });
    let builder = Client::builder().on_elicitation(|_, _| async { Ok(ElicitResult::decline()) });
    let client = resumed(builder, transport.await).await;
    assert_refused(ask_for(&client, 11).await, "max_input_round_trips");
    ask_for(&client, 10).await.unwrap();
}

#[tokio::test]
async fn server_requests() {
    let (report, mut answers) = tokio::sync::mpsc::unbounded_channel();
    let transport = scripted(Wire::Lines, JSON, move |message, _| {
        if message.get("method").is_none() {
            let _ = report.send(message.clone());
        }
        let (method, params) = ("elicitation/create", json!({"message": "Well?"}));
        let ask =
            |id| line(json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}));
        (1..=amount(message)).map(ask).collect::<Vec<Bytes>>()
    });
    let builder = Client::builder().on_elicitation(|_, _| std::future::pending());
    let client = resumed(builder, transport.await).await;
    let refusal = tokio::select! {
        outcome = ask_for(&client, 65) => panic!("the call ended: {outcome:?}"),
        answer = answers.recv() => answer.unwrap(),
    };
    assert_eq!(refusal["id"], 65);
    assert!(refusal["error"]["message"].as_str().unwrap().contains("max_server_requests"));
}
