//! Against llama.cpp and a small real model, which `.ci/live` starts. The model gets values wrong,
//! so these tests are about form.

use mcp_dial::model::Provider::{self, *};
use mcp_dial::model::{Converter, Definitions, Reply, ResponseStream, Status, Toolbox};
use mcp_dial::protocol::{Content, CreateMessageRequest, Role, SamplingMessage, Tool};
use mcp_dial::{Client, Stdio, json, reqwest};
use serde_json::Value;

use crate::messages::PNG;
use crate::support::{awkward_tools, client_of, echoing, message, real_servers, setting, tool};

const PROVIDERS: [Provider; 4] = [OpenAiChat, OpenAiChatStrict, OpenAiResponses, Anthropic];

async fn post(provider: Provider, body: &Value) -> reqwest::Response {
    let path = match provider {
        OpenAiResponses => "responses",
        Anthropic => "messages",
        _ => "chat/completions",
    };
    let http = reqwest::Client::builder().no_proxy().build().unwrap();
    let request = http.post(format!("{}/v1/{path}", setting("MCP_DIAL_LIVE_URL")));
    request.header("content-type", "application/json").body(body.to_string()).send().await.unwrap()
}

fn body(
    provider: Provider,
    history: &[Value],
    tools: &Definitions,
    must_call: bool,
    tokens: u32,
) -> Value {
    let (messages, limit, choice) = match (provider, must_call) {
        (OpenAiResponses, true) => ("input", "max_output_tokens", json!("required")),
        (OpenAiResponses, false) => ("input", "max_output_tokens", json!("none")),
        (Anthropic, true) => ("messages", "max_tokens", json!({"type": "any"})),
        (Anthropic, false) => ("messages", "max_tokens", json!({"type": "none"})),
        (_, true) => ("messages", "max_tokens", json!("required")),
        (_, false) => ("messages", "max_tokens", json!("none")),
    };
    json!({messages: history, limit: tokens, "tools": tools, "tool_choice": choice, "temperature": 0})
}

async fn ask(toolbox: &Toolbox, provider: Provider, mut body: Value, streams: bool) -> Reply {
    body["stream"] = streams.into();
    let mut response = post(provider, &body).await;
    if !streams {
        return toolbox.read(&response.text().await.unwrap()).await.unwrap();
    }
    let (mut stream, mut shown) = (ResponseStream::new(provider), String::new());
    while let Some(bytes) = response.chunk().await.unwrap() {
        shown += &stream.push_bytes(&bytes).unwrap();
    }
    let reply = toolbox.read(&stream.finish().unwrap()).await.unwrap();
    assert_eq!(shown, reply.text);
    reply
}

/// Has the model call `add` within so many tokens, and gives the first call's status and result.
/// The endpoint must then take the history, and answer.
async fn round_trip(provider: Provider, streams: bool, tokens: u32) -> (Status, String) {
    let properties = json!({"a": {"enum": [2]}, "b": {"enum": [3]}});
    let add = tool("add", "Adds.", json!({"properties": properties, "required": ["a", "b"]}));
    let toolbox = Toolbox::new(client_of(&echoing([add])), provider);
    let tools = toolbox.definitions().await.unwrap();
    let mut history = vec![json!({"role": "user", "content": "Add 2 and 3."})];

    let reply =
        ask(&toolbox, provider, body(provider, &history, &tools, true, tokens), streams).await;
    let outcomes = toolbox.execute_all(&reply.calls, std::future::pending::<()>()).await;
    let turn = toolbox.answer(reply, outcomes);
    history.extend(turn.history());
    let answer = ask(&toolbox, provider, body(provider, &history, &tools, false, 5), streams).await;
    assert!(!answer.text.is_empty() || !answer.calls.is_empty(), "{provider}: {answer:?}");
    let first = &turn.outcomes[0];
    (first.status(), first.result.as_ref().map_or_else(|it| it.to_string(), |it| it.text().into()))
}

#[tokio::test]
#[ignore = "needs .ci/live"]
async fn a_call_goes_there_and_back_streamed_and_not() {
    for (provider, streams) in PROVIDERS.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        // The model does not stop after its first call, and the limit cuts off its second.
        let expected = (Status::Succeeded, r#"add {"a":2,"b":3}"#.to_owned());
        assert_eq!(round_trip(provider, streams, 44).await, expected, "{provider}, {streams}");
    }
}

#[tokio::test]
#[ignore = "needs .ci/live"]
async fn a_call_that_is_cut_off_is_not_run_and_the_conversation_goes_on() {
    for (provider, streams) in PROVIDERS.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        let (status, why) = round_trip(provider, streams, 18).await;
        assert_eq!(status, Status::Failed, "{provider}, {streams}: {why}");
    }
}

