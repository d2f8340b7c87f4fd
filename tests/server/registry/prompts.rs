//! Prompts, completions, instructions and paged listings.

use std::future::ready;

use mcp_dial::futures::StreamExt;
use mcp_dial::protocol::{CompleteRequest, GetPromptResult, RpcError, SubscriptionFilter};
use mcp_dial::server::{PromptDefinition, Registry, ServerOptions, text_prompt};
use mcp_dial::{Change, Client, json};

use crate::support::*;

fn text(prompt: GetPromptResult) -> String {
    prompt.messages[0].content.as_text().unwrap().to_owned()
}

#[tokio::test]
async fn a_prompt_is_listed_completed_and_filled_in_with_input() {
    let server = server_with(ServerOptions::new().instructions("Be brief."));
    let review = PromptDefinition::new("review", "Reviews.")
        .required("file", "What to review.")
        .optional("tone", "How.")
        .complete("file", |asked, _| {
            ready(Ok((0..150).map(|n| format!("{}{n}", asked.argument.value)).collect()))
        });
    let handler = |call: mcp_dial::server::PromptCall| async move {
        let focus = ask(&call, "focus").await?;
        Ok(text_prompt(format!("{:?} {:?} {focus}", call.arg("file"), call.arg("tone"))))
    };
    server.add_prompt(review, handler).unwrap();
    for client in everywhere(&server, shouting()).await {
        assert_eq!(client.instructions().unwrap(), "Be brief.");
        let capabilities = client.server_capabilities().unwrap();
        assert!(capabilities.prompts.is_some() && capabilities.completions.is_some());
        assert_eq!(capabilities.resources, None);
        let listed = client.list_prompts().await.unwrap();
        assert_eq!(listed[0].arguments.as_ref().unwrap()[0].required, Some(true));

        let prompt = client.get_prompt("review", json!({"file": "a.rs"})).await.unwrap();
        assert_eq!(text(prompt), r#"Some("a.rs") None FOCUS"#);
        for (name, named) in [("review", "`file` is required"), ("absent", "no prompt")] {
            let error = client.get_prompt(name, ()).await.unwrap_err();
            assert_eq!(error.rpc().unwrap().code, RpcError::INVALID_PARAMS);
            assert!(error.to_string().contains(named), "{error}");
        }

        let complete = |argument| client.complete(CompleteRequest::prompt("review", argument, "f"));
        let found = complete("file").await.unwrap().completion;
        assert_eq!((found.values.len(), &*found.values[1]), (100, "f1"));
        assert_eq!((found.total, found.has_more), (Some(150), Some(true)));
        assert!(complete("tone").await.unwrap().completion.values.is_empty());
    }
}

#[tokio::test]
async fn a_handlers_failure_is_a_json_rpc_error() {
    let server = server();
    let prompt = |name| PromptDefinition::new(name, "Fails.");
    server.add_prompt(prompt("plain"), |_| async { Err("disk full".into()) }).unwrap();
    server.add_prompt(prompt("coded"), |_| async { Err(RpcError::new(7, "no").into()) }).unwrap();
    server.add_prompt(prompt("panics"), |_| async { panic!("a secret") }).unwrap();
    for version in ERAS {
        let client = local(&server, Client::builder(), version).await;
        for (name, expected) in [
            ("plain", RpcError::new(-32603, "disk full")),
            ("coded", RpcError::new(7, "no")),
            ("panics", RpcError::new(-32603, "the handler panicked")),
        ] {
            assert_eq!(client.get_prompt(name, ()).await.unwrap_err().rpc(), Some(&expected));
        }
    }
}

#[tokio::test]
async fn changes_to_a_registrys_prompts_are_announced() {
    let (server, registry) = (server(), Registry::new());
    let add = |name| {
        registry.add_prompt(PromptDefinition::new(name, "A."), |_| ready(Ok(text_prompt("a"))))
    };
    add("first").unwrap();
    assert!(add("first").unwrap_err().to_string().contains("taken"));
    server.add_registry(&registry).unwrap();
    for client in everywhere(&server, Client::builder()).await {
        let mut changes = client.watch(SubscriptionFilter::new().prompts()).await.unwrap();
        if !registry.remove_prompt("extra") {
            add("extra").unwrap();
        }
        assert!(matches!(soon(changes.next()).await, Some(Ok(Change::Prompts))));
    }
}

#[tokio::test]
async fn pages_neither_repeat_nor_skip_when_the_list_changes() {
    for version in ERAS {
        let server = server_with(ServerOptions::new().page_size(2));
        ["a", "b", "c", "d"].into_iter().for_each(|name| add(&server, name, ok));
        let client = local(&server, Client::builder(), version).await;
        assert_eq!(client.list_tools().await.unwrap().len(), 5);
        let cursor = client.list_tools_by_page(None).await.unwrap().next_cursor;
        let second = async || {
            let page = client.list_tools_by_page(cursor.as_deref()).await.unwrap();
            Vec::from_iter(page.tools.into_iter().map(|tool| tool.name))
        };
        server.remove_tool("a");
        assert_eq!(second().await, ["c", "d"]);
        add(&server, "a", ok);
        server.remove_tool("c");
        assert_eq!(second().await, ["d", "echo"]);
        let error = client.list_tools_by_page(Some("nonsense")).await.unwrap_err();
        assert_eq!(error.rpc().unwrap().code, RpcError::INVALID_PARAMS);
    }
}
