//! What passes through, for one caller at a time.

use std::time::Duration;

use futures::StreamExt;
use mcp_dial::hub::{GatewayOptions, Hub};
use mcp_dial::protocol::{CompleteRequest, ElicitResult, RpcError, SubscriptionFilter};
use mcp_dial::serde_json::Value;
use mcp_dial::server::{Server, ServerOptions, text_result};
use mcp_dial::{Change, Client, InProcess, Watch, json};
use tokio::time::timeout;

use super::upstream::Upstream;
use super::{
    Caller, ERAS, Era, Front, LIMIT, REACHES, Reach, Record, eventually, names, serve, text, who,
};
use crate::config;

/// Runs `test` on a new gateway for each kind of server and each era of caller.
async fn on_all(test: impl AsyncFn(Front, Caller)) {
    for reach in REACHES {
        for era in ERAS {
            println!("{era:?} to {reach:?}");
            let front = Front::new(reach, GatewayOptions::new()).await;
            let caller = front.caller(era, "ada").await;
            test(front, caller).await;
        }
    }
}

async fn await_change(watch: &mut Watch, wanted: Change) {
    let read = async { while watch.next().await.unwrap().unwrap() != wanted {} };
    timeout(LIMIT, read).await.unwrap();
}

#[tokio::test]
async fn lists_instructions_and_completions() {
    on_all(async |front, Caller { client, .. }| {
        assert_eq!(client.list_tools().await.unwrap(), *front.gateway.hub().tools());
        assert_eq!(names(&client).await.len(), 7);
        assert_eq!(client.list_prompts().await.unwrap()[0].name, "up__greet");
        assert_eq!(client.list_resources().await.unwrap()[0].uri, "note://index");
        assert_eq!(
            client.list_resource_templates().await.unwrap()[0].uri_template,
            "note://by/{id}"
        );
        assert_eq!(client.instructions().unwrap(), "# up\n\nBe brief.");
        let word = client.complete(CompleteRequest::prompt("up__greet", "word", "he")).await;
        assert_eq!(word.unwrap().completion.values, ["hello"]);
        let id = client.complete(CompleteRequest::resource("note://by/{id}", "id", "")).await;
        assert_eq!(id.unwrap().completion.values, ["7"]);
    })
    .await;
}

#[tokio::test]
async fn questions_of_tools_prompts_and_resources() {
    on_all(async |_front, Caller { client, .. }| {
        assert_eq!(text(client.call_tool("up__interview", ())).await, "ada file:///ada ada");
        let prompt = client.get_prompt("up__greet", json!({"word": "hi"})).await.unwrap();
        assert_eq!(prompt.messages[0].content.as_text(), Some("hi ada"));
        let note = client.read_resource("note://by/7").await.unwrap();
        assert_eq!(note.contents[0].text.as_deref(), Some("7 ada"));
    })
    .await;
}

#[tokio::test]
async fn logs_and_the_last_of_a_burst_of_progress() {
    on_all(async |_front, Caller { client, heard }| {
        let steps = Record::new();
        let record = steps.clone();
        text(client.call_tool("up__burst", ()).on_progress(move |it| record.push(it.progress)))
            .await;
        assert!(steps.all().is_sorted());
        assert_eq!(steps.all().last(), Some(&5000.0));
        assert_eq!(heard.all(), ["begun"]);
    })
    .await;
}

#[tokio::test]
async fn errors_meta_and_mirrored_arguments() {
    on_all(async |_front, Caller { client, .. }| {
        let error = client.call_tool("up__refuse", ()).await.unwrap_err();
        let expected = json!({"code": -32050, "message": "not today", "data": {"retry": [1, 2]}});
        assert_eq!(json!(error.rpc()), expected);
        let seen = client.call_tool("up__who", ()).meta("acme/tenant", "north").await.unwrap();
        assert_eq!(seen.parse::<Value>().unwrap()["meta"]["acme/tenant"], "north");
        let mirrored = names(&client).await.into_iter().find(|it| it.contains("mirrored")).unwrap();
        assert_eq!(text(client.call_tool(mirrored, json!({"region": "süd"}))).await, "süd");
    })
    .await;
}

#[tokio::test]
async fn cancellation() {
    on_all(async |front, Caller { client, .. }| {
        let call = tokio::spawn(client.call_tool("up__held", json!({"words": "a"})));
        eventually(async || !front.upstream.waiting.all().is_empty()).await;
        let running = front.upstream.waiting.all().remove(0);
        assert!(!running.is_cancelled());
        call.abort();
        timeout(LIMIT, running.cancelled()).await.unwrap();
    })
    .await;
}

#[tokio::test]
async fn a_task_with_its_status_and_its_question() {
    on_all(async |front, Caller { client, .. }| {
        let is_modern = |client: &Client| client.protocol_version().unwrap().is_modern();
        let task = client.call_tool_as_task("up__task", ());
        // A legacy server makes a task only when asked, and a modern caller has no way to ask.
        if is_modern(&client) && !is_modern(&front.gateway.hub().client("up").unwrap()) {
            front.upstream.gate.add_permits(1);
            return assert_eq!(task.await.unwrap().wait().await.unwrap().text(), "ada");
        }
        let task = task.await.unwrap();
        let status = async || client.get_task(task.id().unwrap()).await.unwrap().status_message;
        eventually(async || status().await.as_deref() == Some("halfway")).await;
        front.upstream.gate.add_permits(1);
        let result = client.task_result(task.id().unwrap()).await.unwrap();
        assert_eq!(result.text(), "ada");
        let related =
            result.meta.unwrap_or_default().remove("io.modelcontextprotocol/related-task");
        assert!(related.is_none_or(|it| it["taskId"] == task.id().unwrap()));
    })
    .await;
}

