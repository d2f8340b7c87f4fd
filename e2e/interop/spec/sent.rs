//! Every kind of message that the client sends fits the schema of the revision in use.

use std::collections::{BTreeMap, BTreeSet};

use mcp_dial::protocol::ProtocolVersion::{self, *};
use mcp_dial::protocol::{CompleteRequest, LoggingLevel, SubscriptionFilter};
use mcp_dial::{Client, ClientBuilder};
use serde_json::{Value, json};

use super::peer::{Peer, input_requests};
use super::{read_json, spec_path};
use crate::support::{NOTE, bounded, host};

/// What a client may send and this one never does: it reports no progress on a server's request,
/// and does not run one as a task.
const NEVER_SENT: [&str; 2] = ["notifications/progress", "notifications/tasks/status"];

struct Schema(Value);

impl Schema {
    fn load(folder: &str) -> Self {
        Self(read_json(&spec_path(folder).join("schema.json")))
    }

    fn section(&self) -> &str {
        if self.0.get("$defs").is_some() { "$defs" } else { "definitions" }
    }

    fn definition(&self, name: &str) -> &Value {
        &self.0[self.section()][name]
    }

    fn check(&self, name: &str, instance: &Value) {
        let mut root = self.0.clone();
        root["allOf"] = json!([{"$ref": format!("#/{}/{name}", self.section())}]);
        let validator = jsonschema::options().should_validate_formats(true).build(&root).unwrap();
        if let Err(error) = validator.validate(instance) {
            panic!("not a valid {name}, at {}: {error}\n{instance}", error.instance_path());
        }
    }

    /// The name of each request and notification that a client may send, by its method.
    fn client_messages(&self) -> BTreeMap<&str, &str> {
        let members = ["ClientRequest", "ClientNotification"].into_iter().flat_map(|union| {
            match self.definition(union)["anyOf"].as_array() {
                Some(members) => members.iter().map(referenced_name).collect(),
                None => vec![union],
            }
        });
        let method = |name| self.definition(name)["properties"]["method"]["const"].as_str();
        members.map(|name| (method(name).unwrap(), name)).collect()
    }
}

fn referenced_name(member: &Value) -> &str {
    member["$ref"].as_str().unwrap().rsplit('/').next().unwrap()
}

async fn make_common_requests(client: &Client, peer: &Peer) {
    client.set_level(LoggingLevel::Notice).await.unwrap();
    client.ping().await.unwrap();
    for cursor in [None, Some("next")] {
        client.list_tools_by_page(cursor).await.unwrap();
        client.list_prompts_by_page(cursor).await.unwrap();
        client.list_resources_by_page(cursor).await.unwrap();
        client.list_resource_templates_by_page(cursor).await.unwrap();
    }
    client.call_tool("plain", ()).await.unwrap();
    let call = client.call_tool("plain", json!({"a": 1})).meta("com.example/tenant", "blue");
    call.on_progress(|_| {}).await.unwrap();
    client.get_prompt("plain", ()).await.unwrap();
    client.get_prompt("plain", json!({"a": "1"})).await.unwrap();
    client.read_resource(NOTE).await.unwrap();
    client.complete(CompleteRequest::prompt("plain", "a", "")).await.unwrap();
    client.complete(CompleteRequest::resource("note://{day}", "day", "to")).await.unwrap();
    client.subscribe(NOTE).await.unwrap();
    client.unsubscribe(NOTE).await.unwrap();
    client.root_list_changes().await.unwrap();

    let hang = json!("hang");
    tokio::select! {
        result = client.call_tool("hang", ()) => panic!("the peer answered: {result:?}"),
        _ = peer.await_message("/params/name", &hang) => {}
    }
    peer.await_message("/method", &json!("notifications/cancelled")).await;

    let filter = SubscriptionFilter::default().tools().prompts().resources().resource(NOTE);
    drop(client.watch(filter).await.unwrap());
}

async fn run_a_task(client: &Client) {
    client.call_tool("task", ()).await.unwrap();
    client.get_task("t").await.unwrap();
    client.task_result("t").await.unwrap();
    client.cancel_task("t").await.unwrap();
}

