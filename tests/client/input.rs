//! Elicitation, sampling and roots.

use std::time::Duration;

use mcp_dial::protocol::{
    Content, CreateMessageResult, ElicitRequest, ElicitResult, JsonObject, Role, Root, ToolUse,
};
use mcp_dial::{Client, ClientBuilder, ErrorKind, json};
use tokio::sync::{mpsc, oneshot};

use crate::peer::*;

fn answering(answer: ElicitResult) -> ClientBuilder {
    Client::builder().on_elicitation(move |_, _| std::future::ready(Ok(answer.clone())))
}

everywhere!(a_handler_may_call_the_client);
async fn a_handler_may_call_the_client(wire: Wire, era: Era) {
    let builder = Client::builder().on_elicitation(|_, context| async move {
        let tools = context.client().list_tools().await?;
        let asker = context.origin().and_then(|origin| origin.name());
        Ok(ElicitResult::accept(json!({"name": tools[0].name, "asker": asker})))
    });
    let (peer, client) = Peer::pair_with(wire, era, builder).await;
    peer.always("tools/list", tools(&["inner"]));
    let (call, request) = peer.call(&client).await;
    let (answer, request) = request.ask(question()).await;
    assert_eq!(answer["content"]["name"], "inner");
    if era == Era::Modern || wire == Wire::Streamable {
        assert_eq!(answer["content"]["asker"], "work");
    }
    request.reply(text("done"));
    assert_eq!(done(call).await.unwrap().text(), "done");
}

#[tokio::test]
async fn each_kind_of_question_gets_the_same_answer_in_both_eras() {
    let fields = json!({"name": {"default": "Ann"}, "age": {"default": 30}, "note": {}});
    let form = json!({"method": "elicitation/create", "params": {"message": "?", "requestedSchema": {"properties": fields}}});
    let url = json!({"method": "elicitation/create", "params": {"message": "?", "mode": "url", "url": "https://login.invalid/"}});
    let sample =
        json!({"method": "sampling/createMessage", "params": {"messages": [], "maxTokens": 9}});
    let sampled =
        json!({"role": "assistant", "model": "m", "content": {"type": "text", "text": "hi"}});
    let model = sampled.clone();
    let sampling = Client::builder().on_sampling(move |_, _| {
        std::future::ready(Ok(serde_json::from_str(&model.to_string()).unwrap()))
    });
    let accepting = answering(ElicitResult::accept(json!({"name": "Bo"})));
    let cases = [
        (
            accepting.clone(),
            form.clone(),
            json!({"action": "accept", "content": {"name": "Bo", "age": 30}}),
        ),
        (answering(ElicitResult::decline()), form, json!({"action": "decline"})),
        (accepting, url, json!({"action": "accept"})),
        (sampling, sample, sampled),
        (
            Client::builder().roots([Root::new("file:///a")]),
            json!({"method": "roots/list"}),
            json!({"roots": [{"uri": "file:///a"}]}),
        ),
    ];
    for (builder, question, expected) in cases {
        for era in [Era::Modern, Era::Legacy] {
            let (peer, client) = Peer::pair_with(Wire::InProcess, era, builder.clone()).await;
            let (_call, request) = peer.call(&client).await;
            assert_eq!(request.ask(question.clone()).await.0, expected, "{era:?}");
        }
    }
}

#[tokio::test]
async fn a_handler_that_fails_panics_or_is_missing_leaves_the_client_usable() {
    let cases = [
        (
            Client::builder().on_elicitation(|_, _| async { Err("private".into()) }),
            "private",
            -32603,
        ),
        (Client::builder().on_elicitation(|_, _| async { panic!("private") }), "panicked", -32603),
        (Client::builder(), "no handler", -32601),
    ];
    for (builder, words, code) in cases {
        for era in [Era::Modern, Era::Legacy] {
            let (peer, client) = Peer::pair_with(Wire::InProcess, era, builder.clone()).await;
            let (call, request) = peer.call(&client).await;
            request.put(question());
            if era == Era::Modern {
                assert_fails(done(call).await, ErrorKind::Handler, words);
            } else {
                let answer = peer.next("answer").await.body;
                assert_eq!(answer["error"]["code"], code);
                assert!(!answer.to_string().contains("private"));
            }
            peer.assert_serves(&client).await;
        }
    }
}

