//! 2026-07-28 as the TypeScript and Python SDKs serve it.

use futures::future::join_all;
use mcp_dial::protocol::{
    CompleteRequest, ElicitResult, LoggingLevel, NotificationKind, RpcError, SubscriptionFilter,
    TaskStatus,
};
use mcp_dial::{Change, Client};
use serde::Deserialize;
use serde_json::json;

use crate::support::{
    INTERVIEW, NOTE, Record, Server, await_change, eventually, host, text, text_after_progress,
};

macro_rules! test_on_both_sdks {
    ($scenario:ident) => {
        test_on!($scenario: typescript_stdio, typescript_http, python_stdio, python_http, python_sse);
    };
}

#[derive(Deserialize)]
struct Sum {
    sum: i64,
}

test_on_both_sdks!(calls_tools);
async fn calls_tools(server: Server) {
    let client = server.connect_with(host().validate_output(true)).await;
    let tools = client.list_tools().await.unwrap();
    assert!(tools.iter().any(|tool| tool.name == "add" && tool.output_schema.is_some()));

    let calls = (0..50).map(|a| client.call_tool("add", json!({"a": a, "b": 100})));
    for (result, expected) in join_all(calls).await.into_iter().zip(100..) {
        assert_eq!(result.unwrap().parse::<Sum>().unwrap().sum, expected);
    }

    let failed = client.call_tool("fail", ()).await.unwrap();
    assert!(failed.is_error() && failed.text().contains("out of order"), "{failed:?}");
}

test_on_both_sdks!(reads_resources_and_prompts);
async fn reads_resources_and_prompts(server: Server) {
    let client = server.connect().await;
    assert_eq!(client.list_resources().await.unwrap()[0].uri, NOTE);
    let templates = client.list_resource_templates().await.unwrap();
    assert_eq!(templates[0].uri_template, "note://people/{name}");
    let read = client.read_resource("note://people/grace").await.unwrap();
    assert_eq!(read.contents[0].text.as_deref(), Some("About grace"));
    let missing = client.read_resource("note://nowhere").await.unwrap_err();
    assert_eq!(missing.rpc().map(|rpc| rpc.code), Some(RpcError::INVALID_PARAMS), "{missing}");

    assert_eq!(client.list_prompts().await.unwrap()[0].name, "greet");
    let prompt = client.get_prompt("greet", json!({"name": "Zoë"})).await.unwrap();
    assert_eq!(prompt.messages[0].content.as_text(), Some("Greet Zoë"));
    let completed = client.complete(CompleteRequest::prompt("greet", "name", "A")).await.unwrap();
    assert_eq!(completed.completion.values, ["Ada", "Alan"]);
}

// Both SDKs refuse a call whose header is missing or differs from the body. Nothing is listed
// here, so the first call has to learn of the header from that refusal.
test_on!(mirrors_arguments_into_headers: typescript_http, python_http);
async fn mirrors_arguments_into_headers(server: Server) {
    let client = server.connect().await;
    for region in ["north", "Zürich 北", " padded ", "two\r\nlines", "=?base64?bm8=?=", ""] {
        assert_eq!(text(client.call_tool("locate", json!({"region": region}))).await, region);
    }
}

test_on_both_sdks!(reports_progress);
async fn reports_progress(server: Server) {
    let client = server.connect().await;
    text_after_progress(client.call_tool("count", json!({"to": 500})), 500).await;
}

test_on_both_sdks!(logs_at_the_level_set);
async fn logs_at_the_level_set(server: Server) {
    let client = server.connect().await;
    let heard = Record::notifications(&client);
    client.set_level(LoggingLevel::Warning).await.unwrap();
    text(client.call_tool("log", ())).await;
    assert!(heard.logged("trouble") && !heard.logged("routine"), "{:?}", heard.all());

    client.set_level(LoggingLevel::Debug).await.unwrap();
    text(client.call_tool("log", ())).await;
    assert!(heard.logged("routine"));
}

test_on_both_sdks!(answers_input_rounds);
async fn answers_input_rounds(server: Server) {
    let client = server.connect().await;
    assert_eq!(text(client.call_tool("interview", ())).await, INTERVIEW);
}

