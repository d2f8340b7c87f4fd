//! Several callers of a server that they share.

use mcp_dial::hub::GatewayOptions;
use mcp_dial::protocol::{InputRequest, RpcError};
use mcp_dial::{Client, json};

use super::{ERAS, Era, Front, REACHES, Reach, eventually, side_by_side, text, who};
use crate::config;

fn shared() -> GatewayOptions {
    GatewayOptions::new().share("u?").session_per_caller(0)
}

#[tokio::test]
async fn each_gets_what_names_its_request_and_nobody_gets_the_rest() {
    for reach in REACHES {
        for era in ERAS {
            println!("{era:?} to {reach:?}");
            let front = Front::new(reach, shared()).await;
            let (ada, bob) = (front.caller(era, "ada").await, front.caller(era, "bob").await);
            let results = side_by_side(&front, &ada, &bob).await;
            let heard = match reach {
                Reach::Http(_) => 2,
                Reach::Sse(Era::Modern) => 1,
                Reach::Sse(Era::Legacy) => 0,
            };
            assert_eq!(ada.heard.all(), vec!["for ada"; heard]);
            assert_eq!(bob.heard.all(), vec!["for bob"; heard]);
            if heard > 0 {
                assert_eq!(results, ["ada", "bob"]);
            } else {
                assert!(results.iter().all(|it| it.contains("names no request")), "{results:?}");
            }
        }
    }
}

#[tokio::test]
async fn a_lone_request_does_not_get_what_names_no_request() {
    let front = Front::new(Reach::Sse(Era::Legacy), shared()).await;
    let bob = front.caller(Era::Legacy, "bob").await;
    let _call = tokio::spawn(bob.client.call_tool("up__held", json!({"words": "for bob"})));
    eventually(async || !front.upstream.waiting.all().is_empty()).await;
    let session = front.upstream.waiting.all()[0].caller().session().cloned().unwrap();
    assert!(session.ask(InputRequest::new("roots/list")).await.is_err());
}

#[tokio::test]
async fn a_tasks_input_request_reaches_the_caller_of_that_task() {
    let front = Front::new(Reach::Sse(Era::Legacy), shared()).await;
    let (ada, bob) =
        (front.caller(Era::Legacy, "ada").await, front.caller(Era::Legacy, "bob").await);
    let start = async |client: &Client| client.call_tool_as_task("up__task", ()).await.unwrap();
    let (first, second) = (start(&ada.client).await, start(&bob.client).await);
    front.upstream.gate.add_permits(2);
    assert_eq!(second.wait().await.unwrap().text(), "bob");
    assert_eq!(first.wait().await.unwrap().text(), "ada");
}

#[tokio::test]
async fn only_a_modern_server_is_given_roots() {
    let front = Front::new(Reach::Http(Era::Legacy), shared()).await;
    let ada = front.caller(Era::Legacy, "ada").await.client;
    assert!(ada.call_tool("up__interview", ()).await.unwrap().text().contains("gets no roots"));

    let front = Front::new(Reach::Http(Era::Modern), shared()).await;
    let ada = front.caller(Era::Legacy, "ada").await.client;
    assert_eq!(text(ada.call_tool("up__interview", ())).await, "ada file:///ada ada");
}

#[tokio::test]
async fn a_modern_server_sees_each_callers_capabilities() {
    let front = Front::new(Reach::Http(Era::Modern), shared()).await;
    for era in ERAS {
        let plain = era.pin(Client::builder()).connect(front.url.as_str()).await.unwrap();
        let error = plain.call_tool("up__interview", ()).await.unwrap_err();
        assert_eq!(error.rpc().unwrap().code, RpcError::MISSING_CLIENT_CAPABILITY);
    }
}

#[tokio::test]
async fn an_entry_can_say_that_its_server_is_shared() {
    let front = Front::new(Reach::Sse(Era::Legacy), GatewayOptions::new()).await;
    let (ada, bob) =
        (front.caller(Era::Legacy, "ada").await, front.caller(Era::Legacy, "bob").await);
    assert_ne!(who(&ada.client).await["session"], who(&bob.client).await["session"]);
    let mut entry = front.entry.clone();
    entry["shared"] = json!(true);
    front.gateway.hub().apply(config(json!({"up": entry})));
    assert_eq!(who(&ada.client).await["session"], who(&bob.client).await["session"]);
}