/// Checks each request and notification, and that they cover all that the schema lets a client
/// send. Those that the schema does not know are returned.
fn check_sent(schema: &Schema, messages: Vec<Value>) -> Vec<Value> {
    let definitions = schema.client_messages();
    let mut unsent: BTreeSet<_> = definitions.keys().filter(|m| !NEVER_SENT.contains(m)).collect();
    let mut unknown = Vec::new();
    for message in messages {
        schema.check("JSONRPCMessage", &message);
        let Some(method) = message["method"].as_str() else { continue };
        if let Some((method, name)) = definitions.get_key_value(method) {
            schema.check(name, &message);
            unsent.remove(method);
        } else {
            unknown.push(message);
        }
    }
    assert!(unsent.is_empty(), "never sent: {unsent:?}");
    unknown
}

/// Returns the messages that the revision does not define.
async fn check_legacy(builder: ClientBuilder, version: &ProtocolVersion) -> Vec<Value> {
    let schema = Schema::load(version.as_str());
    let (client, peer) = Peer::connect(builder, version).await;
    assert_eq!(client.protocol_version().as_ref(), Some(version));
    make_common_requests(&client, &peer).await;
    if *version == V2025_11_25 {
        run_a_task(&client).await;
        client.list_tasks_by_page(Some("next")).await.unwrap();
    }

    for (name, request) in input_requests().as_object().unwrap() {
        // Elicitation came with 2025-06-18.
        if !schema.definition(name).is_null() {
            schema.check(name, &peer.ask(request.clone()).await["result"]);
        }
    }
    schema.check("EmptyResult", &peer.ask(json!({"method": "ping"})).await["result"]);
    assert_eq!(peer.ask(json!({"method": "unheard/of"})).await["error"]["code"], -32601);
    check_sent(&schema, peer.received())
}

#[tokio::test]
#[ignore = "needs the specification: use e2e/interop/run"]
async fn in_each_legacy_revision() {
    for version in [V2024_11_05, V2025_03_26, V2025_06_18, V2025_11_25] {
        println!("pinned to {version}");
        let pinned = host().protocol_version(version.clone());
        assert_eq!(bounded(check_legacy(pinned, &version)).await, [Value::Null; 0]);

        println!("falling back to {version}");
        let unknown = bounded(check_legacy(host(), &version)).await;
        let [probe] = &unknown[..] else { panic!("more than the probe is foreign: {unknown:?}") };
        Schema::load(V2026_07_28.as_str()).check("DiscoverRequest", probe);
    }
}

#[tokio::test]
#[ignore = "needs the specification: use e2e/interop/run"]
async fn in_the_modern_revision_and_its_tasks_extension() {
    let messages = bounded(async {
        let (client, peer) = Peer::connect(host(), &V2026_07_28).await;
        make_common_requests(&client, &peer).await;
        client.call_tool("ask", ()).await.unwrap();
        client.get_prompt("ask", ()).await.unwrap();
        run_a_task(&client).await;
        drop(client.watch(SubscriptionFilter::default().task("t")).await.unwrap());
        peer.received()
    })
    .await;
    let (core, tasks) = (Schema::load(V2026_07_28.as_str()), Schema::load("tasks-extension"));

    let answers: Vec<_> =
        messages.iter().filter_map(|m| m.pointer("/params/inputResponses")).collect();
    let answers: Vec<_> = answers.iter().flat_map(|round| round.as_object().unwrap()).collect();
    assert_eq!(answers.len(), 9, "three answers each for the tool, the prompt and the task");
    for (name, answer) in answers {
        core.check(name, answer);
    }

    let last_listen = messages.iter().rfind(|m| m["method"] == "subscriptions/listen").unwrap();
    let filter = &last_listen["params"]["notifications"];
    assert_eq!(filter["taskIds"], json!(["t"]));
    tasks.check("TaskSubscriptionNotifications", filter);

    let mut sent = BTreeSet::new();
    for message in check_sent(&core, messages) {
        let name = match message["method"].as_str().unwrap() {
            "tasks/get" => "GetTaskRequest",
            "tasks/update" => "UpdateTaskRequest",
            "tasks/cancel" => "CancelTaskRequest",
            _ => panic!("neither the revision nor the extension defines {message}"),
        };
        tasks.check(name, &message);
        core.check("RequestParams", &message["params"]);
        let declared = &message["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"];
        tasks.check(
            "TasksExtensionCapability",
            &declared["extensions"]["io.modelcontextprotocol/tasks"],
        );
        sent.insert(name);
    }
    assert_eq!(sent.len(), 3, "only {sent:?} were sent");
}
