//! A server whose requests a `Backend` answers.

use std::sync::{Arc, Mutex};

use mcp_dial::futures::future::join_all;
use mcp_dial::futures::stream::{self, BoxStream, StreamExt};
use mcp_dial::protocol::{
    InputRequest, LogMessage, LoggingLevel, Notification, Progress, RawJson, RpcError,
    SubscriptionFilter, TaskSupport,
};
use mcp_dial::server::{
    Backend, Caller, Description, JsonSchema, Request, Server, ServerOptions, ToolDefinition,
};
use mcp_dial::{Client, async_trait, json};
use serde_json::Value;
use tokio::sync::{Barrier, mpsc};

use crate::raw::*;
use crate::support::*;

#[derive(Default)]
struct Relay {
    heard: Option<mpsc::UnboundedSender<String>>,
    together: Option<Barrier>,
}

fn raw(json: String) -> RawJson {
    serde_json::from_str(&json).unwrap()
}

fn question() -> InputRequest {
    let mut question = InputRequest::new("elicitation/create");
    question.params = Some(json!({"message": "hm", "requestedSchema": JsonSchema::new()}).into());
    question
}

#[async_trait]
impl Backend for Relay {
    async fn describe(&self, caller: &Caller) -> Result<Description, RpcError> {
        let mut description = Description::default();
        description.capabilities =
            serde_json::from_value(json!({"tools": {"listChanged": true}})).unwrap();
        description.instructions = Some(format!("session: {}", caller.session().is_some()));
        Ok(description)
    }

