//! Interceptors.

use std::sync::{Arc, Mutex};

use mcp_dial::intercept::{Next, Request};
use mcp_dial::protocol::{ElicitResult, LoggingLevel, RawJson, SubscriptionFilter};
use mcp_dial::{BoxError, Client, ClientBuilder, ErrorKind, json};
use serde_json::Value;

use crate::headers::mirroring;
use crate::mock::{body, header, received};
use crate::peer::*;
use crate::tasks::{finish, task, tasking};

type Log = Arc<Mutex<Vec<String>>>;

fn logging(builder: ClientBuilder, log: &Log, label: &'static str) -> ClientBuilder {
    let log = log.clone();
    builder.intercept(move |mut request, next| {
        log.lock().unwrap().push(format!("{label}{}", request.method()));
        request.meta_mut().insert("stamp".into(), label.into());
        async move { Ok(next.run(request).await?) }
    })
}

#[tokio::test]
async fn they_nest_in_order_and_see_a_call_with_input_and_a_task_once() {
    let log = Log::default();
    let builder = Client::builder().on_elicitation(|_, context| async move {
        Ok(ElicitResult::accept(json!({"name": context.origin().unwrap().meta()["stamp"]})))
    });
    let builder = logging(logging(builder, &log, "outer "), &log, "inner ");
    let (peer, client) = Peer::pair_with(Wire::InProcess, Era::Modern, builder).await;
    let (call, request) = peer.call(&client).await;
    let (answer, request) = request.ask(question()).await;
    assert_eq!(answer["content"]["name"], "inner ");
    request.reply(with(task("working"), json!({"resultType": "task"})));
    let poll = peer.next("tasks/get").await;
    assert_eq!(poll.params()["_meta"]["stamp"], "inner ");
    poll.reply(task("working"));
    finish(&peer).await;
    assert_eq!(done(call).await.unwrap().text(), "finished");
    assert_eq!(*log.lock().unwrap(), ["outer tools/call", "inner tools/call"]);
}

#[tokio::test]
async fn every_request_of_the_callers_passes_and_none_of_the_clients_own() {
    let log = Log::default();
    let (peer, client) =
        tasking(Wire::InProcess, Era::Legacy, logging(Client::builder(), &log, "")).await;
    for method in [
        "logging/setLevel",
        "resources/subscribe",
        "resources/unsubscribe",
        "tasks/cancel",
        "acme/x",
    ] {
        peer.always(method, json!({}));
    }
    peer.always("tasks/get", task("completed"));
    peer.always("tasks/result", text("finished"));
    peer.always("resources/read", json!({"contents": []}));

    let handle = client.call_tool_as_task("work", ()).await.unwrap();
    assert_eq!(handle.wait().await.unwrap().text(), "finished");
    handle.cancel().await.unwrap();
    client.get_task("t1").await.unwrap();
    client.list_tools().await.unwrap();
    client.read_resource("a:b").await.unwrap();
    client.ping().await.unwrap();
    client.set_level(LoggingLevel::Info).await.unwrap();
    client.subscribe("a:b").await.unwrap();
    client.unsubscribe("a:b").await.unwrap();
    drop(client.watch(SubscriptionFilter::new().tools()).await.unwrap());
    client.request::<Value>("acme/x", ()).await.unwrap();
    let expected = "tools/call tasks/result tasks/cancel tasks/get tools/list resources/read ping \
        logging/setLevel resources/subscribe resources/unsubscribe subscriptions/listen acme/x";
    assert_eq!(log.lock().unwrap().join(" "), expected);
}

#[tokio::test]
async fn rewritten_names_and_arguments_agree_with_their_headers() {
    async fn rewrite(mut request: Request, next: Next) -> Result<RawJson, BoxError> {
        if request.method() == "tools/list" {
            next.run(request).await?;
            return Ok(tools(&["alias"]).into());
        }
        request.set_param("name", json!("query"));
        request.set_param("arguments", json!({"region": "north"}));
        request.headers_mut().insert("x-tenant", "acme".parse()?);
        Ok(next.run(request).await?)
    }
    let server = mirroring(Era::Modern, json!({})).await;
    let client = Client::builder().intercept(rewrite).connect(http(server.uri())).await.unwrap();
    assert_eq!(client.list_tools().await.unwrap()[0].name, "alias");
    client.call_tool("alias", json!({"region": "south"})).await.unwrap();
    let [call] = &received(&server, "tools/call").await[..] else { panic!("not one call") };
    assert_eq!(body(call)["params"]["arguments"]["region"], "north");
    let sent = ["mcp-name", "mcp-param-region", "x-tenant"].map(|name| header(call, name).unwrap());
    assert_eq!(sent, ["query", "north", "acme"]);
}

#[tokio::test]
async fn may_have_run_stays_true_to_what_was_sent() {
    let builder = Client::builder().intercept(|request, next| async move {
        match request.name().unwrap().as_str() {
            "refused" => Err("not today".into()),
            "canned" => Ok(text("from memory").into()),
            "vetoed" => next.run(request).await.map_err(Into::into).and(Err("too late".into())),
            _ => Ok(next.run(request.clone()).await.and(next.run(request).await)?),
        }
    });
    let (peer, client) = Peer::pair_with(Wire::Streamable, Era::Modern, builder).await;
    assert!(
        !assert_fails(client.call_tool("refused", ()).await, ErrorKind::Refused, "not today")
            .may_have_run()
    );
    assert_eq!(client.call_tool("canned", ()).await.unwrap().text(), "from memory");
    assert_eq!(peer.count("tools/call"), 0);

    let twice = tokio::spawn(client.call_tool("twice", ()));
    peer.next("tools/call").await.reply(text("ran"));
    peer.next("tools/call").await.http(401, "", "");
    assert!(assert_fails(done(twice).await, ErrorKind::Unauthorized, "401").may_have_run());
    peer.always("tools/call", text("ran"));
    assert!(
        assert_fails(client.call_tool("vetoed", ()).await, ErrorKind::Refused, "too late")
            .may_have_run()
    );
}

#[tokio::test]
async fn they_sit_above_the_cache() {
    let log = Log::default();
    let seen = log.clone();
    let builder = Client::builder().intercept(move |request, next| {
        seen.lock().unwrap().push(request.method().into());
        async move { Ok(next.run(request).await?) }
    });
    let (peer, client) = Peer::pair_with(Wire::InProcess, Era::Modern, builder).await;
    peer.always("tools/list", with(tools(&["a"]), json!({"ttlMs": 60_000})));
    assert_eq!(client.list_tools().await.unwrap(), client.list_tools().await.unwrap());
    assert_eq!((log.lock().unwrap().len(), peer.count("tools/list")), (2, 1));
}