// Over HTTP the TypeScript SDK serves the legacy era without sessions, so it cannot ask there.
test_on!(the_same_handlers_serve_the_legacy_era:
    typescript_stdio, python_stdio, python_http, python_sse);
async fn the_same_handlers_serve_the_legacy_era(server: Server) {
    let client = server.connect_with(host().legacy_protocol_only()).await;
    assert!(!client.protocol_version().unwrap().is_modern());
    assert_eq!(text(client.call_tool("interview", ())).await, INTERVIEW);
}

test_on_both_sdks!(listens);
async fn listens(server: Server) {
    let client = server.connect().await;
    let heard = Record::notifications(&client);
    client.subscribe(NOTE).await.unwrap();
    let filter = SubscriptionFilter::default().tools();
    let listening = client.listen_async(filter.clone(), |error| panic!("{error}"));
    assert_eq!(listening.acknowledged().await.unwrap(), filter.resource(NOTE));

    text(client.call_tool("touch", ())).await;
    eventually("the note is updated", async || heard.updated(NOTE)).await;
    assert!(heard.all().contains(&NotificationKind::ToolListChanged));
}

test_on_both_sdks!(watches);
async fn watches(server: Server) {
    let client = server.connect().await;
    let mut watch =
        client.watch(SubscriptionFilter::default().tools().resource(NOTE)).await.unwrap();
    text(client.call_tool("touch", ())).await;
    await_change(&mut watch, Change::Tools).await;
    await_change(&mut watch, Change::Resource(NOTE.into())).await;
}

test_on_both_sdks!(dropping_a_call_stops_its_work);
async fn dropping_a_call_stops_its_work(server: Server) {
    dropping_stops("work", &server.connect().await).await;
}

test_on!(dropping_a_legacy_call_stops_its_work:
    typescript_stdio, python_stdio, python_http, python_sse);
async fn dropping_a_legacy_call_stops_its_work(server: Server) {
    dropping_stops("work", &server.connect_with(host().legacy_protocol_only()).await).await;
}

test_on!(dropping_a_call_cancels_its_task: typescript_stdio, typescript_http);
async fn dropping_a_call_cancels_its_task(server: Server) {
    dropping_stops("work_as_task", &server.connect().await).await;
}

async fn dropping_stops(tool: &str, client: &Client) {
    tokio::select! {
        result = client.call_tool(tool, ()) => panic!("the work ended by itself: {result:?}"),
        () = await_running(client, "1") => {}
    }
    await_running(client, "0").await;
}

async fn await_running(client: &Client, count: &str) {
    let what = format!("{count} calls are at work");
    eventually(&what, async || text(client.call_tool("running", ())).await == count).await;
}

test_on!(waits_for_a_task_that_asks_for_input: typescript_stdio, typescript_http);
async fn waits_for_a_task_that_asks_for_input(server: Server) {
    let asked = Record::default();
    let record = asked.clone();
    let builder = Client::builder().on_elicitation(move |request, _| {
        record.push(request.message);
        async { Ok(ElicitResult::accept(json!({"name": "Grace"}))) }
    });
    let client = server.connect_with(builder).await;
    assert_eq!(text(client.call_tool("greet_as_task", ())).await, "Hello, Grace");
    assert_eq!(asked.all(), ["Who are you?"]);
}

test_on!(a_task_outlives_its_handle_and_client: typescript_http);
async fn a_task_outlives_its_handle_and_client(server: Server) {
    let first = server.connect().await;
    let handle = first.call_tool_as_task("greet_as_task", ()).await.unwrap();
    let id = handle.id().unwrap().to_owned();
    drop(handle);
    first.close().await.unwrap();

    let second = server.connect().await;
    assert_eq!(second.get_task(&id).await.unwrap().status, TaskStatus::InputRequired);
    let task = second.wait_for_task(&id, std::time::Duration::from_secs(1)).await.unwrap();
    assert_eq!(task.status, TaskStatus::Completed);
    assert_eq!(text(second.task_result(&id)).await, "Hello, Ada");
}