    async fn handle(&self, request: Request) -> Result<RawJson, RpcError> {
        let arguments = request.raw_param("arguments").map_or("{}", |raw| raw.get());
        match (request.method(), request.name()) {
            ("tools/list", _) => Ok(json!({"tools": []}).into()),
            ("x/custom", _) => Ok(request.raw_params().clone()),
            (_, "echo") => Ok(raw(format!(r#"{{"content":[],"structuredContent":{arguments}}}"#))),
            (_, "hold") => request.count_memory(2 << 20).map(|()| json!({"content": []}).into()),
            (_, "grow") => request.count_result(2 << 20).map(|()| json!({"content": []}).into()),
            (_, "mebibyte") => {
                let counted = request.count_result(1100 << 10);
                self.together.as_ref().unwrap().wait().await;
                counted.map(|()| json!({"content": []}).into())
            }
            (_, "leave") => {
                let session = request.caller().session().unwrap();
                assert_eq!((session.idle_time(), session.has_hung_up()), (None, false));
                session.close();
                std::future::pending().await
            }
            (_, "fail") => Err(serde_json::from_str(arguments).unwrap()),
            (_, "ask") => request.ask(question()).await.map_err(|it| it.detail().cloned().unwrap()),
            (_, "burst") => {
                (1..=5000).for_each(|n| request.offer_progress(Progress::new("theirs", n)));
                let log = RawJson::new(&LogMessage::new(LoggingLevel::Error, json!("done"))).ok();
                request.offer_notification(Notification::new("notifications/message", log));
                Ok(json!({"content": []}).into())
            }
            (_, "rounds") => Ok(match request.request_state().zip(request.input_responses()) {
                Some((state, answers)) => {
                    json!({"content": [], "state": state, "answers": answers})
                }
                None => json!({
                    "resultType": "input_required",
                    "inputRequests": {"theirs": question()},
                    "requestState": "upstream",
                }),
            }
            .into()),
            (_, "job") => {
                let tool = ToolDefinition::new("job", "A.", JsonSchema::new());
                request.admit(tool.task_support(TaskSupport::Optional).tool()).await?;
                request.set_task_status("halfway");
                std::future::pending().await
            }
            _ => Err(RpcError::new(RpcError::METHOD_NOT_FOUND, "unknown")),
        }
    }

    async fn watch(
        &self,
        _: &Caller,
        _: SubscriptionFilter,
    ) -> Result<BoxStream<'static, Notification>, RpcError> {
        let changed = |list| Notification::new(format!("notifications/{list}/list_changed"), None);
        Ok(stream::iter([changed("prompts"), changed("tools")]).boxed())
    }

    fn notified(&self, caller: &Caller, notification: Notification) {
        let (Some(heard), Some(session)) = (self.heard.clone(), caller.session().cloned()) else {
            return;
        };
        tokio::spawn(async move {
            heard.send(notification.method().into()).unwrap();
            heard.send(session.ask(question()).await.unwrap().to_string()).unwrap();
            session.closed().await;
            heard.send("closed".into()).unwrap();
        });
    }
}

fn relay() -> Server<Relay> {
    Server::from_backend("relay", "1", Relay::default())
}

#[tokio::test]
async fn arguments_and_results_pass_as_bytes_and_errors_whole() {
    const EXACT: &str = r#"{"z": 123456789012345678901, "a":1.10}"#;
    let server = relay();
    let mut client = Lines::new(&server);
    for params in [json!({}), modern_params(json!({}))] {
        let with = |name: &str, arguments: Value| {
            let mut params = params.clone();
            (params["name"], params["arguments"]) = (name.into(), arguments);
            params
        };
        let call = request(1, "tools/call", with("echo", json!("HERE"))).to_string();
        client.send(call.replace(r#""HERE""#, EXACT)).await;
        let line = client.line().await;
        assert!(line.contains(EXACT), "{line}");

        let error = json!({"code": 7, "message": "no", "data": {"why": [1]}});
        assert_eq!(client.call("tools/call", with("fail", error.clone())).await["error"], error);
        assert_eq!(client.call("x/custom", with("any", json!(1))).await["result"]["name"], "any");
    }
}

#[tokio::test]
async fn a_burst_is_coalesced_and_its_last_report_arrives() {
    for client in everywhere(&relay(), Client::builder()).await {
        let seen = Arc::new(Mutex::new(Vec::new()));
        let sink = seen.clone();
        let call = client.call_tool("burst", ());
        call.on_progress(move |report| sink.lock().unwrap().push(report.progress)).await.unwrap();
        let seen = seen.lock().unwrap();
        assert!(seen.is_sorted() && seen.len() < 5000);
        assert_eq!(seen.last(), Some(&5000.0));
    }
}

#[tokio::test]
async fn a_question_gives_the_clients_own_error_or_the_missing_capability() {
    let server = relay();
    let refused = Lines::new(&server).call("tools/call", json!({"name": "ask"})).await;
    assert_eq!(refused["error"]["code"], RpcError::MISSING_CLIENT_CAPABILITY);

    let mut client = Lines::initialized(&server, "2025-11-25").await;
    assert_eq!(
        client.call("logging/setLevel", json!({"level": "debug"})).await["result"],
        json!({})
    );
    client.send(request(9, "tools/call", json!({"name": "ask"}))).await;
    let error = json!({"code": -1, "message": "rejected", "data": 1});
    loop {
        match client.next().await {
            asked if asked["method"] == "elicitation/create" => {
                client.send(json!({"jsonrpc": "2.0", "id": asked["id"], "error": error})).await;
            }
            response if response["id"] == 9 => break assert_eq!(response["error"], error),
            _ => {}
        }
    }
}

#[tokio::test]
async fn a_backends_own_round_passes_inside_signed_state() {
    let replica = || relay().with_options(ServerOptions::new().request_state_key("k"));
    let call = modern_params(json!({"name": "rounds"}));
    let first = Lines::new(&replica()).call("tools/call", call.clone()).await;
    assert_ne!(first["result"]["requestState"], "upstream");
    let last = Lines::new(&replica()).call("tools/call", next_round(call, &first, "yes")).await;
    assert_eq!(last["result"]["state"], "upstream");
    assert_eq!(last["result"]["answers"]["theirs"]["content"]["word"], "yes");
}

#[tokio::test]
async fn a_listener_gets_what_was_agreed_until_the_backends_stream_ends() {
    let asked = json!({"notifications": {"toolsListChanged": true, "promptsListChanged": true}});
    let (before, response) =
        Lines::new(&relay()).exchange("subscriptions/listen", modern_params(asked)).await;
    assert_eq!(before[0]["params"]["notifications"], json!({"toolsListChanged": true}));
    assert_eq!(
        (before.len(), &before[1]["method"]),
        (2, &json!("notifications/tools/list_changed"))
    );
    assert_eq!(response["result"]["resultType"], "complete");
}

#[tokio::test]
async fn a_tasks_status_reaches_its_session() {
    let mut client = Lines::initialized(&relay(), "2025-11-25").await;
    client.send(request(1, "tools/call", json!({"name": "job", "task": {}}))).await;
    while client.next().await["params"]["statusMessage"] != "halfway" {}
}

#[tokio::test]
async fn a_backend_hears_asks_and_outlasts_a_session() {
    let (heard, mut hearing) = mpsc::unbounded_channel();
    let server = Server::from_backend("relay", "1", Relay { heard: Some(heard), together: None });
    let url = server.start_http("127.0.0.1:0").await.unwrap();
    let modern = Client::connect(url.clone()).await.unwrap();
    assert_eq!(modern.instructions().unwrap(), "session: false");

    let client = shouting().legacy_protocol_only().connect(url).await.unwrap();
    assert_eq!(client.instructions().unwrap(), "session: true");
    assert_eq!(soon(hearing.recv()).await.unwrap(), "notifications/initialized");
    assert!(soon(hearing.recv()).await.unwrap().contains("HM"));
    client.close().await.unwrap();
    assert_eq!(soon(hearing.recv()).await.unwrap(), "closed");
}

#[tokio::test]
async fn a_hundred_results_of_a_mebibyte_fit_at_once_by_default() {
    let relay = Relay { heard: None, together: Some(Barrier::new(100)) };
    let url = Server::from_backend("test", "1", relay).start_http("127.0.0.1:0").await.unwrap();
    let calls = (0..100).map(|_| reply(modern_call(&url, json!({"name": "mebibyte"}))));
    for reply in soon(join_all(calls)).await {
        assert_eq!(reply["result"]["content"], json!([]), "{reply}");
    }
}

#[tokio::test]
async fn a_backend_can_count_its_own_memory() {
    for (limit, fits) in [(1 << 20, false), (16 << 20, true)] {
        let options = ServerOptions::new().max_buffered_bytes(limit);
        let server = Server::from_backend("test", "1", Relay::default()).with_options(options);
        let url = server.start_http("127.0.0.1:0").await.unwrap();
        for name in ["hold", "grow"] {
            let reply = reply(modern_call(&url, json!({"name": name}))).await;
            assert_eq!(reply.to_string().contains("max_buffered_bytes"), !fits, "{reply}");
        }
    }
}

#[tokio::test]
async fn a_backend_can_end_a_session() {
    let server = Server::from_backend("test", "1", Relay::default());
    let leave = request(1, "tools/call", json!({"name": "leave"}));
    let url = server.start_http("127.0.0.1:0").await.unwrap();
    let id = open_session(&url).await;
    soon(status(post(&url, &leave).header("mcp-session-id", &id))).await;
    assert_eq!(status(post(&url, &leave).header("mcp-session-id", &id)).await, 404);

    let mut pipe = Lines::initialized(&server, "2025-11-25").await;
    pipe.send(leave).await;
    while let line @ [_, ..] = pipe.line().await.as_bytes() {
        assert!(str::from_utf8(line).unwrap().contains("list_changed"));
    }
}
