use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use futures::StreamExt;
use mcp_dial::config::Config;
use mcp_dial::hub::{Event, Hub, State};
use mcp_dial::protocol::{ElicitRequest, ElicitResult};
use mcp_dial::server::{JsonSchema, Server, text_result};
use mcp_dial::{Client, ErrorKind, InProcess, json};
use serde_json::Value;
use wiremock::{Mock, MockServer, Request, ResponseTemplate};

use crate::common::reflecting;
use crate::{client_of, config, names, until};

#[tokio::test]
async fn names_are_safe_unique_and_lead_to_their_own_server_in_any_order() {
    let (long, longer) = ("x".repeat(70), "x".repeat(71));
    let mut servers = ["a", "a_", "a__b", "a.b", "a b", "my notes", "", "日本", &long, &longer];
    let tools = ["c", "_c", "b__c", "fs.read", "fs/read", "fs_read", "é", &long, &longer];
    let mut lists = Vec::new();
    for _ in 0..2 {
        let hub = Hub::default();
        for server in servers {
            hub.add_client(server, client_of(&reflecting(server, &tools)));
            hub.settled().await;
        }
        let mut reached = HashSet::new();
        for name in names(&hub) {
            let is_safe = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
            assert!(name.len() <= 64 && name.chars().all(is_safe), "{name}");
            let seen: Value = hub.call_tool(&name, ()).await.unwrap().parse().unwrap();
            let route = hub.route(&name).unwrap();
            assert_eq!([&seen["server"], &seen["tool"]], [route.server(), route.name()]);
            reached.insert((route.server().to_owned(), route.name().to_owned()));
        }
        assert_eq!(reached.len(), servers.len() * tools.len());
        lists.push(names(&hub));
        servers.reverse();
    }
    assert_eq!(lists[0], lists[1]);
    for name in ["a__c", "a__fs_read_d154e2a4", "my_notes_0dd440f6__c"] {
        assert!(lists[0].iter().any(|listed| listed == name), "{name}");
    }
}

#[tokio::test]
async fn a_rewritten_name_is_not_shared_with_one_that_spells_it_out() {
    let hub = Hub::default();
    hub.add_client("my notes", client_of(&reflecting("first", &["fs.read", "fs_read_d154e2a4"])));
    hub.add_client("my_notes_0dd440f6", client_of(&reflecting("second", &["other"])));
    hub.settled().await;
    assert_eq!(names(&hub), ["my_notes_0dd440f6__fs_read_d154e2a4"]);
    assert_eq!(hub.route(&names(&hub)[0]).unwrap().name(), "fs_read_d154e2a4");
    assert!(hub.states()["my_notes_0dd440f6"].to_string().contains("rename one"));

    hub.remove("my notes").await;
    hub.reconnect("my_notes_0dd440f6");
    hub.settled().await;
    assert_eq!(names(&hub), ["my_notes_0dd440f6__other"]);
}

