//! Filters, pins and interceptors, for all callers and for each.

use mcp_dial::hub::{Filter, Gateway, GatewayOptions, Hub, Pins};
use mcp_dial::protocol::{CompleteRequest, RawJson, RpcError};
use mcp_dial::server::{Caller, ServerOptions};
use mcp_dial::{Client, ErrorKind, Http, json};

use super::{ERAS, Era, Front, Reach, names, tokens};

const REACH: Reach = Reach::Http(Era::Modern);

fn is_ada(caller: &Caller) -> bool {
    caller.identity().unwrap().name() == "ada"
}

#[tokio::test]
async fn the_hubs_filters_and_pins_apply() {
    let hub = Hub::builder().allow("up", "who").pins(Pins::default());
    let front =
        Front::with(REACH, hub, GatewayOptions::new().keep_names("up"), ServerOptions::new()).await;
    let (client, hub) = (front.caller(Era::Modern, "ada").await.client, front.gateway.hub());
    assert!(names(&client).await.is_empty());
    assert!(client.call_tool("who", ()).await.is_err());
    hub.approve(&hub.withheld());
    assert_eq!(names(&client).await, ["who"]);
    client.call_tool("who", ()).await.unwrap();
    assert!(client.call_tool("burst", ()).await.is_err());
}

#[tokio::test]
async fn a_tool_or_a_whole_server_can_be_hidden_from_a_caller() {
    for era in ERAS {
        let options = GatewayOptions::new()
            .allow_tool(|caller, _, tool| tool.name == "who" && is_ada(caller));
        let front = Front::with(REACH, Hub::builder(), options, tokens()).await;
        let (ada, bob) =
            (front.caller(era, "ada").await.client, front.caller(era, "bob").await.client);
        assert_eq!((names(&ada).await, names(&bob).await), (vec!["up__who".into()], vec![]));
        ada.call_tool("up__who", ()).await.unwrap();
        assert!(bob.call_tool("up__who", ()).await.unwrap_err().to_string().contains("no tool"));

        let options =
            GatewayOptions::new().keep_names("up").allow_server(|caller, _| is_ada(caller));
        let front = Front::with(REACH, Hub::builder(), options, tokens()).await;
        let (ada, bob) =
            (front.caller(era, "ada").await.client, front.caller(era, "bob").await.client);
        ada.read_resource("note://index").await.unwrap();
        assert!(names(&bob).await.is_empty() && bob.instructions().is_none());
        assert!(bob.list_prompts().await.unwrap().is_empty());
        assert!(bob.list_resources().await.unwrap().is_empty());
        assert!(bob.call_tool("who", ()).await.is_err());
        assert!(bob.read_resource("note://index").await.is_err());
        assert!(bob.get_prompt("greet", json!({"word": "hi"})).await.is_err());
        assert!(bob.complete(CompleteRequest::resource("note://by/{id}", "id", "")).await.is_err());

        let stranger = era.pin(Client::builder()).connect(Http::new(&front.url).unwrap()).await;
        assert_eq!(stranger.unwrap_err().kind(), ErrorKind::Unauthorized);
    }
}

#[tokio::test]
async fn an_interceptor_knows_the_caller_and_only_its_rpc_errors_are_shown() {
    let hub = Hub::builder().intercept(|server, request, next| async move {
        match (Gateway::caller(&request).map(is_ada), request.name().as_deref()) {
            (Some(false), Some("who")) => {
                Err(RpcError::new(-32051, format!("not on {server}")).into())
            }
            (Some(false), _) => Err("the policy at 10.1.2.3 says no".into()),
            _ => Ok(next.run(request).await?),
        }
    });
    let front = Front::with(REACH, hub, GatewayOptions::new(), tokens()).await;
    front.caller(Era::Modern, "ada").await.client.call_tool("up__who", ()).await.unwrap();
    let bob = front.caller(Era::Modern, "bob").await.client;
    let error = bob.call_tool("up__who", ()).await.unwrap_err();
    assert_eq!(error.rpc(), Some(&RpcError::new(-32051, "not on up")));
    let error =
        bob.request::<RawJson>("resources/read", json!({"uri": "note://index"})).await.unwrap_err();
    assert_eq!(
        error.rpc().unwrap().data,
        Some(json!({"kind": "Refused", "mayHaveRun": false}).into())
    );
    assert!(!error.to_string().contains("10.1.2.3"));
}

#[tokio::test]
async fn arguments_that_the_gateway_must_decode_count_against_its_memory() {
    let access = ServerOptions::new().max_buffered_bytes(4 << 20);
    let front =
        Front::with(REACH, Hub::builder(), GatewayOptions::new().keep_names("up"), access).await;
    let client = front.caller(Era::Legacy, "ada").await.client;
    let arguments = json!({"region": "eu", "rows": vec![json!({"": 0}); 10_000]});
    client.call_tool("who", &arguments).await.unwrap();
    let error = client.call_tool("mirrored.v2", &arguments).await.unwrap_err();
    assert!(error.to_string().contains("max_buffered_bytes"), "{error}");
}

#[test]
fn a_predicate_may_use_the_gateway() {
    crate::deadlock::without_deadlock(async {
        let front = Front::new(REACH, GatewayOptions::new()).await;
        let client = front.caller(Era::Legacy, "ada").await.client;
        client.call_tool("up__who", ()).await.unwrap();
        let gateway = front.gateway.clone();
        front.gateway.hub().set_filter(Filter::new().keep(move |_, tool| {
            gateway.hub().approve(&gateway.withheld());
            tool.name == "who"
        }));
        assert_eq!(names(&client).await, ["up__who"]);
    });
}
