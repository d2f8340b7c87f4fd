//! Every official example decodes and encodes back to the same JSON.
//!
//! The crate has no public type for a JSON-RPC envelope. So of a response or a notification, all
//! but `jsonrpc` and `id` goes through a type, and a client's request is made with a real client
//! and compared as it was sent. The results that the client handles by itself have no public type
//! either, and go through a real client too.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::fs;
use std::path::{Path, PathBuf};

use mcp_dial::Client;
use mcp_dial::protocol::*;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::peer::Peer;
use super::{read_json, spec_path};
use crate::support::bounded;

#[tokio::test]
#[ignore = "needs the specification: use e2e/interop/run"]
async fn all_survive_a_round_trip() {
    let mut checked = 0;
    for folder in entries(&spec_path("2026-07-28/examples")) {
        let name = folder.file_name().unwrap().to_str().unwrap();
        for file in entries(&folder) {
            println!("{}", file.display());
            let example = read_json(&file);
            let again = match (name, client_method(name)) {
                (_, Some(method)) => bounded(as_sent(method, &example)).await,
                ("InputRequiredResult", _) => bounded(as_understood(&example)).await,
                ("ListRootsResult", _) => bounded(as_offered(&example)).await,
                _ if name.starts_with("SubscriptionsListenResult") => {
                    // It says nothing that the client could give back.
                    bounded(ends_a_listen(example.get("result").unwrap_or(&example))).await;
                    example.clone()
                }
                _ => round_trip(name, &example),
            };
            assert_eq!(again, example);
            checked += 1;
        }
    }
    assert_eq!(checked, 129);
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path())
}

fn decode<T: DeserializeOwned>(json: &Value) -> T {
    serde_json::from_str(&json.to_string()).unwrap()
}

fn encode(value: &impl Serialize) -> Value {
    serde_json::from_str(&serde_json::to_string(value).unwrap()).unwrap()
}

