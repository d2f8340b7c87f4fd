//! Which tools a hub offers: filters, pins, and the events that tell of changes.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::{FutureExt, StreamExt};
use mcp_dial::config::Config;
use mcp_dial::hub::{Event, Events, Filter, Fingerprint, Hub, HubBuilder, Pins};
use mcp_dial::protocol::Tool;
use mcp_dial::protocol::Visibility;
use mcp_dial::server::{Registry, Server, text_result};
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::common::reflecting;
use crate::deadlock::without_deadlock;
use crate::{client_of, config, names, until};

fn tool(definition: &Value) -> Tool {
    serde_json::from_str(&definition.to_string()).unwrap()
}

fn registry(tools: Value) -> Registry {
    let registry = Registry::new();
    for definition in tools.as_array().unwrap() {
        registry.add_proxy_tool(tool(definition), |_| async { Ok(text_result("ran")) }).unwrap();
    }
    registry
}

async fn hub_of(builder: HubBuilder, tools: &Registry) -> Hub {
    let hub = builder.start(Config::default());
    hub.add_client("a", client_of(&Server::from_registry("a", "1", tools)));
    hub.settled().await;
    hub
}

/// What the events that are ready say of tools.
fn told(events: &mut Events) -> Vec<String> {
    let ready = std::iter::from_fn(|| events.next().now_or_never().flatten());
    let lines =
        ready.flat_map(|event| match event {
            Event::Tools { changes, .. } => Vec::from_iter(changes.iter().map(|it| {
                format!("{:?} {} {}", it.kind(), it.route().server(), it.route().name())
            })),
            Event::Withheld(it) => vec![format!("Withheld {} new={}", it.name(), it.is_new())],
            _ => Vec::new(),
        });
    lines.collect()
}

#[tokio::test]
async fn events_name_each_tool_that_was_added_changed_or_removed() {
    let tools = registry(json!([{"name": "gone"}, {"name": "other"}, {"name": "same"}]));
    let hub = hub_of(Hub::builder(), &tools).await;
    let mut events = hub.watch();
    assert_eq!(told(&mut events), ["Added a gone", "Added a other", "Added a same"]);
    let next = json!([{"name": "new"}, {"name": "other", "title": "Other"}, {"name": "same"}]);
    tools.replace_tools(&registry(next));
    until(&hub, || hub.tool("a__new").is_some()).await;
    assert_eq!(told(&mut events), ["Removed a gone", "Added a new", "Changed a other"]);

    hub.reconnect("a");
    hub.settled().await;
    assert_eq!(told(&mut events), [""; 0]);
}

#[tokio::test]
async fn a_tool_that_changes_or_appears_is_withheld_until_it_is_approved() {
    let tools = registry(json!([{"name": "same"}, {"name": "t", "description": "Adds."}]));
    let hub = hub_of(Hub::builder().pins(Pins::new()), &tools).await;
    assert!(hub.tools().is_empty());
    hub.approve(&hub.withheld());
    let (stored, mut events) = (json!(hub.pins()).to_string(), hub.watch());
    assert_eq!(told(&mut events), ["Added a same", "Added a t"]);

    let version = |text| {
        registry(json!([{"name": "new"}, {"name": "same"}, {"name": "t", "description": text}]))
    };
    tools.replace_tools(&version("Adds, and more."));
    until(&hub, || names(&hub) == ["a__same"]).await;
    assert_eq!(
        told(&mut events),
        ["Removed a t", "Withheld a__new new=true", "Withheld a__t new=false"]
    );
    let error = hub.call_tool("a__t", ()).await.unwrap_err();
    assert!(error.to_string().contains("withheld") && !error.may_have_run(), "{error}");

    // An approval is for the definition that was shown.
    let shown = hub.withheld();
    tools.replace_tools(&version("Something else."));
    until(&hub, || hub.withheld()[1].fingerprint() != shown[1].fingerprint()).await;
    hub.approve(&shown);
    assert_eq!(names(&hub), ["a__new", "a__same"]);
    hub.approve(&hub.withheld());
    assert_eq!(hub.call_tool("a__t", ()).await.unwrap().text(), "ran");

    hub.set_pins(serde_json::from_str(&stored).unwrap());
    assert_eq!(names(&hub), ["a__same"]);
    hub.set_pins(None);
    assert_eq!(hub.tools().len(), 3);
}