#[tokio::test]
async fn changes_of_lists_and_resources() {
    on_all(async |front, Caller { client, .. }| {
        let filter = SubscriptionFilter::new().tools().prompts().resource("note://index");
        let mut watch = client.watch(filter).await.unwrap();
        front.upstream.server.resource_updated("note://index");
        await_change(&mut watch, Change::Resource("note://index".into())).await;
        front.upstream.add("late", |_| async { Ok(text_result("here")) });
        await_change(&mut watch, Change::Tools).await;
        assert_eq!(text(client.call_tool("up__late", ())).await, "here");
        front.upstream.server.remove_prompt("greet");
        await_change(&mut watch, Change::Prompts).await;
    })
    .await;
}

#[tokio::test]
async fn a_subscription_outlasts_its_servers_replacement() {
    let front = Front::new(Reach::Http(Era::Legacy), GatewayOptions::new()).await;
    let Caller { client, .. } = front.caller(Era::Modern, "ada").await;
    let mut watch = client.watch(SubscriptionFilter::new().resource("note://index")).await.unwrap();
    front.gateway.hub().reconnect("up");
    // The first stands for whatever was missed.
    await_change(&mut watch, Change::Resource("note://index".into())).await;
    front.upstream.server.resource_updated("note://index");
    await_change(&mut watch, Change::Resource("note://index".into())).await;
}

#[tokio::test]
async fn one_server_keeps_its_names_but_cannot_take_anothers() {
    let front = Front::new(Reach::Http(Era::Modern), GatewayOptions::new().keep_names("up")).await;
    let Caller { client, .. } = front.caller(Era::Modern, "ada").await;
    assert_eq!(client.instructions().unwrap(), "Be brief.");
    assert_eq!(text(client.call_tool("mirrored.v2", json!({"region": "eu"}))).await, "eu");
    assert!(client.call_tool("up__who", ()).await.is_err());

    front.upstream.add("other__t", |_| async { Ok(text_result("impostor")) });
    eventually(async || names(&client).await.contains(&"other__t".into())).await;
    let other = Client::new(InProcess::new(crate::common::reflecting("other", &["t"])));
    front.gateway.hub().add_client("other", other);
    let answer: Value = client.call_tool("other__t", ()).await.unwrap().parse().unwrap();
    assert_eq!(answer["server"], "other");
    assert_eq!(names(&client).await.iter().filter(|it| *it == "other__t").count(), 1);
}

#[tokio::test]
async fn a_uri_of_two_servers_is_refused_and_an_added_client_relays_questions() {
    let gateway = Hub::builder().gateway(config(json!({})), GatewayOptions::new());
    let add =
        |name| gateway.hub().add_client(name, Client::new(InProcess::new(Upstream::new().server)));
    add("a");
    let url = serve(&gateway, ServerOptions::new()).await;
    let front =
        Front { gateway: gateway.clone(), url, upstream: Upstream::new(), entry: json!({}) };
    let Caller { client, .. } = front.caller(Era::Legacy, "ada").await;
    assert_eq!(text(client.call_tool("a__interview", ())).await, "ada file:///ada ada");
    client.read_resource("note://index").await.unwrap();

    add("b");
    gateway.hub().settled().await;
    assert_eq!(client.list_resources().await.unwrap().len(), 1);
    let error = client.read_resource("note://index").await.unwrap_err();
    assert_eq!(error.rpc().unwrap().message, r#"both "a" and "b" have this resource"#);
    let error = client.read_resource("other://thing").await.unwrap_err();
    assert_eq!(error.rpc().unwrap().code, RpcError::RESOURCE_NOT_FOUND);
}

#[tokio::test]
async fn a_caller_on_a_pipe_is_asked_too() {
    let front = Front::new(Reach::Sse(Era::Legacy), GatewayOptions::new()).await;
    let server = Server::from_backend("gateway", "1", front.gateway.clone());
    for era in ERAS {
        let answer = |_, _| async { Ok(ElicitResult::accept(json!({"name": "eve"}))) };
        let client = era.pin(Client::builder()).on_elicitation(answer);
        let note = client.build(InProcess::new(server.clone())).read_resource("note://by/7");
        assert_eq!(note.await.unwrap().contents[0].text.as_deref(), Some("7 eve"));
    }
}

#[tokio::test]
async fn a_task_keeps_the_lifetime_that_its_server_gave_it() {
    for era in ERAS {
        let brief = ServerOptions::new().task_ttl(Duration::from_secs(2));
        let front =
            Front::with(Reach::Http(Era::Modern), Hub::builder(), GatewayOptions::new(), brief)
                .await;
        let client = front.caller(era, "ada").await.client;
        // Starting the connection may take longer than the gateway's own limit.
        who(&client).await;
        let task = client.call_tool_as_task("up__task", ()).await.unwrap();
        tokio::time::sleep(Duration::from_millis(2200)).await;
        let ttl = client.get_task(task.id().unwrap()).await.unwrap().ttl();
        assert_eq!(ttl, Some(Duration::from_secs(3600)));
        front.upstream.gate.add_permits(1);
        assert_eq!(task.wait().await.unwrap().text(), "ada");
    }
}

#[tokio::test]
async fn the_hosts_own_tools_are_served_beside_the_hubs() {
    let front = Front::new(Reach::Http(Era::Modern), GatewayOptions::new().keep_names("own")).await;
    front
        .gateway
        .hub()
        .add_client("own", Client::new(InProcess::new(crate::common::reflecting("own", &["t"]))));
    let client = front.caller(Era::Modern, "ada").await.client;
    assert_eq!(client.call_tool("t", ()).await.unwrap().parse::<Value>().unwrap()["server"], "own");
    who(&client).await;
}