/// A member that no field claims would survive too, in `extra`, and hide a misspelt field. Only
/// `resultType`, which the client reads by itself, belongs there.
fn through<T: Serialize + DeserializeOwned + Debug>(example: &Value) -> Value {
    let value: T = decode(example);
    let shown = format!("{value:?}");
    for extra in shown.split("extra: {").skip(1) {
        let members = extra.split('}').next().unwrap();
        let is_result_type = members.starts_with(r#""resultType""#) && !members.contains(',');
        assert!(members.is_empty() || is_result_type, "no field holds {members}");
    }
    encode(&value)
}

/// Puts `contents` in the envelope of `example`.
fn enveloped(example: &Value, mut contents: Value) -> Value {
    for key in ["jsonrpc", "id"] {
        if let Some(value) = example.get(key) {
            contents[key] = value.clone();
        }
    }
    contents
}

fn round_trip(name: &str, example: &Value) -> Value {
    match name {
        "AudioContent" | "EmbeddedResource" | "ImageContent" | "ResourceLink" | "TextContent"
        | "ToolResultContent" | "ToolUseContent" => {
            assert!(!matches!(decode(example), Content::Other(_)));
            through::<Content>(example)
        }
        "BlobResourceContents" | "TextResourceContents" => through::<ResourceContents>(example),
        "CallToolResult" => through::<CallToolResult>(example),
        "CancelledNotificationParams" => through::<Cancelled>(example),
        "ClientCapabilities" => through::<ClientCapabilities>(example),
        "CompleteResult" => through::<CompleteResult>(example),
        "CreateMessageRequestParams" => through::<CreateMessageRequest>(example),
        "CreateMessageResult" => through::<CreateMessageResult>(example),
        "DiscoverResult" => through::<DiscoverResult>(example),
        "ElicitRequestFormParams" | "ElicitRequestURLParams" => through::<ElicitRequest>(example),
        "ElicitResult" => through::<ElicitResult>(example),
        "GetPromptResult" => through::<GetPromptResult>(example),
        "InputRequests" => through::<BTreeMap<String, InputRequest>>(example),
        "ListPromptsResult" => through::<ListPromptsResult>(example),
        "ListResourceTemplatesResult" => through::<ListResourceTemplatesResult>(example),
        "ListResourcesResult" => through::<ListResourcesResult>(example),
        "ListToolsResult" => through::<ListToolsResult>(example),
        "LoggingMessageNotificationParams" => through::<LogMessage>(example),
        "ModelPreferences" => through::<ModelPreferences>(example),
        "ProgressNotificationParams" => through::<Progress>(example),
        "ReadResourceResult" => through::<ReadResourceResult>(example),
        "Resource" => through::<Resource>(example),
        "ResourceUpdatedNotificationParams" => through::<ResourceUpdated>(example),
        "Root" => through::<Root>(example),
        "SamplingMessage" => through::<SamplingMessage>(example),
        "ServerCapabilities" => through::<ServerCapabilities>(example),
        "Tool" => through::<Tool>(example),
        "CreateMessageRequest" => input_request::<CreateMessageRequest>(example),
        "ElicitRequest" => input_request::<ElicitRequest>(example),
        "ListRootsRequest" => encode(&decode::<InputRequest>(example)),
        "InputResponses" => input_responses(example),
        _ if name.ends_with("Schema") => form_field(example),
        _ if name.ends_with("Notification") => {
            let notification: Notification = decode(example);
            assert_ne!(notification.kind(), NotificationKind::Other);
            enveloped(example, encode(&notification))
        }
        _ if name.ends_with("Error") => match example.get("error") {
            Some(error) => enveloped(example, json!({"error": through::<RpcError>(error)})),
            None => through::<RpcError>(example),
        },
        _ => {
            let result = name.strip_suffix("Response").expect("no type is known for this example");
            enveloped(example, json!({"result": round_trip(result, &example["result"])}))
        }
    }
}

fn input_request<Params: Serialize + DeserializeOwned + Debug>(example: &Value) -> Value {
    let mut request: InputRequest = decode(example);
    request.params = Some(through::<Params>(&request.params.unwrap().parse().unwrap()).into());
    encode(&request)
}

fn input_responses(example: &Value) -> Value {
    let answer = |answer: &Value| match answer.get("action") {
        Some(_) => through::<ElicitResult>(answer),
        None => through::<CreateMessageResult>(answer),
    };
    example.as_object().unwrap().iter().map(|(key, value)| (key, answer(value))).collect()
}

/// The schema of one field is held by the request for its form.
fn form_field(example: &Value) -> Value {
    let form = ElicitRequest::form("", json!({"type": "object", "properties": {"field": example}}));
    decode::<ElicitRequest>(&encode(&form)).fields()[0].schema.parse().unwrap()
}

/// The method to send, if the examples of this name are a client's requests or their parameters.
fn client_method(name: &str) -> Option<&'static str> {
    Some(match name.strip_suffix("Params").unwrap_or(name) {
        "CallToolRequest" => "tools/call",
        "CompleteRequest" => "completion/complete",
        "DiscoverRequest" => "server/discover",
        "GetPromptRequest" => "prompts/get",
        "ListPromptsRequest" => "prompts/list",
        "ListResourceTemplatesRequest" => "resources/templates/list",
        "ListResourcesRequest" => "resources/list",
        "ListToolsRequest" | "PaginatedRequest" => "tools/list",
        "ReadResourceRequest" => "resources/read",
        "SubscriptionsListenRequest" => "subscriptions/listen",
        _ => return None,
    })
}

