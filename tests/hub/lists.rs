//! How a hub keeps its lists current, and routes prompts and resources.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::StreamExt;
use mcp_dial::config::Config;
use mcp_dial::hub::{Event, Hub};
use serde_json::{Value, json};
use tokio::time::timeout;
use wiremock::{Mock, MockServer, Request, ResponseTemplate};

use crate::common::reflecting;
use crate::{config, names, until};

/// A 2026-07-28 server that answers each method from an object. A number there is an HTTP status,
/// `"never"` is no answer, and a string for `subscriptions/listen` is a notification to send.
struct Scripted {
    server: MockServer,
    answers: Arc<Mutex<Value>>,
}

impl Scripted {
    async fn start(name: &'static str, capabilities: Value, mut answers: Value) -> Self {
        answers["server/discover"] = json!({
            "supportedVersions": ["2026-07-28"], "capabilities": capabilities, "instructions": name,
        });
        let (server, answers) = (MockServer::start().await, Arc::new(Mutex::new(answers)));
        let script = answers.clone();
        let answer = move |request: &Request| {
            let request: Value = request.body_json().unwrap();
            let (method, params) = (request["method"].as_str().unwrap(), &request["params"]);
            let key = params["cursor"].as_str().unwrap_or(method);
            let mut reply = json!({"jsonrpc": "2.0", "id": request["id"]});
            match (method, script.lock().unwrap()[key].clone()) {
                (_, Value::Number(status)) => {
                    return ResponseTemplate::new(status.as_u64().unwrap() as u16);
                }
                (_, never) if never == "never" => {
                    return ResponseTemplate::new(200).set_delay(Duration::from_secs(600));
                }
                (_, Value::String(notice)) => {
                    let meta = json!({"io.modelcontextprotocol/subscriptionId": request["id"]});
                    let params = json!({"_meta": meta, "notifications": params["notifications"]});
                    let events = ["notifications/subscriptions/acknowledged", &notice].map(|it| {
                        format!(
                            "data: {}\n\n",
                            json!({"jsonrpc": "2.0", "method": it, "params": params})
                        )
                    });
                    return ResponseTemplate::new(200)
                        .set_body_raw(events.concat(), "text/event-stream");
                }
                ("resources/read", _) => {
                    reply["result"] = json!({"contents": [{"uri": params["uri"], "text": name}]})
                }
                ("prompts/get", _) => {
                    let description = format!("{name} {} {}", params["name"], params["arguments"]);
                    reply["result"] = json!({"messages": [], "description": description});
                }
                (_, Value::Null) => reply["error"] = json!({"code": -32601, "message": "no"}),
                (_, result) => reply["result"] = result,
            }
            ResponseTemplate::new(200).set_body_json(reply)
        };
        Mock::given(wiremock::matchers::any()).respond_with(answer).mount(&server).await;
        Self { server, answers }
    }

    fn set(&self, method: &str, answer: Value) {
        self.answers.lock().unwrap()[method] = answer;
    }

    fn entry(&self) -> Value {
        json!({"url": self.server.uri()})
    }

    async fn count(&self, method: &str) -> usize {
        let requests = self.server.received_requests().await.unwrap();
        requests.iter().filter(|it| it.body_json::<Value>().unwrap()["method"] == method).count()
    }
}

#[tokio::test]
async fn a_list_without_announcements_is_fetched_again_after_its_ttl() {
    let tools = |ttl: u64| json!({"tools/list": {"tools": [{"name": "old"}], "ttlMs": ttl}});
    let short = Scripted::start("short", json!({"tools": {}}), tools(100)).await;
    let long = Scripted::start("long", json!({"tools": {}}), tools(u64::MAX)).await;
    let hub = Hub::connect(config(json!({"short": short.entry(), "long": long.entry()}))).await;
    short.set("second", json!({"tools": [{"name": "new"}]}));
    short.set(
        "tools/list",
        json!({"tools": [{"name": "old"}], "nextCursor": "second", "ttlMs": 100}),
    );
    until(&hub, || names(&hub) == ["long__old", "short__old", "short__new"]).await;
    short.set("tools/list", json!({"tools": []}));
    until(&hub, || names(&hub) == ["long__old"]).await;
    assert_eq!(long.count("tools/list").await, 1);
}