/// A handler that never answers. Each time that it is asked, it gives a way to see it dropped.
pub fn pondering() -> (ClientBuilder, mpsc::UnboundedReceiver<oneshot::Receiver<()>>) {
    let (asked, questions) = mpsc::unbounded_channel();
    let builder = Client::builder().on_elicitation(move |_, _| {
        let (alive, dropped) = oneshot::channel();
        asked.send(dropped).unwrap();
        async move {
            let _alive = alive;
            std::future::pending().await
        }
    });
    (builder, questions)
}

#[tokio::test]
async fn a_withdrawn_question_drops_its_handler() {
    type Withdraw = fn(&Incoming, tokio::task::AbortHandle);
    let cases: [(_, _, Withdraw); 4] = [
        (Wire::Io, Era::Legacy, |r, _| {
            r.notify("notifications/cancelled", json!({"requestId": "q"}))
        }),
        (Wire::Io, Era::Legacy, |request, _| request.hang_up()),
        (Wire::Io, Era::Modern, |_, call| call.abort()),
        (Wire::Streamable, Era::Legacy, |_, call| call.abort()),
    ];
    for (wire, era, withdraw) in cases {
        let (builder, mut questions) = pondering();
        let (peer, client) = Peer::pair_with(wire, era, builder).await;
        let (call, request) = peer.call(&client).await;
        request.put(question());
        let handler = soon(questions.recv()).await.unwrap();
        withdraw(&request, call.abort_handle());
        if wire == Wire::Streamable {
            // The server withdraws its question on the stream that is left.
            request.assert_cancelled().await;
            peer.stream().notify("notifications/cancelled", json!({"requestId": "q"}));
        }
        soon(handler).await.unwrap_err();
        peer.assert_serves(&client).await;
        assert_eq!(peer.count("answer"), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn time_in_a_handler_counts_only_toward_the_calls_timeout() {
    for era in [Era::Modern, Era::Legacy] {
        let (builder, _questions) = pondering();
        let (peer, client) = Peer::pair_with(Wire::InProcess, era, builder).await;
        peer.on("tools/call", |request| request.put(question()));
        let call = client.call_tool("work", ()).timeout(Duration::from_secs(7200));
        assert_fails(call.await, ErrorKind::Timeout, "the call's timeout");
    }
}

#[tokio::test(start_paused = true)]
async fn each_round_has_a_new_id_and_only_the_latest_state() {
    let builder = answering(ElicitResult::cancel()).max_input_round_trips(3);
    let (peer, client) = Peer::pair_with(Wire::InProcess, Era::Modern, builder).await;
    let (call, mut request) = peer.call(&client).await;
    let round = json!({"resultType": "input_required", "inputRequests": {"q": question()}});
    for state in [json!("one"), json!("two"), json!(null)] {
        request.reply(with(round.clone(), json!({"requestState": state})));
        let again = peer.next("tools/call").await;
        assert_ne!(again.id(), request.id());
        assert_eq!(again.params()["requestState"], state);
        request = again;
    }
    request.reply(round);
    assert_fails(done(call).await, ErrorKind::Limit, "max_input_round_trips");
}

#[tokio::test]
async fn questions_past_the_limit_are_refused_and_pings_still_answered() {
    let (builder, _questions) = pondering();
    let (peer, _client) =
        Peer::pair_with(Wire::InProcess, Era::Legacy, builder.max_server_requests(2)).await;
    (0..3).for_each(|id| peer.stream().send(with(question(), json!({"id": id}))));
    let refusal = peer.next("answer").await.body;
    assert_eq!(refusal["id"], 2);
    assert!(refusal.to_string().contains("max_server_requests"), "{refusal}");
    peer.stream().send(json!({"id": 3, "method": "ping"}));
    assert_eq!(peer.next("answer").await.body["result"], json!({}));
}

#[tokio::test]
async fn an_answered_question_makes_room_before_its_post_is_acknowledged() {
    let builder = answering(ElicitResult::decline()).max_server_requests(1);
    let (peer, _client) = Peer::pair_with(Wire::Streamable, Era::Legacy, builder).await;
    peer.hold("answer");
    for id in 0..2 {
        peer.stream().send(with(question(), json!({"id": id})));
        let answer = peer.next("answer").await.body;
        assert_eq!(answer["result"]["action"], "decline", "{answer}");
    }
}

#[tokio::test]
async fn a_legacy_url_requirement_and_its_completion_are_typed() {
    use futures::StreamExt;
    use mcp_dial::protocol::NotificationKind::ElicitationComplete;

    let (peer, client) = Peer::pair(Wire::InProcess, Era::Legacy).await;
    let mut heard = client.notifications();
    let (call, request) = peer.call(&client).await;
    let visit = json!({"mode": "url", "message": "Log in", "url": "https://login.invalid/", "elicitationId": "e"});
    let error = json!({"code": -32042, "message": "log in", "data": {"elicitations": [visit]}});
    request.send(json!({"id": request.id(), "error": error}));
    request.notify("notifications/elicitation/complete", json!({"elicitationId": "e"}));
    let required = done(call).await.unwrap_err().rpc().unwrap().required_elicitations();
    assert_eq!(json!(required), json!([visit]));
    assert_eq!(soon(heard.next()).await.unwrap().unwrap().kind(), ElicitationComplete("e".into()));
}

#[tokio::test]
async fn the_answer_to_a_tasks_question_names_the_task() {
    let (peer, client) =
        Peer::pair_with(Wire::InProcess, Era::Legacy, answering(ElicitResult::decline())).await;
    let mut question = question();
    let meta = json!({"io.modelcontextprotocol/related-task": {"taskId": "t"}});
    question["params"]["_meta"] = meta.clone();
    let (_call, request) = peer.call(&client).await;
    assert_eq!(request.ask(question).await.0["_meta"], meta);
}

#[tokio::test]
async fn sampling_with_tools_must_have_been_declared() {
    let sampler = Client::builder().on_sampling(|request, _| async move {
        let tool = &request.tools.unwrap()[0].name;
        let wish = Content::ToolUse(ToolUse::new("use-1", tool, JsonObject::new()));
        Ok(CreateMessageResult::new(Role::Assistant, vec![wish], "m"))
    });
    let ask = |more| {
        let params = with(json!({"messages": [], "maxTokens": 9}), more);
        json!({"method": "sampling/createMessage", "params": params})
    };
    for more in [tools(&["search"]), json!({"toolChoice": {"mode": "required"}})] {
        let (peer, client) = Peer::pair_with(Wire::InProcess, Era::Modern, sampler.clone()).await;
        let (call, request) = peer.call(&client).await;
        request.put(ask(more));
        assert_fails(done(call).await, ErrorKind::Handler, "not declared sampling with tools");
    }

    let declared = serde_json::from_value(json!({"sampling": {"tools": {}}})).unwrap();
    for era in [Era::Modern, Era::Legacy] {
        let builder = sampler.clone().client_capabilities(Clone::clone(&declared));
        let (peer, client) = Peer::pair_with(Wire::InProcess, era, builder).await;
        let (_call, request) = peer.call(&client).await;
        let wish = json!({"type": "tool_use", "id": "use-1", "name": "search", "input": {}});
        assert_eq!(request.ask(ask(tools(&["search"]))).await.0["content"], json!([wish]));
    }
}

#[test]
fn a_forms_fields_keep_the_servers_order() {
    let form = r#"{"message": "?", "requestedSchema": {"properties": {"name": {}, "age": {}}}}"#;
    let fields = serde_json::from_str::<ElicitRequest>(form).unwrap().fields();
    assert_eq!(Vec::from_iter(fields.iter().map(|field| &field.name)), ["name", "age"]);
}

#[tokio::test]
async fn every_answer_names_the_task_of_its_question_and_one_block_is_sent_bare() {
    let listed = CreateMessageResult::new(Role::Assistant, vec![Content::text("hi")], "m");
    let builder = answering(ElicitResult::decline())
        .roots([Root::new("file:///a")])
        .on_sampling(move |_, _| std::future::ready(Ok(listed.clone())));
    let (peer, client) = Peer::pair_with(Wire::InProcess, Era::Legacy, builder).await;
    let meta = json!({"io.modelcontextprotocol/related-task": {"taskId": "t1"}});
    for (method, params, content) in [
        ("elicitation/create", question()["params"].clone(), json!(null)),
        ("roots/list", json!({}), json!(null)),
        (
            "sampling/createMessage",
            json!({"messages": [], "maxTokens": 9}),
            text("hi")["content"][0].clone(),
        ),
    ] {
        let (_call, request) = peer.call(&client).await;
        let params = with(params, json!({"_meta": meta}));
        let (answer, _) = request.ask(json!({"method": method, "params": params})).await;
        assert_eq!((&answer["_meta"], &answer["content"]), (&meta, &content));
    }
}
