//! The legacy era as the reference server, server-everything, serves it.

use futures::TryStreamExt;
use mcp_dial::protocol::{
    CompleteRequest, Content, ElicitMode, ElicitResult, LoggingLevel, SubscriptionFilter,
    TaskStatus,
};
use mcp_dial::{Change, Client, ErrorKind, StreamableHttp};
use serde_json::{Value, json};

use crate::support::{ROOT, Record, Server, await_change, eventually, text, text_after_progress};

pub const FEATURES: &str = "demo://resource/static/document/features.md";
pub const STARTUP: &str = "demo://resource/static/document/startup.md";

macro_rules! test_on_each_transport {
    ($scenario:ident) => {
        test_on!($scenario: everything_stdio, everything_http, everything_sse);
    };
}

pub async fn assert_echoes(client: &Client) {
    let message = "Zoë\n北 🦀";
    let echo = text(client.call_tool("echo", json!({"message": message}))).await;
    assert_eq!(echo, format!("Echo: {message}"));
}

test_on_each_transport!(calls_tools);
async fn calls_tools(server: Server) {
    let client = server.connect_with(Client::builder().validate_output(true)).await;
    let tools: Vec<_> = client.iter_tools().try_collect().await.unwrap();
    assert!(tools.iter().any(|tool| tool.name == "echo"));
    assert!(client.instructions().is_some());
    assert_echoes(&client).await;

    let weather = client.call_tool("get-structured-content", json!({"location": "Chicago"}));
    assert_eq!(weather.await.unwrap().parse::<Value>().unwrap()["humidity"], 82);
    let picture = client.call_tool("get-tiny-image", ()).await.unwrap();
    assert!(picture.content.iter().any(|block| matches!(block, Content::Image(_))));
    let links = client.call_tool("get-resource-links", json!({"count": 2})).await.unwrap();
    assert!(links.content.iter().any(|block| matches!(block, Content::ResourceLink(_))));
    assert!(client.call_tool("get-sum", json!({"a": "one"})).await.unwrap().is_error());
}

test_on_each_transport!(reads_resources_and_prompts);
async fn reads_resources_and_prompts(server: Server) {
    let client = server.connect().await;
    assert!(client.list_resources().await.unwrap().iter().any(|found| found.uri == FEATURES));
    assert!(client.read_resource(FEATURES).await.unwrap().contents[0].text.is_some());
    assert_eq!(client.list_resource_templates().await.unwrap().len(), 2);
    let binary = client.read_resource("demo://resource/dynamic/blob/1").await.unwrap();
    assert!(binary.contents[0].blob.is_some());

    assert!(client.list_prompts().await.unwrap().iter().any(|found| found.name == "args-prompt"));
    let prompt = client.get_prompt("args-prompt", json!({"city": "Oslo"})).await.unwrap();
    assert!(prompt.messages[0].content.as_text().unwrap().contains("Oslo"));
    let request = CompleteRequest::prompt("completable-prompt", "department", "Eng");
    assert_eq!(client.complete(request).await.unwrap().completion.values, ["Engineering"]);
}

test_on_each_transport!(reports_progress);
async fn reports_progress(server: Server) {
    let client = server.connect().await;
    let arguments = json!({"duration": 0.1, "steps": 100});
    text_after_progress(client.call_tool("trigger-long-running-operation", arguments), 100).await;
}

// The server logs each subscription at the level `info`.
test_on_each_transport!(logs_at_the_level_set);
async fn logs_at_the_level_set(server: Server) {
    let client = server.connect().await;
    let heard = Record::notifications(&client);
    client.set_level(LoggingLevel::Warning).await.unwrap();
    client.subscribe(FEATURES).await.unwrap();
    client.set_level(LoggingLevel::Info).await.unwrap();
    client.subscribe(STARTUP).await.unwrap();
    eventually("the second subscription is logged", async || heard.logged(STARTUP)).await;
    assert!(!heard.logged(FEATURES));
}

