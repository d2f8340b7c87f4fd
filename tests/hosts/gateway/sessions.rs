//! A session for each caller.

use std::time::Duration;

use mcp_dial::hub::{Filter, GatewayOptions, Hub};
use mcp_dial::protocol::Notification;
use mcp_dial::serde_json::Value;
use mcp_dial::{Client, Http, json};
use tokio::time::timeout;

use super::callers::side_by_side;
use super::{ERAS, Era, Front, LIMIT, Reach, eventually, names, text, tokens};
use crate::hub::config;

const ONE_STREAM: Reach = Reach::Sse(Era::Legacy);

async fn who(client: &Client) -> Value {
    client.call_tool("up__who", ()).await.unwrap().parse().unwrap()
}

#[tokio::test]
async fn callers_side_by_side_get_their_own_questions_and_logs() {
    let options = || GatewayOptions::new().session_per_caller(4);
    for era in ERAS {
        let known = Front::with(ONE_STREAM, Hub::builder(), options(), tokens()).await;
        for front in [known, Front::new(ONE_STREAM, options()).await] {
            let (ada, bob) = (front.caller(era, "ada").await, front.caller(era, "bob").await);
            assert_eq!(side_by_side(&front, &ada, &bob).await, ["ada", "bob"]);
            assert_eq!(ada.heard.all(), ["for ada"; 2]);
            assert_eq!(bob.heard.all(), ["for bob"; 2]);
        }
    }
}

#[tokio::test]
async fn a_session_has_its_callers_capabilities_and_ends_with_it() {
    let front = Front::new(ONE_STREAM, GatewayOptions::new().session_per_caller(2)).await;
    let connect = || Client::builder().legacy_protocol_only().connect(front.url.as_str());
    let (ada, plain) = (front.caller(Era::Legacy, "ada").await, connect().await.unwrap());
    let (first, second) = (who(&ada.client).await, who(&plain).await);
    assert_ne!(first["session"], second["session"]);
    assert_eq!(first["session"], who(&ada.client).await["session"]);
    assert_eq!(
        (&first["can"], &second["can"]),
        (&json!(ada.client.client_capabilities()), &json!({}))
    );
    assert!(connect().await.unwrap_err().to_string().contains("session_per_caller"));

    front.upstream.gate.add_permits(1);
    text(ada.client.call_tool("up__held", json!({"words": "a"}))).await;
    let session = front.upstream.waiting.all()[0].caller().session().cloned().unwrap();
    let roots = session.ask(mcp_dial::protocol::InputRequest::new("roots/list")).await.unwrap();
    assert_eq!(roots.parse::<Value>().unwrap()["roots"][0]["uri"], "file:///ada");
    let params = json!({"level": "info", "data": "later"});
    session.notify(&Notification::new("notifications/message", Some(params.into()))).await;
    eventually(async || ada.heard.all().contains(&"later".into())).await;

    ada.client.close().await.unwrap();
    timeout(LIMIT, session.closed()).await.unwrap();
    who(&connect().await.unwrap()).await;
}

#[tokio::test]
async fn an_idle_callers_session_makes_room() {
    let options = GatewayOptions::new().session_per_caller(1);
    let options = options.caller_idle_timeout(Duration::from_millis(50));
    let front = Front::with(ONE_STREAM, Hub::builder(), options, tokens()).await;
    for (era, name) in [(Era::Modern, "ada"), (Era::Legacy, "bob"), (Era::Modern, "ada")] {
        eventually(async || {
            let http = Http::new(&front.url).unwrap().bearer_token(name);
            let client = era.pin(Client::builder()).build(http);
            let is_served = client.call_tool("up__who", ()).await.is_ok();
            client.detach().await.unwrap();
            is_served
        })
        .await;
    }
}

#[tokio::test]
async fn sessions_follow_the_hubs_filter_and_entries_and_close_with_it() {
    let front = Front::new(ONE_STREAM, GatewayOptions::new().session_per_caller(2)).await;
    let (client, hub) = (front.caller(Era::Legacy, "ada").await.client, front.gateway.hub());
    let before = who(&client).await["session"].take();
    hub.set_filter(Filter::new().allow("*", "who").allow("up", "held"));
    assert!(client.call_tool("up__refuse", ()).await.unwrap_err().to_string().contains("no tool"));
    hub.apply(config(json!({"up": front.entry, "new": front.entry})));
    client.call_tool("new__who", ()).await.unwrap();
    assert_eq!(names(&client).await, ["new__who", "up__held", "up__who"]);
    assert_eq!(who(&client).await["session"], before);

    front.upstream.gate.add_permits(1);
    text(client.call_tool("up__held", json!({"words": "a"}))).await;
    let session = front.upstream.waiting.all()[0].caller().session().cloned().unwrap();
    front.gateway.close().await;
    timeout(LIMIT, session.closed()).await.unwrap();
    assert!(client.call_tool("up__who", ()).await.is_err());
}
