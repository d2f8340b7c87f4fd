//! Several callers of one shared server.

use mcp_dial::hub::GatewayOptions;
use mcp_dial::protocol::{InputRequest, Notification, RpcError};
use mcp_dial::{Client, json};

use super::{Caller, ERAS, Era, Front, REACHES, Reach, eventually, text};

/// Has both callers in `held` at once, and gives the text of each result.
pub async fn side_by_side(front: &Front, ada: &Caller, bob: &Caller) -> [String; 2] {
    let call = |caller: &Caller, words| {
        tokio::spawn(caller.client.call_tool("up__held", json!({"words": words})))
    };
    let calls = [call(ada, "for ada"), call(bob, "for bob")];
    eventually(async || front.upstream.waiting.all().len() == 2).await;
    front.upstream.gate.add_permits(2);
    let [ada, bob] = calls;
    [ada.await, bob.await].map(|result| result.unwrap().unwrap().text().into_owned())
}

#[tokio::test]
async fn each_gets_its_own_questions_and_logs_or_none() {
    for reach in REACHES {
        for era in ERAS {
            println!("{era:?} to {reach:?}");
            let front = Front::new(reach, GatewayOptions::new()).await;
            let (ada, bob) = (front.caller(era, "ada").await, front.caller(era, "bob").await);
            let results = side_by_side(&front, &ada, &bob).await;
            assert!(ada.heard.all().iter().all(|it| it == "for ada"), "{:?}", ada.heard.all());
            assert!(bob.heard.all().iter().all(|it| it == "for bob"), "{:?}", bob.heard.all());
            match reach {
                Reach::Http(_) => {
                    assert_eq!(results, ["ada", "bob"]);
                    assert_eq!((ada.heard.all().len(), bob.heard.all().len()), (2, 2));
                }
                Reach::Sse(Era::Modern) => assert_eq!(results, ["ada", "bob"]),
                Reach::Sse(Era::Legacy) => {
                    assert!(
                        results.iter().any(|it| it.contains("session_per_caller")),
                        "{results:?}"
                    );
                }
            }
        }
    }
}

#[tokio::test]
async fn a_question_after_a_cancelled_call_does_not_reach_the_next_caller() {
    let front = Front::new(Reach::Sse(Era::Legacy), GatewayOptions::new()).await;
    let (ada, bob) =
        (front.caller(Era::Legacy, "ada").await, front.caller(Era::Legacy, "bob").await);
    let call = tokio::spawn(ada.client.call_tool("up__held", json!({"words": "for ada"})));
    eventually(async || !front.upstream.waiting.all().is_empty()).await;
    call.abort();
    front.upstream.waiting.all()[0].cancelled().await;

    assert!(bob.client.call_tool("up__interview", ()).await.unwrap().is_error());
    assert!(bob.heard.all().is_empty());
    assert_eq!(text(ada.client.call_tool("up__interview", ())).await, "ada file:///ada ada");
}

#[tokio::test]
async fn a_log_between_calls_goes_to_a_session_only_while_it_is_the_only_caller() {
    let front = Front::new(Reach::Sse(Era::Legacy), GatewayOptions::new()).await;
    let (ada, bob) =
        (front.caller(Era::Legacy, "ada").await, front.caller(Era::Legacy, "bob").await);
    front.upstream.gate.add_permits(1);
    text(ada.client.call_tool("up__held", json!({"words": "for ada"}))).await;
    let session = front.upstream.waiting.all()[0].caller().session().cloned().unwrap();
    let log = |data| {
        Notification::new(
            "notifications/message",
            Some(json!({"level": "info", "data": data}).into()),
        )
    };
    session.notify(&log("later")).await;
    eventually(async || ada.heard.all().contains(&"later".into())).await;

    let call = tokio::spawn(bob.client.call_tool("up__held", json!({"words": "for bob"})));
    eventually(async || front.upstream.waiting.all().len() == 2).await;
    session.notify(&log("still for ada")).await;
    front.upstream.gate.add_permits(1);
    assert_eq!(call.await.unwrap().unwrap().text(), "bob");
    assert_eq!(bob.heard.all(), ["for bob"]);
    assert_eq!(ada.heard.all(), ["for ada", "for ada", "later"]);
}

#[tokio::test]
async fn a_modern_server_sees_each_callers_capabilities() {
    let front = Front::new(Reach::Http(Era::Modern), GatewayOptions::new()).await;
    for era in ERAS {
        let plain = era.pin(Client::builder()).connect(front.url.as_str()).await.unwrap();
        let error = plain.call_tool("up__interview", ()).await.unwrap_err();
        assert_eq!(error.rpc().unwrap().code, RpcError::MISSING_CLIENT_CAPABILITY);
    }
}

#[tokio::test]
async fn a_question_of_a_task_that_nobody_follows_reaches_nobody() {
    let front = Front::new(Reach::Sse(Era::Legacy), GatewayOptions::new()).await;
    let bob = front.caller(Era::Legacy, "bob").await;
    let _call = tokio::spawn(bob.client.call_tool("up__held", json!({"words": "for bob"})));
    eventually(async || !front.upstream.waiting.all().is_empty()).await;
    let session = front.upstream.waiting.all()[0].caller().session().cloned().unwrap();
    let mut question = InputRequest::new("roots/list");
    session.ask(question.clone()).await.unwrap();
    let meta = json!({"io.modelcontextprotocol/related-task": {"taskId": "gone"}});
    question.params = Some(json!({"_meta": meta}).into());
    assert!(session.ask(question).await.is_err());
}

#[tokio::test]
async fn roots_are_taken_back_from_a_shared_server() {
    let front = Front::new(Reach::Sse(Era::Legacy), GatewayOptions::new()).await;
    let ada = front.caller(Era::Legacy, "ada").await;
    front.upstream.gate.add_permits(1);
    text(ada.client.call_tool("up__held", json!({"words": "for ada"}))).await;
    let session = front.upstream.waiting.all()[0].caller().session().cloned().unwrap();
    assert!(session.ask(InputRequest::new("roots/list")).await.is_err());
    text(ada.client.call_tool("up__interview", ())).await;
    let roots = session.ask(InputRequest::new("roots/list")).await.unwrap();
    assert_eq!(roots, json!({"roots": []}).into());
}
