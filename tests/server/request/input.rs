//! One handler asks for input, whatever the era.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use mcp_dial::protocol::{
    Content, CreateMessageRequest, CreateMessageResult, ElicitResult, ProtocolVersion, Role, Root,
    RpcError, SamplingMessage,
};
use mcp_dial::server::{Server, text_result};
use mcp_dial::{Client, json};

use crate::support::*;

fn asking() -> Server {
    let server = server();
    add(&server, "ask", |call| async move { Ok(text_result(ask(&call, "one").await?)) });
    server
}

#[tokio::test]
async fn questions_follow_one_another_and_run_side_by_side() {
    let server = server();
    add(&server, "interview", |call| async move {
        let first = ask(&call, "one").await?;
        let turn = SamplingMessage::new(Role::User, Content::text("hi"));
        let (again, sample, roots) = tokio::try_join!(
            ask(&call, "one"),
            async { Ok(call.sample(CreateMessageRequest::new([turn], 9)).await?) },
            async { Ok(call.roots().await?) },
        )?;
        Ok(text_result(format!("{first} {again} {} {}", sample.model, roots[0].uri)))
    });
    let builder = shouting().roots([Root::new("file:///a")]).max_input_round_trips(2).on_sampling(
        |_, _| async { Ok(CreateMessageResult::new(Role::Assistant, Content::text("ho"), "tiny")) },
    );
    for client in everywhere(&server, builder).await {
        assert_eq!(
            client.call_tool("interview", ()).await.unwrap().text(),
            "ONE ONE tiny file:///a"
        );
    }
}

#[tokio::test]
async fn an_answer_is_not_taken_for_a_question_that_has_changed() {
    let (server, runs) = (server(), Arc::new(AtomicUsize::new(0)));
    let counter = runs.clone();
    add(&server, "delete", move |call| {
        let question = if counter.fetch_add(1, SeqCst) == 0 { "one file" } else { "all files" };
        async move { Ok(text_result(ask(&call, question).await?)) }
    });
    let client = local(&server, shouting(), ProtocolVersion::V2026_07_28).await;
    assert_eq!(client.call_tool("delete", ()).await.unwrap().text(), "ALL FILES");
    assert_eq!(runs.load(SeqCst), 3);
}

#[tokio::test]
async fn a_client_is_not_asked_for_what_it_did_not_declare() {
    let server = asking();
    let [legacy, modern] = ERAS;
    let result =
        local(&server, Client::builder(), legacy).await.call_tool("ask", ()).await.unwrap();
    assert!(result.is_error() && result.text().contains("elicitation"), "{result:?}");

    let client = local(&server, Client::builder(), modern).await;
    let error = client.call_tool("ask", ()).await.unwrap_err();
    assert_eq!(error.rpc().unwrap().code, RpcError::MISSING_CLIENT_CAPABILITY);
}

#[tokio::test]
async fn an_answer_must_fit_the_form() {
    let server = asking();
    // An elicitation handler's answer would be checked by the client.
    let builder = Client::builder()
        .client_capabilities(serde_json::from_str(r#"{"elicitation": {}}"#).unwrap())
        .on_request(|_, _| async { Ok(json!(ElicitResult::accept(json!({"word": 1}))).into()) });
    for version in ERAS {
        let client = local(&server, builder.clone(), version).await;
        let result = client.call_tool("ask", ()).await.unwrap();
        assert!(result.text().starts_with("the answer does not fit the form: at /word"));
    }
}
