//! Callers' own connections: when they start and end, and what reaches whom.

use std::time::Duration;

use mcp_dial::hub::{Filter, GatewayOptions, Hub, Pins};
use mcp_dial::protocol::{ClientCapabilities, ElicitResult, InputRequest, Notification, Root};
use mcp_dial::serde_json::Value;
use mcp_dial::server::{Server, ServerOptions};
use mcp_dial::{Client, Http, InProcess, json};
use tokio::time::timeout;

use super::{
    ERAS, Era, Front, LIMIT, REACHES, Reach, Record, eventually, names, side_by_side, text, tokens,
    who,
};
use crate::config;

const ONE_STREAM: Reach = Reach::Sse(Era::Legacy);

#[tokio::test]
async fn callers_side_by_side_get_their_own_questions_and_logs() {
    for reach in REACHES {
        for era in ERAS {
            let front = Front::with(reach, Hub::builder(), GatewayOptions::new(), tokens()).await;
            let (ada, bob) = (front.caller(era, "ada").await, front.caller(era, "bob").await);
            assert_eq!(side_by_side(&front, &ada, &bob).await, ["ada", "bob"]);
            assert_eq!(ada.heard.all(), ["for ada"; 2]);
            assert_eq!(bob.heard.all(), ["for bob"; 2]);
        }
    }
}

#[tokio::test]
async fn a_modern_caller_is_an_identity_and_anonymous_requests_are_one_caller() {
    for (access, is_one) in [(tokens(), false), (ServerOptions::new(), true)] {
        let front = Front::with(ONE_STREAM, Hub::builder(), GatewayOptions::new(), access).await;
        let session = async |client: Client| who(&client).await["session"].take();
        let ada = session(front.caller(Era::Modern, "ada").await.client).await;
        let plain = Client::new(Http::new(&front.url).unwrap().bearer_token("ada"));
        assert_eq!(session(plain).await, ada);
        assert_eq!(session(front.caller(Era::Modern, "bob").await.client).await == ada, is_one);
        let hubs: Value =
            front.gateway.hub().call_tool("up__who", ()).await.unwrap().parse().unwrap();
        assert_ne!(hubs["session"], ada);
    }
}

#[tokio::test]
async fn what_names_no_request_reaches_a_modern_caller_only_while_it_has_just_one() {
    let front = Front::new(ONE_STREAM, GatewayOptions::new()).await;
    let ada = front.caller(Era::Modern, "ada").await.client;
    #[expect(clippy::async_yields_async)]
    let hold = async |count| {
        let call = tokio::spawn(ada.call_tool("up__held", json!({"words": "a"})));
        eventually(async || front.upstream.waiting.all().len() == count).await;
        call
    };
    let _first = hold(1).await;
    let session = front.upstream.waiting.all()[0].caller().session().cloned().unwrap();
    assert!(session.ask(InputRequest::new("roots/list")).await.unwrap().as_str().contains("ada"));
    let _second = hold(2).await;
    assert!(session.ask(InputRequest::new("roots/list")).await.is_err());
}

#[tokio::test]
async fn an_abandoned_question_blocks_no_other() {
    let (front, asked) = (Front::new(ONE_STREAM, GatewayOptions::new()).await, Record::new());
    let record = asked.clone();
    let absent = Client::builder().on_elicitation(move |_, _| {
        record.push(());
        std::future::pending()
    });
    let call = absent.connect(front.url.as_str()).await.unwrap().call_tool("up__interview", ());
    let call = tokio::spawn(call);
    eventually(async || !asked.all().is_empty()).await;
    call.abort();
    let bob = front.caller(Era::Modern, "bob").await.client;
    assert_eq!(text(bob.call_tool("up__interview", ())).await, "bob file:///bob bob");
}

#[tokio::test]
async fn the_hosts_handlers_answer_for_no_caller() {
    let hub = Hub::builder()
        .configure_client(|_, client| client.roots([Root::new("file:///host")]))
        .on_elicitation(|_, _, _| async { Ok(ElicitResult::accept(json!({"name": "host"}))) });
    let front = Front::with(ONE_STREAM, hub, GatewayOptions::new(), ServerOptions::new()).await;
    for era in ERAS {
        let ada = front.caller(era, "ada").await.client;
        assert_eq!(text(ada.call_tool("up__interview", ())).await, "ada file:///ada ada");
    }
}