/// Makes the request through the client's own method for it, and returns what went on the wire.
async fn as_sent(method: &str, example: &Value) -> Value {
    let params = example.get("params").unwrap_or(example);
    let builder = Client::builder().client_info("ExampleClient", "1.0.0");
    let (client, peer) = Peer::connect(builder, &ProtocolVersion::V2026_07_28).await;
    let string = |key| params[key].as_str().unwrap();
    let cursor = params["cursor"].as_str();
    match method {
        "tools/call" => {
            let mut call = client.call_tool(string("name"), &params["arguments"]);
            if let Some(token) = params["_meta"].get("progressToken") {
                call = call.meta("progressToken", token.clone());
            }
            call.await.map(drop)
        }
        "completion/complete" => {
            let mut request: CompleteRequest = decode(params);
            request.extra.clear();
            client.complete(request).await.map(drop)
        }
        "server/discover" => client.discover().await.map(drop),
        "prompts/get" => client.get_prompt(string("name"), &params["arguments"]).await.map(drop),
        "prompts/list" => client.list_prompts_by_page(cursor).await.map(drop),
        "resources/templates/list" => {
            client.list_resource_templates_by_page(cursor).await.map(drop)
        }
        "resources/list" => client.list_resources_by_page(cursor).await.map(drop),
        "tools/list" => client.list_tools_by_page(cursor).await.map(drop),
        "resources/read" => client.read_resource(string("uri")).await.map(drop),
        _ => client.watch(decode(&params["notifications"])).await.map(drop),
    }
    .unwrap();

    let mut sent = peer.await_message("/method", &method.into()).await;
    // Two things differ by design: the client numbers its requests, and always offers tasks.
    sent["id"] = example["id"].clone();
    let declared = &mut sent["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"];
    let extensions = declared.as_object_mut().unwrap().remove("extensions");
    assert_eq!(extensions, Some(json!({"io.modelcontextprotocol/tasks": {}})));
    if example.get("params").is_some() { sent } else { sent["params"].take() }
}

/// Rebuilds a demand for input from what the client's handlers were asked and what it sent back.
async fn as_understood(example: &Value) -> Value {
    fn asked<T: Serialize + DeserializeOwned + Debug>(method: &str, params: &T) -> Value {
        json!({"method": method, "params": through::<T>(&encode(params))})
    }
    let builder = Client::builder()
        .on_elicitation(|request, _| async move {
            Ok(decode(
                &json!({"action": "decline", "asked": asked("elicitation/create", &request)}),
            ))
        })
        .on_sampling(|request, _| async move {
            let mut answer = CreateMessageResult::new(Role::Assistant, Content::text(""), "model");
            answer.extra.insert("asked".into(), asked("sampling/createMessage", &request));
            Ok(answer)
        });
    let (client, peer) = Peer::connect(builder, &ProtocolVersion::V2026_07_28).await;
    tokio::spawn(client.call_tool("hang", ()));
    peer.reply(&peer.await_message("/method", &"tools/call".into()).await, example);

    let retry = peer.await_message("/params/requestState", &example["requestState"]).await;
    let params = &retry["params"];
    let mut again = json!({"resultType": "input_required", "requestState": params["requestState"]});
    for (key, answer) in params["inputResponses"].as_object().into_iter().flatten() {
        again["inputRequests"][key] = answer["asked"].clone();
    }
    again
}

/// What a client that has the example's roots answers to `roots/list`.
async fn as_offered(example: &Value) -> Value {
    let roots: Vec<Root> = decode(&through::<Vec<Root>>(&example["roots"]));
    let builder = Client::builder().roots(roots);
    let (_client, peer) = Peer::connect(builder, &ProtocolVersion::V2025_11_25).await;
    peer.ask(json!({"method": "roots/list"})).await["result"].take()
}

async fn ends_a_listen(result: &Value) {
    let (client, peer) = Peer::connect(Client::builder(), &ProtocolVersion::V2026_07_28).await;
    let listening = tokio::spawn(client.listen(SubscriptionFilter::new().tools()));
    peer.reply(&peer.await_message("/method", &"subscriptions/listen".into()).await, result);
    listening.await.unwrap().unwrap();
}