#[cfg(unix)]
#[tokio::test]
async fn broken_servers_hold_up_no_other() {
    let (http, sse) = (reflecting("http", &["t"]), reflecting("sse", &["t"]));
    let hub = Hub::builder().startup_timeout_for("late", std::time::Duration::from_millis(200)).start(config(json!({
        "http": {"url": http.start_http("127.0.0.1:0").await.unwrap().as_str()},
        "sse": {"type": "sse", "url": sse.start_sse("127.0.0.1:0").await.unwrap().as_str()},
        "crash": {"command": "sh", "args": ["-c", "echo no \"$WHAT\" >&2; exit 3"], "env": {"WHAT": "key"}},
        "hung": {"command": "sleep", "args": [60]},
        "late": {"command": "sleep", "args": [60]},
        "off": {"disabled": true},
        "wrong": {},
    })));
    let connecting = || hub.states().values().filter(|s| matches!(s, State::Connecting)).count();
    until(&hub, || connecting() == 1).await;
    assert_eq!(names(&hub), ["http__t", "sse__t"]);
    for (server, expected) in [
        ("crash", "no key"),
        ("crash", r#"server "crash" failed: "#),
        ("hung", r#"server "hung" is still connecting"#),
        ("late", "startup_timeout"),
        ("off", r#"server "off" is disabled"#),
        ("wrong", "`command` or `url`"),
    ] {
        let error = hub.call_tool(&format!("{server}__t"), ()).await.unwrap_err();
        assert!(error.to_string().contains(expected) && !error.may_have_run(), "{error}");
    }
    assert_eq!(
        hub.call_tool("sse__t", ()).await.unwrap().parse::<Value>().unwrap()["server"],
        "sse"
    );
    hub.close().await;
    assert!(hub.states().is_empty());
}

#[tokio::test]
async fn follows_changes_and_removal_in_both_eras() {
    for builder in [Client::builder(), Client::builder().legacy_protocol_only()] {
        let (heard, mut notifications) = tokio::sync::mpsc::unbounded_channel();
        let hub = Hub::builder()
            .on_notification(move |server, n| drop(heard.send(format!("{server} {}", n.method()))))
            .start(Config::default());
        let server = reflecting("a", &["one"]);
        let client = builder.build(InProcess::new(server.clone()));
        hub.add_client("a", client.clone());
        hub.settled().await;
        // A change may precede the subscription; the second one cannot.
        server
            .add_tool_fn("two", "Two.", JsonSchema::new(), |_| async { Ok(text_result("")) })
            .unwrap();
        until(&hub, || names(&hub) == ["a__one", "a__two"]).await;
        server.remove_tool("two");
        until(&hub, || names(&hub) == ["a__one"]).await;
        assert!(hub.route("a__two").is_none());
        let heard: Vec<_> = std::iter::from_fn(|| notifications.try_recv().ok()).collect();
        assert!(heard.iter().any(|it| it == "a notifications/tools/list_changed"), "{heard:?}");

        let mut events = hub.watch();
        assert!(matches!(events.next().await, Some(Event::State(_, State::Ready))));
        assert!(hub.remove("a").await && !hub.remove("a").await);
        assert_eq!(client.ping().await.unwrap_err().kind(), ErrorKind::Closed);
        assert!(matches!(events.next().await, Some(Event::Tools { .. })));
        assert!(matches!(events.next().await, Some(Event::Removed(server)) if server == "a"));
        drop(hub);
        assert!(matches!(events.collect::<Vec<_>>().await[..], [Event::Tools { .. }]));
    }
}

#[tokio::test]
async fn a_server_that_goes_away_is_taken_back() {
    let first = reflecting("a", &["old"]);
    let url = first.start_sse("127.0.0.1:0").await.unwrap();
    let hub = Hub::connect(config(json!({"a": {"url": url.as_str()}}))).await;
    assert_eq!(names(&hub), ["a__old"]);
    first.shutdown().await;
    until(&hub, || matches!(hub.states()["a"], State::Failed(_))).await;
    assert!(hub.tools().is_empty());
    let second = reflecting("a", &["new"]);
    second.start_sse(("127.0.0.1", url.port().unwrap())).await.unwrap();
    until(&hub, || names(&hub) == ["a__new"]).await;
}

#[tokio::test]
async fn a_client_that_is_closed_behind_the_hubs_back_has_failed() {
    let hub = Hub::default();
    hub.add_client("a", client_of(&reflecting("a", &["t"])));
    hub.settled().await;
    hub.client("a").unwrap().close().await.unwrap();
    let is_closed =
        |state: &State| matches!(state, State::Failed(e) if e.kind() == ErrorKind::Closed);
    until(&hub, || is_closed(&hub.states()["a"])).await;
    assert!(hub.tools().is_empty());
}

#[tokio::test]
async fn filtered_tools_are_neither_listed_nor_called() {
    let builder = Hub::builder().allow("a", "*").allow("*", "r*a*d").deny("*", "drop_*");
    let hub = builder.start(Config::default());
    for server in ["a", "b"] {
        hub.add_client(server, client_of(&reflecting(server, &["drop_all", "rd", "read"])));
    }
    hub.settled().await;
    assert_eq!(names(&hub), ["a__rd", "a__read", "b__read"]);
    assert_eq!(hub.call_tool("a__drop_all", ()).await.unwrap_err().kind(), ErrorKind::InvalidInput);
}

#[tokio::test]
async fn after_a_login_prompts_and_resources_come_under_the_servers_name() {
    let server = MockServer::start().await;
    let answer = |request: &Request| {
        if request.headers.get("authorization").is_none_or(|given| given != "Bearer token") {
            return ResponseTemplate::new(401);
        }
        let request: Value = request.body_json().unwrap();
        let result = match request["method"].as_str().unwrap() {
            "server/discover" => json!({
                "supportedVersions": ["2026-07-28"],
                "capabilities": {"prompts": {}, "resources": {}},
            }),
            "prompts/list" => json!({"prompts": [{"name": "review"}]}),
            "resources/read" => json!({"contents": [{"uri": "a:b", "text": "held"}]}),
            _ => return ResponseTemplate::new(422),
        };
        ResponseTemplate::new(200)
            .set_body_json(json!({"jsonrpc": "2.0", "id": request["id"], "result": result}))
    };
    Mock::given(wiremock::matchers::any()).respond_with(answer).mount(&server).await;
    let logged_in = Arc::new(AtomicBool::new(false));
    let has_token = logged_in.clone();
    let hub = Hub::builder()
        .configure_http(move |_, _, http| {
            Ok(if has_token.load(SeqCst) { http.bearer_token("token") } else { http })
        })
        .connect(config(json!({"docs": {"url": server.uri()}})))
        .await;
    assert!(matches!(hub.states()["docs"], State::NeedsLogin(_)), "{hub:?}");
    assert_eq!(
        hub.get_prompt_from("docs", "review", ()).await.unwrap_err().kind(),
        ErrorKind::Unauthorized
    );

    logged_in.store(true, SeqCst);
    assert!(hub.reconnect("docs"));
    hub.add_client("tools", client_of(&reflecting("tools", &["t"])));
    hub.settled().await;
    assert_eq!(Vec::from_iter(hub.prompts().into_iter().map(|it| it.name)), ["docs__review"]);
    assert!(hub.resources().is_empty());
    let read = hub.read_resource_from("docs", "a:b").await.unwrap();
    assert_eq!(read.contents[0].text.as_deref(), Some("held"));
}

#[tokio::test]
async fn an_input_request_carries_its_servers_name() {
    let server = Server::new("asker", "1");
    let ask = |call: mcp_dial::server::ToolCall| async move {
        let answer = call.elicit(ElicitRequest::form("Who?", JsonSchema::new())).await?;
        Ok(mcp_dial::server::json_result(answer.content))
    };
    server.add_tool_fn("ask", "Asks.", JsonSchema::new(), ask).unwrap();
    let entry = json!({"url": server.start_http("127.0.0.1:0").await.unwrap().as_str()});
    let hub = Hub::builder()
        .on_elicitation(|server, _, _| async move {
            let answer = json!({"action": "accept", "content": {"asker": server}});
            Ok(serde_json::from_value::<ElicitResult>(answer)?)
        })
        .connect(config(json!({"a": entry, "b": entry})))
        .await;
    let answer: Value = hub.call_tool("b__ask", ()).await.unwrap().parse().unwrap();
    assert_eq!(answer, json!({"asker": "b"}));
}

#[tokio::test]
async fn an_interceptor_knows_the_server_and_sees_the_tools_own_name() {
    let server = reflecting("remote", &["read", "erase"]);
    let url = server.start_http("127.0.0.1:0").await.unwrap();
    let hub = Hub::builder()
        .intercept(|server, mut request, next| async move {
            if request.name().as_deref() == Some("erase") {
                return Err(format!("not on {server}").into());
            }
            request.meta_mut().insert("acme/server".into(), server.into());
            Ok(next.run(request).await?)
        })
        .connect(config(json!({"a": {"url": url}})))
        .await;

    let seen: Value = hub.call_tool("a__read", ()).await.unwrap().parse().unwrap();
    assert_eq!(seen["meta"]["acme/server"], "a");
    let error = hub.call_tool("a__erase", ()).await.unwrap_err();
    assert_eq!((error.kind(), error.may_have_run()), (ErrorKind::Refused, false));
    assert!(error.to_string().contains("not on a"), "{error}");
}
