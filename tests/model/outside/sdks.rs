//! Hands definitions and results to `sdks_test.py`, which checks them against each provider's
//! Python SDK and documented rules.

use mcp_dial::json;
use mcp_dial::model::{Converter, Definitions, Provider, Toolbox};
use mcp_dial::protocol::Tool;
use serde_json::Value;
use tokio::process::Command;

use crate::generator::Generator;
use crate::support::{self, awkward_tools, giving, message, setting, tool};
use crate::{converter, messages, streams};

/// One request's tools, the model's message and the answer to it.
fn case(provider: Provider, tools: &Definitions, message: &Value, replies: &[Value]) -> Value {
    json!({"provider": provider.to_string(), "tools": tools, "message": message, "replies": replies})
}

async fn turn(toolbox: &Toolbox, provider: Provider, calls: &[(&str, Value)]) -> Value {
    let (tools, message) = (toolbox.definitions().await.unwrap(), message(provider, calls));
    let turn = toolbox.run(&message).await.unwrap();
    let failed = turn.outcomes.iter().filter(|it| it.result.is_err()).map(|it| &it.tool_name);
    assert!(failed.clone().all(|name| name == "unknown"), "{:?}", failed.collect::<Vec<_>>());
    case(provider, &tools, &message, &turn.messages)
}

fn definitions_of(tools: &[Tool]) -> Vec<Value> {
    let each = |&provider| {
        let one =
            move |tools| case(provider, &Definitions::new(provider, tools), &Value::Null, &[]);
        tools.chunks(100).map(one)
    };
    Provider::ALL.iter().flat_map(each).collect()
}

async fn check(cases: Vec<Value>) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, json!(cases).to_string()).unwrap();
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/e2e/model/sdks_test.py");
    let mut python = Command::new(setting("MCP_DIAL_PROVIDERS_PYTHON"));
    assert!(python.args(["-B", script]).arg(file.path()).status().await.unwrap().success());
}

#[tokio::test]
#[ignore = "needs Python and Node"]
async fn real_servers() {
    let hub = support::real_servers().await;
    let calls = [
        ("all__echo", json!({"message": "hi"})),
        ("all__get-tiny-image", json!({})),
        ("all__get-resource-links", json!({"count": 2})),
        ("all__get-resource-reference", json!({"resourceType": "Blob", "resourceId": 2})),
        ("all__get-structured-content", json!({"location": "Chicago"})),
        ("all__get-annotated-message", json!({"messageType": "error", "includeImage": true})),
        ("all__get-sum", json!({"a": "wrong"})),
        ("unknown", json!({})),
    ];
    let mut cases = Vec::new();
    for &provider in Provider::ALL {
        cases.push(turn(&Toolbox::new(hub.clone(), provider), provider, &calls).await);
        let searching = Toolbox::new(hub.clone(), provider).search_above(0);
        cases.push(turn(&searching, provider, &[("search_tools", json!({"query": "time"}))]).await);
    }
    hub.close().await;
    check(cases).await;
}

#[tokio::test]
#[ignore = "needs Python"]
async fn generated_schemas_and_every_kind_of_result() {
    let generated = (0..400).map(|seed| {
        let mut random = Generator::new(seed);
        let mut schema = random.tool_schema();
        if seed % 2 == 1 {
            random.damage(&mut schema);
        }
        let start = ["", "t", "fs.", "ü ", &"n".repeat(130)][random.below(5)].to_owned();
        tool(&format!("{start}{seed}"), &"Does it. ".repeat(random.below(3) * 100), schema)
    });
    let nest = |inner, _| json!({"type": "object", "properties": {"a": {"type": ["array", "null"], "items": inner}}});
    let deep = tool("deep", "Deep.", (0..12).fold(json!({"type": "string"}), nest));
    let mut cases =
        definitions_of(&generated.chain([deep]).chain(awkward_tools()).collect::<Vec<_>>());

    let calls: Vec<_> = messages::samples().into_iter().map(|result| ("give", result)).collect();
    for &provider in Provider::ALL {
        let toolbox = giving(provider).allow_media(|_| true);
        cases.push(turn(&toolbox, provider, &calls).await);
    }
    check(cases).await;
}

#[tokio::test]
#[ignore = "needs Python"]
async fn streams_and_sampling_requests() {
    let mut cases = Vec::new();
    for &provider in Provider::ALL {
        let (events, response) = streams::sample(provider);
        let request = Converter::new(provider).sampling_request(&converter::request());
        cases.push(json!({
            "provider": provider.to_string(), "events": events, "response": response, "request": request,
        }));
    }
    check(cases).await;
}

/// For a larger set of tools than this project can ship.
#[tokio::test]
#[ignore = "needs Python, and a JSON list of tools in MCP_DIAL_TOOLS"]
async fn tools_of_a_file() {
    let tools = std::fs::read(setting("MCP_DIAL_TOOLS")).unwrap();
    check(definitions_of(&serde_json::from_slice::<Vec<Tool>>(&tools).unwrap())).await;
}