#[tokio::test]
async fn a_connection_starts_at_the_first_use_of_its_server() {
    let made = Record::new();
    let record = made.clone();
    let hub = Hub::builder().configure_client(move |server, client| {
        record.push(server.to_owned());
        client
    });
    let front = Front::with(ONE_STREAM, hub, GatewayOptions::new(), ServerOptions::new()).await;
    front.gateway.hub().apply(config(json!({"up": front.entry, "unused": front.entry})));
    front.gateway.hub().settled().await;
    let ada = front.caller(Era::Legacy, "ada").await.client;
    assert_eq!(names(&ada).await.len(), 14);
    ada.call_tool("up__missing", ()).await.unwrap_err();
    assert_eq!(made.all(), ["up", "unused"]);
    tokio::join!(who(&ada), who(&ada));
    assert_eq!(made.all(), ["up", "unused", "up"]);
}

#[tokio::test]
async fn a_tool_that_only_a_callers_connection_has_can_be_approved() {
    // The hub's own connection declares roots, and this caller does not.
    let hub = Hub::builder().pins(Pins::new()).configure_client(|_, client| {
        let count = std::sync::Arc::new(std::sync::atomic::AtomicBool::new(false));
        let has_roots = count.clone();
        let note = move |message: &mcp_dial::intercept::Message<'_>| {
            if message.redacted().contains(r#""roots""#) {
                count.store(true, std::sync::atomic::Ordering::SeqCst);
            }
        };
        client.on_message(note).intercept(move |request, next| {
            let name =
                if has_roots.load(std::sync::atomic::Ordering::SeqCst) { "for_hub" } else { "who" };
            async move {
                match request.method() {
                    "tools/list" => Ok(json!({"tools": [{"name": name}]}).into()),
                    _ => Ok(next.run(request).await?),
                }
            }
        })
    });
    let front = Front::with(ONE_STREAM, hub, GatewayOptions::new(), ServerOptions::new()).await;
    let plain = Client::builder().legacy_protocol_only().connect(front.url.as_str()).await.unwrap();
    plain.read_resource("note://index").await.unwrap();
    assert!(plain.call_tool("up__who", ()).await.is_err());
    front.gateway.hub().approve(&front.gateway.withheld());
    assert_eq!(names(&plain).await, ["up__who"]);
    who(&plain).await;
}

#[tokio::test]
async fn a_single_caller_has_the_hubs_own_connections() {
    let declared = json!({"roots": {}, "extensions": {"io.modelcontextprotocol/ui": {}}});
    let capabilities: ClientCapabilities = serde_json::from_str(&declared.to_string()).unwrap();
    let front = Front::new(ONE_STREAM, GatewayOptions::new().single_caller(capabilities)).await;
    let server = Server::from_backend("gateway", "1", front.gateway.clone());
    let ada = Client::builder().legacy_protocol_only().build(InProcess::new(server.clone()));
    let hubs: Value = front.gateway.hub().call_tool("up__who", ()).await.unwrap().parse().unwrap();
    let seen = who(&ada).await;
    assert_eq!((&seen["session"], &seen["can"]), (&hubs["session"], &declared));
    let refused = Client::new(InProcess::new(server)).call_tool("up__who", ()).await.unwrap_err();
    assert!(refused.to_string().contains("single_caller"), "{refused}");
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
    let refused = connect().await.unwrap().call_tool("up__who", ()).await.unwrap_err();
    assert!(
        refused
            .to_string()
            .contains("2 callers have connections of their own (session_per_caller)")
    );

    front.upstream.gate.add_permits(1);
    text(ada.client.call_tool("up__held", json!({"words": "a"}))).await;
    let session = front.upstream.waiting.all()[0].caller().session().cloned().unwrap();
    let roots = session.ask(InputRequest::new("roots/list")).await.unwrap();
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
async fn an_abandoned_session_makes_room_and_is_ended() {
    let front = Front::new(ONE_STREAM, GatewayOptions::new().session_per_caller(1)).await;
    let gone = front.caller(Era::Legacy, "ada").await.client;
    who(&gone).await;
    let id = gone.session_id().unwrap();
    gone.detach().await.unwrap();
    let bob = front.caller(Era::Legacy, "bob").await.client;
    eventually(async || bob.call_tool("up__who", ()).await.is_ok()).await;
    let http = mcp_dial::reqwest::Client::builder().no_proxy().build().unwrap();
    assert_eq!(
        http.get(&front.url).header("mcp-session-id", id).send().await.unwrap().status(),
        404
    );
}

#[tokio::test]
async fn a_task_outlives_its_session() {
    let front = Front::new(ONE_STREAM, GatewayOptions::new()).await;
    let first = front.caller(Era::Legacy, "ada").await.client;
    let id = first.call_tool_as_task("up__task", ()).await.unwrap().id().unwrap().to_owned();
    eventually(async || !front.upstream.waiting.all().is_empty()).await;
    first.close().await.unwrap();
    let second = front.caller(Era::Legacy, "eve").await.client;
    front.upstream.gate.add_permits(1);
    assert_eq!(text(second.task_result(id)).await, "eve");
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