#[tokio::test]
async fn a_first_listen_that_fails_is_tried_again() {
    let answers = json!({"tools/list": {"tools": []}, "subscriptions/listen": 500});
    let server = Scripted::start("a", json!({"tools": {"listChanged": true}}), answers).await;
    let (heard, mut notifications) = tokio::sync::mpsc::unbounded_channel();
    let builder =
        Hub::builder().on_notification(move |_, it| drop(heard.send(it.method().to_owned())));
    let hub = builder.connect(config(json!({"a": server.entry()}))).await;
    let subscribed = async {
        while server.count("subscriptions/listen").await == 0 {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        server.set("tools/list", json!({"tools": [{"name": "new"}]}));
        server.set("subscriptions/listen", json!("notifications/tools/list_changed"));
        while notifications.recv().await.unwrap() != "notifications/tools/list_changed" {}
    };
    timeout(Duration::from_secs(30), subscribed).await.unwrap();
    until(&hub, || names(&hub) == ["a__new"]).await;
}

#[tokio::test]
async fn prompts_have_merged_names_and_their_changes_are_events() {
    let has = json!({"prompts": {"listChanged": true}, "resources": {"listChanged": true}});
    let answers = json!({
        "prompts/list": {"prompts": [{"name": "code review"}]},
        "resources/list": {"resources": []},
        "subscriptions/listen": "notifications/prompts/list_changed",
    });
    let (a, b) = (
        Scripted::start("a", has.clone(), answers.clone()).await,
        Scripted::start("b", has, answers).await,
    );
    let hub = Hub::connect(config(json!({"a": a.entry(), "b": b.entry()}))).await;
    until(&hub, || hub.prompts().len() == 2).await;
    let name = hub.prompts().remove(1).name;
    assert!(name.starts_with("b__code_review_"), "{name}");
    assert_eq!(hub.route_prompt(&name).unwrap().name(), "code review");
    let got = hub.get_prompt(&name, json!({"x": "1"})).await.unwrap();
    assert_eq!(got.description.unwrap(), r#"b "code review" {"x":"1"}"#);
    assert!(hub.get_prompt("b__none", ()).await.unwrap_err().to_string().contains("no prompt"));
    assert_eq!(hub.instructions()["b"], "b");

    let mut events = hub.watch();
    while futures::FutureExt::now_or_never(events.next()).is_some() {}
    let mut next = async || timeout(Duration::from_secs(30), events.next()).await.unwrap().unwrap();
    b.set("prompts/list", json!({"prompts": []}));
    assert!(matches!(next().await, Event::Prompts { server, .. } if server == "b"));
    a.set("resources/list", json!({"resources": [{"uri": "a:new"}]}));
    assert!(matches!(next().await, Event::Resources { server, .. } if server == "a"));
    assert_eq!((hub.prompts().len(), &*hub.resources()["a"][0].uri), (1, "a:new"));
}

#[tokio::test]
async fn a_uri_goes_to_the_server_that_lists_it_or_has_the_closest_template() {
    let start = async |name, uris: &[&str], templates: &[&str]| {
        let uris = Vec::from_iter(uris.iter().map(|uri| json!({"uri": uri})));
        let templates = Vec::from_iter(templates.iter().map(|it| json!({"uriTemplate": it})));
        let answers = json!({
            "resources/list": {"resources": uris},
            "resources/templates/list": {"resourceTemplates": templates},
        });
        Scripted::start(name, json!({"resources": {}}), answers).await
    };
    let costly = format!("slow:{}!", "{+a}x".repeat(50));
    let a = start(
        "a",
        &["both:x", "file:///docs/own"],
        &["file:///{+path}", "db://{table}/rows{?limit,from}", &costly],
    )
    .await;
    let b = start(
        "b",
        &["both:x"],
        &["file:///docs/{name}", "git://repo{/path*}{.type}{#line}", "bad:{open", "tree://{path*}"],
    )
    .await;
    let hub = Hub::connect(config(json!({"a": a.entry(), "b": b.entry()}))).await;
    until(&hub, || hub.resource_templates().len() == 2).await;
    for (uri, server) in [
        ("file:///docs/own", "a"),
        ("file:///docs/é", "b"),
        ("file:///docs/deep/er", "a"),
        ("db://users/rows", "a"),
        ("db://users/rows?limit=1&from=2", "a"),
        ("git://repo", "b"),
        ("tree://deep/er", "b"),
        ("git://repo/src/lib.rs#3", "b"),
    ] {
        let read = hub.read_resource(uri).await.unwrap();
        assert_eq!(read.contents[0].text.as_deref(), Some(server), "{uri}");
    }
    let long = format!("slow:{}", "x".repeat(2000));
    for uri in ["db://a/b/rows", "db://users/rowsX", "git://repository", "bad:{open", "", &long] {
        assert!(hub.route_resource(uri).unwrap_err().to_string().contains("no server"), "{uri}");
    }
    let error = hub.read_resource("both:x").await.unwrap_err();
    assert!(error.to_string().contains(r#"both "a" and "b""#) && !error.may_have_run(), "{error}");
}

#[tokio::test]
async fn prompts_and_resources_that_fail_or_hang_cost_no_tools_and_come_later() {
    let answers = json!({"tools/list": {"tools": [{"name": "t"}]}, "prompts/list": 500, "resources/list": "never"});
    let server =
        Scripted::start("a", json!({"tools": {}, "prompts": {}, "resources": {}}), answers).await;
    let hub = Hub::connect(config(json!({"a": server.entry()}))).await;
    assert_eq!(names(&hub), ["a__t"]);
    server.set("prompts/list", json!({"prompts": [{"name": "p"}]}));
    until(&hub, || hub.prompts().len() == 1).await;
    assert!(hub.states()["a"].is_ready());
}

#[tokio::test]
async fn a_client_that_was_reconnected_is_still_followed_and_heard_once() {
    let heard = Arc::new(AtomicUsize::new(0));
    let count = heard.clone();
    let hub = Hub::builder()
        .on_notification(move |_, _| _ = count.fetch_add(1, SeqCst))
        .start(Config::default());
    let server = reflecting("a", &[]);
    let client = mcp_dial::Client::builder().legacy_protocol_only();
    hub.add_client("a", client.build(mcp_dial::InProcess::new(server.clone())));
    for _ in 0..20 {
        hub.reconnect("a");
        hub.settled().await;
    }
    let schema = mcp_dial::server::JsonSchema::new();
    server.add_tool_fn("t", "T.", schema, |_| std::future::pending()).unwrap();
    until(&hub, || names(&hub) == ["a__t"]).await;
    assert_eq!(heard.load(SeqCst), 1);
}