#[tokio::test]
#[ignore = "needs .ci/live"]
async fn a_sampling_request_is_answered() {
    for provider in PROVIDERS {
        let question = SamplingMessage::new(Role::User, Content::text("Tell me a long story."));
        let mut request = CreateMessageRequest::new([question], 4);
        request.system_prompt = Some("Be kind.".into());
        let converter = Converter::new(provider);
        let mut body = converter.sampling_request(&request);
        body["temperature"] = 0.into();
        let response = post(provider, &body).await.text().await.unwrap();
        let result = converter.sampling_result(&request, &response, "unknown").unwrap();
        let text = result.content.blocks()[0].as_text().unwrap();
        assert!((1..60).contains(&text.len()) && result.model.contains("smol"), "{result:?}");
    }
}

/// llama.cpp can answer with status 200 after a grammar has failed, so this reads its log too.
async fn refusal(provider: Provider, tools: &Value) -> Option<String> {
    let log = || std::fs::read(setting("MCP_DIAL_LIVE_LOG")).unwrap();
    let before = log().len();
    let history = [json!({"role": "user", "content": "Hi"})];
    let mut body = body(provider, &history, &Definitions::new(provider, []), true, 1);
    body["tools"] = tools.clone();
    let response = post(provider, &body).await;
    let (status, text) = (response.status(), response.text().await.unwrap());
    let logged = String::from_utf8_lossy(&log()[before..]).to_lowercase();
    let is_refused = !status.is_success()
        || ["error", "failed", "incomplete"].iter().any(|it| logged.contains(it));
    is_refused.then(|| format!("{text}\n{logged:.2000}"))
}

async fn filesystem(folder: &std::path::Path) -> Client {
    let arguments = [setting("MCP_DIAL_FILESYSTEM"), folder.display().to_string()];
    Client::connect(Stdio::command("node").args(arguments)).await.unwrap()
}

#[tokio::test]
#[ignore = "needs .ci/live"]
async fn every_definition_is_accepted() {
    let (hub, folder) = (real_servers().await, tempfile::tempdir().unwrap());
    let mut tools = [awkward_tools(), hub.tools().to_vec()].concat();
    tools.extend(filesystem(folder.path()).await.list_tools().await.unwrap());
    hub.close().await;
    let strings = [
        json!({"pattern": "^\\d{4}$"}),
        json!({"pattern": "^[a-z0-9_-]{1,100}(\\.[a-z]{2,8}|x)?$"}),
        json!({"pattern": "^([a-z]{1,10}-){1,10}$"}),
        json!({"minLength": 100, "maxLength": 100}),
    ];
    tools.extend(strings.into_iter().enumerate().map(|(n, mut string)| {
        string["type"] = "string".into();
        let list = json!({"type": "array", "items": string, "maxItems": 100});
        tool(&format!("string_{n}"), "A tool.", json!({"properties": {"p": list}}))
    }));
    let other = tool("other", "A tool.", json!({}));
    for provider in PROVIDERS {
        for some in tools.chunks(16) {
            let definitions = Definitions::new(provider, some.iter().chain([&other]));
            assert_eq!(definitions.iter().len(), some.len() + 1);
            let names = Vec::from_iter(some.iter().map(|tool| &tool.name));
            assert_eq!(refusal(provider, &json!(definitions)).await, None, "{provider}: {names:?}");
        }
    }
    println!("{} definitions were accepted on each of {} APIs", tools.len(), PROVIDERS.len());
}

#[tokio::test]
#[ignore = "needs .ci/live"]
async fn the_same_schemas_are_refused_without_their_repairs() {
    let as_sent = |Tool { name, input_schema, .. }: &Tool| json!({"type": "function", "function": {"name": name, "parameters": input_schema}});
    let tools = awkward_tools();
    for name in ["int64_max", "unanchored_pattern", "big_max_length"] {
        let pair = tools.iter().filter(|tool| tool.name == name || tool.name == "control");
        assert!(refusal(OpenAiChat, &pair.map(as_sent).collect()).await.is_some(), "{name}");
    }
}

#[tokio::test]
#[ignore = "needs .ci/live"]
async fn the_filesystem_server_loses_no_edit_and_its_image_is_sent_once() {
    let folder = tempfile::tempdir().unwrap();
    let (notes, image) = (folder.path().join("notes"), folder.path().join("a.png"));
    std::fs::write(&image, PNG).unwrap();
    let toolbox = Toolbox::new(filesystem(folder.path()).await, OpenAiChat);
    let edit = |old, new| {
        ("edit_file", json!({"path": notes, "edits": [{"oldText": old, "newText": new}]}))
    };
    let calls = [edit("one", "1"), edit("two", "2"), ("read_media_file", json!({"path": image}))];
    for _ in 0..10 {
        std::fs::write(&notes, "one two").unwrap();
        let turn = toolbox.run(&message(OpenAiChat, &calls)).await.unwrap();
        assert_eq!(std::fs::read_to_string(&notes).unwrap(), "1 2");
        assert_eq!(turn.messages[2]["content"], "[Attached: image/png]");
    }
}