test_on_each_transport!(answers_requests_for_input);
async fn answers_requests_for_input(server: Server) {
    let client = server.connect().await;
    let form = text(client.call_tool("trigger-elicitation-request", ())).await;
    assert!(form.contains(r#""name": "Ada""#), "{form}");
    assert!(form.contains(r#""integer": 42"#), "the schema's default is missing: {form}");

    let sample = text(client.call_tool("trigger-sampling-request", json!({"prompt": "tea"}))).await;
    assert!(sample.contains("Hello, Resource trigger-sampling-request context: tea"), "{sample}");

    let roots = text(client.call_tool("get-roots-list", ())).await;
    assert!(roots.contains(ROOT), "{roots}");
}

test_on_each_transport!(elicits_by_url);
async fn elicits_by_url(server: Server) {
    let asked = Record::default();
    let record = asked.clone();
    let capabilities = serde_json::from_value(json!({"elicitation": {"url": {}}})).unwrap();
    let builder =
        Client::builder().client_capabilities(capabilities).on_elicitation(move |request, _| {
            record.push((request.mode, request.url));
            async { Ok(ElicitResult::decline()) }
        });
    let client = server.connect_with(builder).await;

    // The address is only shown to the handler. Nothing opens it.
    let url = "https://example.invalid/consent";
    let outcome = text(client.call_tool("trigger-url-elicitation", json!({"url": url}))).await;
    assert!(outcome.contains("declined"), "{outcome}");
    assert_eq!(asked.all(), [(Some(ElicitMode::Url), Some(url.to_owned()))]);

    let by_error = json!({"url": url, "errorPath": true});
    let error = client.call_tool("trigger-url-elicitation", by_error).await.unwrap_err();
    assert_eq!(error.rpc().unwrap().required_elicitations().unwrap().len(), 1);
}

test_on_each_transport!(watches_a_resource);
async fn watches_a_resource(server: Server) {
    let client = server.connect().await;
    let mut watch = client.watch(SubscriptionFilter::default().resource(FEATURES)).await.unwrap();
    text(client.call_tool("toggle-subscriber-updates", ())).await;
    await_change(&mut watch, Change::Resource(FEATURES.into())).await;

    let refusal = client.listen(SubscriptionFilter::default().tools()).await.unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Unsupported);
}

test_on_each_transport!(waits_for_a_task_that_asks_for_input);
async fn waits_for_a_task_that_asks_for_input(server: Server) {
    let asked = Record::default();
    let record = asked.clone();
    let builder = Client::builder().on_elicitation(move |request, _| {
        record.push(request.message);
        async { Ok(ElicitResult::accept(json!({"interpretation": "snake"}))) }
    });
    let client = server.connect_with(builder).await;
    let query = json!({"topic": "python", "ambiguous": true});
    let report = text(client.call_tool("simulate-research-query", query)).await;
    assert!(report.starts_with("# Research Report: python (snake)"), "{report}");
    assert_eq!(asked.all().len(), 1);
}

test_on_each_transport!(lists_and_cancels_tasks);
async fn lists_and_cancels_tasks(server: Server) {
    let client = server.connect().await;
    // An ambiguous query waits for input, so it cannot finish before it is cancelled.
    let query = json!({"topic": "tea", "ambiguous": true});
    let handle = client.call_tool_as_task("simulate-research-query", query).await.unwrap();
    let id = handle.id().unwrap();
    assert_eq!(client.list_tasks().await.unwrap()[0].task_id, id);
    client.cancel_task(id).await.unwrap();
    assert_eq!(client.get_task(id).await.unwrap().status, TaskStatus::Cancelled);
}

test_on!(joins_a_session_and_ends_it: everything_http);
async fn joins_a_session_and_ends_it(server: Server) {
    let first = server.connect().await;
    let (id, version) = (first.session_id().unwrap(), first.protocol_version().unwrap());
    first.detach().await.unwrap();
    let join = async || {
        let transport = StreamableHttp::new(server.url().unwrap()).unwrap().session(&id);
        let client = Client::builder().healing(false).build(transport);
        client.resume(version.clone()).await.unwrap();
        client
    };

    let second = join().await;
    assert_echoes(&second).await;
    assert_eq!(second.session_id().as_ref(), Some(&id));
    second.close().await.unwrap();

    assert_eq!(join().await.ping().await.unwrap_err().kind(), ErrorKind::SessionExpired);
}

test_on_each_transport!(is_recorded_and_replayed);
async fn is_recorded_and_replayed(mut server: Server) {
    use mcp_dial::record::{Recorder, Replay};

    let host = || {
        Client::builder()
            .on_elicitation(|_, _| async { Ok(ElicitResult::accept(json!({"name": "Ada"}))) })
    };
    let session = async |client: Client| {
        let work =
            client.call_tool("trigger-long-running-operation", json!({"duration": 1, "steps": 3}));
        let worked = text_after_progress(work, 3).await;
        (worked, text(client.call_tool("trigger-elicitation-request", ())).await)
    };
    let file = tempfile::NamedTempFile::new().unwrap();
    let recorder = Recorder::create(&file).unwrap();
    let real = session(server.connect_with(host().on_message(recorder.callback())).await).await;
    recorder.finish().unwrap();
    server.kill().await;

    assert!(real.1.contains("Ada"), "{real:?}");
    assert_eq!(session(host().connect(Replay::open(&file).unwrap()).await.unwrap()).await, real);
}