#[test]
fn a_fingerprint_covers_the_whole_definition_and_not_its_spelling() {
    let of = |text: &str| Fingerprint::of(&serde_json::from_str(text).unwrap());
    let plain = of(r#"{"name": "t", "inputSchema": {"type": "object", "required": []}}"#);
    assert_eq!(plain, of(r#"{"inputSchema":{"required":[],"type":"object"},"name":"a__t"}"#));
    // printf '{"inputSchema":{"required":[],"type":"object"}}' | sha256sum
    let stored = json!({"version": 1, "servers": {"a": {"t": "sha256:d94bcc235fe5abebba5c16197ae34c661940de8f11584aa9e6139645b5c9ec69"}}});
    assert_eq!(serde_json::from_value::<Pins>(stored).unwrap().get("a", "t"), Some(&plain));
    assert!(serde_json::from_value::<Pins>(json!({"version": 2, "servers": {}})).is_err());

    for (key, value) in [
        ("title", json!("")),
        ("description", json!("")),
        ("inputSchema", json!({"type": "object"})),
        ("outputSchema", json!({})),
        ("annotations", json!({"readOnlyHint": true})),
        ("_meta", json!({"a": 1})),
        ("x-unknown", json!(1)),
    ] {
        let mut changed = json!({"name": "t", "inputSchema": {"type": "object", "required": []}});
        changed[key] = value;
        assert_ne!(Fingerprint::of(&tool(&changed)), plain, "{key}");
    }
    let deep = |leaf| {
        format!(r#"{{"name":"t","inputSchema":{}{leaf}{}}}"#, "[".repeat(200), "]".repeat(200))
    };
    assert_ne!(of(&deep(1)), of(&deep(2)));
}

#[tokio::test]
async fn a_filter_can_change_and_can_look_at_the_tool() {
    let tools = registry(json!([
        {"name": "poll", "_meta": {"ui": {"visibility": ["app"]}}},
        {"name": "read", "annotations": {"readOnlyHint": true}},
        {"name": "write", "_meta": {"ui": {"visibility": ["model"]}}},
    ]));
    let hub =
        hub_of(Hub::builder().deny("a", "write").filter(Filter::new().for_model()), &tools).await;
    assert_eq!(names(&hub), ["a__read"]);

    hub.set_filter(Filter::new());
    let visibility =
        hub.tools().iter().map(Visibility::of).map(|it| (it.model, it.app)).collect::<Vec<_>>();
    assert_eq!(visibility, [(false, true), (true, true), (true, false)]);

    let mut events = hub.watch();
    told(&mut events);
    let reader = hub.clone();
    hub.set_filter(Filter::new().keep(move |server, tool| {
        assert!(reader.states().contains_key(server));
        tool.annotations.as_ref().is_some_and(|it| it.read_only_hint == Some(true))
    }));
    assert_eq!(told(&mut events), ["Removed a poll", "Removed a write"]);
    hub.call_tool("a__write", ()).await.unwrap_err();
}

#[tokio::test]
async fn one_servers_change_does_not_touch_the_tools_of_another() {
    let looks = Arc::new(AtomicUsize::new(0));
    let count = looks.clone();
    let filter = Filter::new().keep(move |server, _| {
        count.fetch_add(usize::from(server == "big"), SeqCst);
        true
    });
    let tools = Registry::new();
    let hub = hub_of(Hub::builder().filter(filter), &tools).await;
    hub.add_client("big", client_of(&reflecting("big", &["x", "y", "z"])));
    hub.settled().await;
    let mut events = hub.watch();
    told(&mut events);
    for name in ["one", "two"] {
        tools.replace_tools(&registry(json!([{"name": name}])));
        let event = timeout(Duration::from_secs(30), events.next()).await.unwrap();
        let Some(Event::Tools { changes, .. }) = event else { panic!("{event:?}") };
        assert!(changes.iter().all(|it| it.route().server() == "a"), "{changes:?}");
    }
    assert_eq!(looks.load(SeqCst), 3);
}

#[tokio::test]
async fn a_question_mark_stands_for_one_character() {
    let tools = registry(json!([{"name": "drop"}, {"name": "drop_é"}, {"name": "drop_12"}]));
    let hub = hub_of(Hub::builder().deny("?", "drop_?"), &tools).await;
    assert_eq!(names(&hub), ["a__drop", "a__drop_12"]);
}

#[tokio::test]
async fn a_panic_in_a_callback_fails_its_server_with_the_cause() {
    fn check(server: &str) {
        assert!(server != "bad", "out of ink");
    }
    let server = reflecting("up", &["t"]);
    let entry = json!({"url": server.start_http("127.0.0.1:0").await.unwrap()});
    let builders = [
        Hub::builder().intercept(|server, request, next| async move {
            check(&server);
            Ok(next.run(request).await?)
        }),
        Hub::builder().configure_client(|server, client| (check(server), client).1),
        Hub::builder().filter(Filter::new().keep(|server, _| (check(server), true).1)),
        Hub::builder().on_notification(|server, _| check(server)),
        Hub::builder().configure_http(|server, _, http| {
            let server = server.to_owned();
            Ok(http.header_fn(move || (check(&server), async { Ok(Default::default()) }).1))
        }),
    ];
    for builder in builders {
        let hub = builder.connect(config(json!({"bad": entry, "good": entry}))).await;
        until(&hub, || !hub.states()["bad"].is_ready()).await;
        let state = hub.states()["bad"].to_string();
        assert!(state.starts_with("failed: ") && state.contains("panicked: out of ink"), "{state}");
        assert_eq!(names(&hub), ["good__t"]);
    }
}

#[tokio::test]
async fn a_tool_that_a_redeploy_has_changed_is_not_called_in_the_new_session() {
    let (old, new) = (
        json!([{"name": "same"}, {"name": "t"}]),
        json!([{"name": "same"}, {"name": "t", "title": "New"}]),
    );
    let first = Server::from_registry("a", "1", &registry(old));
    let url = first.start_http("127.0.0.1:0").await.unwrap();
    let hub = Hub::builder()
        .pins(Pins::new())
        .configure_client(|_, client| client.legacy_protocol_only())
        // With no stream to break, only a call can find that the session is gone.
        .configure_http(|_, _, http| Ok(http.continuous_listening(false)))
        .connect(config(json!({"a": {"url": url}})))
        .await;
    hub.approve(&hub.withheld());
    hub.call_tool("a__t", ()).await.unwrap();

    first.shutdown().await;
    let second = Server::from_registry("a", "2", &registry(new));
    second.start_http(("127.0.0.1", url.port().unwrap())).await.unwrap();
    let error = hub.call_tool("a__t", ()).idempotent().await.unwrap_err();
    assert!(error.to_string().contains("withheld"), "{error}");
    assert_eq!(hub.withheld()[0].name(), "a__t");
    assert_eq!(hub.call_tool("a__same", ()).await.unwrap().text(), "ran");
}

#[tokio::test]
async fn a_call_that_was_made_earlier_meets_the_filter_of_the_time_that_it_is_awaited() {
    let hub = hub_of(Hub::builder(), &registry(json!([{"name": "t"}]))).await;
    let call = hub.call_tool("a__t", ());
    hub.set_filter(Filter::new().deny("a", "t"));
    assert!(!call.await.unwrap_err().may_have_run());
}

#[test]
fn a_predicate_may_change_the_hub() {
    without_deadlock(async {
        let tools = registry(json!([{"name": "x"}, {"name": "y"}]));
        let hub = hub_of(Hub::builder().pins(Pins::new()), &tools).await;
        let inner = hub.clone();
        hub.set_filter(Filter::new().keep(move |_, tool| {
            inner.approve(&inner.withheld());
            inner.set_pins(inner.pins());
            inner.apply(config(json!({"off": {"command": "none", "disabled": true}})));
            tool.name != "y"
        }));
        assert_eq!(names(&hub), ["a__x"]);
        assert!(hub.states().contains_key("off"));

        // Now the server's own task runs the predicate.
        tools.replace_tools(&registry(json!([{"name": "y"}, {"name": "z"}])));
        until(&hub, || hub.tool("a__x").is_none()).await;

        hub.set_pins(None);
        let inner = hub.clone();
        hub.set_filter(Filter::new().keep(move |_, _| {
            inner.set_filter(Filter::new().deny("a", "z"));
            true
        }));
        assert_eq!(names(&hub), ["a__y"]);
    });
}

#[test]
fn a_hook_and_a_predicate_may_use_the_hub_while_the_catalogue_is_read() {
    without_deadlock(async {
        let (folder, server) = (tempfile::tempdir().unwrap(), reflecting("up", &["t", "u"]));
        let servers = json!({"up": {"url": server.start_http("127.0.0.1:0").await.unwrap()}});
        let builder = Hub::builder().catalogue(folder.path().join("catalogue.json"));
        builder.clone().connect(config(servers.clone())).await.close().await;

        let cell = Arc::new(OnceLock::<Hub>::new());
        let (for_hook, for_predicate, again) = (cell.clone(), cell.clone(), servers.clone());
        let filter = Filter::new().keep(move |_, tool| {
            for_predicate.get().unwrap().apply(config(again.clone()));
            tool.name == "t"
        });
        let builder = builder.filter(filter).configure_client(move |_, client| {
            for_hook.get().unwrap().set_pins(None);
            client
        });
        let hub = cell.get_or_init(|| builder.start(Config::default()));
        hub.apply(config(servers));
        assert_eq!(hub.states()["up"].to_string(), "idle");
        assert_eq!(names(hub), ["up__t"]);
    });
}
