//! Sources together, and the tools for resources.

use mcp_dial::model::Provider::*;
use mcp_dial::model::{ResourceTools, ToolSource, Toolbox};
use mcp_dial::protocol::{ReadResourceResult, ResourceContents};
use mcp_dial::server::{Registry, ResourceDefinition};
use mcp_dial::{Hub, json};

use crate::support::{client_of, echoing, told, tool};

fn with_note(text: &'static str) -> Registry {
    let registry = Registry::new();
    let read = move |_| async move {
        let mut note = ResourceContents::new("note:///rent");
        note.text = Some(text.into());
        Ok(ReadResourceResult::new([note]))
    };
    registry.add_resource(ResourceDefinition::new("note:///rent", "Rent", "Due."), read).unwrap();
    registry
}

#[tokio::test]
async fn sources_combine_and_the_first_keeps_its_names() {
    let own = Registry::new();
    let mine = |_| async { Ok(mcp_dial::server::text_result("mine")) };
    own.add_proxy_tool(tool("a", "Mine.", json!({})), mine).unwrap();
    let theirs = echoing(["a", "b"].map(|name| tool(name, "Theirs.", json!({}))));
    let toolbox = Toolbox::new(own.clone().and(client_of(&theirs)), OpenAiChat);
    assert_eq!(toolbox.definitions().await.unwrap().iter().len(), 2);
    assert_eq!(told(&toolbox, "a", json!({})).await, "mine");
    assert_eq!(told(&toolbox, "b", json!({})).await, "b {}");
    own.remove_tool("a");
    assert_eq!(told(&toolbox, "a", json!({})).await, "a {}");
}

#[tokio::test]
async fn a_model_lists_and_reads_a_clients_resources() {
    let toolbox = Toolbox::new(ResourceTools::from(client_of(&with_note("900"))), OpenAiChat);
    let list = |query| told(&toolbox, "list_resources", json!({"query": query}));
    assert_eq!(list("RENT").await, r#"{"description":"Due.","name":"Rent","uri":"note:///rent"}"#);
    assert_eq!(list("tax").await, "No resource was found.");
    let read = told(&toolbox, "read_resource", json!({"uri": "note:///rent"})).await;
    assert_eq!(read, "[Resource note:///rent]\n900");

    let bare = Toolbox::new(ResourceTools::from(client_of(&Registry::new())), OpenAiChat);
    assert_eq!(told(&bare, "list_resources", json!({})).await, "No resource was found.");
}

#[tokio::test]
async fn a_model_names_the_server_where_a_uri_does_not() {
    let hub = Hub::default();
    hub.add_client("home", client_of(&with_note("900")));
    hub.settled().await;
    let toolbox = Toolbox::new(ResourceTools::from(hub.clone()), OpenAiChat);
    let read =
        |server| told(&toolbox, "read_resource", json!({"uri": "note:///rent", "server": server}));
    assert!(read(None).await.ends_with("900"));

    hub.add_client("work", client_of(&with_note("4000")));
    hub.settled().await;
    assert!(told(&toolbox, "list_resources", json!({})).await.contains(r#""server":"work""#));
    assert!(read(None).await.contains(r#"set `server` to the one of ["home", "work"]"#));
    assert!(read(Some("work")).await.ends_with("4000"));
}
