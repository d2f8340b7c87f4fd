//! Resources, templates and subscriptions.

use std::future::ready;

use mcp_dial::futures::StreamExt;
use mcp_dial::protocol::{CompleteRequest, ProtocolVersion, SubscriptionFilter};
use mcp_dial::server::{
    ResourceCall, ResourceDefinition, ResourceTemplateDefinition, Server, ServerOptions,
};
use mcp_dial::{Change, Client, json};

use crate::raw::Lines;
use crate::support::*;

fn add_note(server: &Server, uri: &str) -> mcp_dial::Result<()> {
    let note = ResourceDefinition::new(uri, "note", "A note.").mime_type("text/plain");
    server.add_resource(note, |call| ready(Ok(call.text("A note."))))
}

fn template(uri_template: &str) -> ResourceTemplateDefinition {
    ResourceTemplateDefinition::new(uri_template, "some", "Some.")
}

#[tokio::test]
async fn resources_and_templates_are_listed_completed_and_read_with_input() {
    let server = server();
    add_note(&server, "notes://fixed").unwrap();
    let notes = template("notes://{id}").complete("id", |_, _| ready(Ok(vec!["locked".into()])));
    let read = |call: ResourceCall| async move {
        match call.variable("id") {
            Some("locked") => Ok(call.blob(ask(&call, "key").await?)),
            _ => Err(call.not_found()),
        }
    };
    server.add_resource_template(notes, read).unwrap();
    for client in everywhere(&server, shouting()).await {
        assert_eq!(client.list_resources().await.unwrap()[0].uri, "notes://fixed");
        assert_eq!(client.list_resource_templates().await.unwrap()[0].uri_template, "notes://{id}");
        let fixed = client.read_resource("notes://fixed").await.unwrap().contents;
        let expected =
            json!([{"uri": "notes://fixed", "mimeType": "text/plain", "text": "A note."}]);
        assert_eq!(json!(fixed), expected);
        let locked = client.read_resource("notes://locked").await.unwrap().contents;
        assert_eq!(locked[0].blob.as_deref(), Some("S0VZ"));
        let completed = client.complete(CompleteRequest::resource("notes://{id}", "id", ""));
        assert_eq!(completed.await.unwrap().completion.values, ["locked"]);

        let code = if client.protocol_version().unwrap().is_modern() { -32602 } else { -32002 };
        for uri in ["notes://absent", "other://x"] {
            let error = client.read_resource(uri).await.unwrap_err().rpc().cloned().unwrap();
            assert_eq!((error.code, error.data), (code, Some(json!({"uri": uri}).into())));
        }
    }
}

#[tokio::test]
async fn templates_match_by_rfc_6570_and_the_most_fixed_text_wins() {
    let server = server();
    for text in [
        "a://{x}",
        "a://{x}/{y}.txt",
        "a://ü/{x}.txt",
        "b:///{+x}",
        "c://r{/x,y}",
        "d://{+x}{?y,z}",
        "e://{x}{.y}",
        "f://{x:3}{;y}{?z}#end",
        "g://{x*}",
    ] {
        let read = |call: ResourceCall| {
            ready(Ok(
                call.text(["x", "y", "z"].map(|it| call.variable(it).unwrap_or("-")).join(" "))
            ))
        };
        server.add_resource_template(template(text), read).unwrap();
    }
    let client = local(&server, Client::builder(), ProtocolVersion::V2026_07_28).await;
    for (uri, expected) in [
        ("a://caf%C3%A9", Some("café - -")),
        ("a://東/b.c.txt", Some("東 b.c -")),
        ("a://ü/b.txt", Some("b - -")),
        ("a://one/two", None),
        ("a://", None),
        ("a://%FF", None),
        ("b:///deep/er/file", Some("deep/er/file - -")),
        ("c://r/1", Some("1 - -")),
        ("c://r/1/2", Some("1 2 -")),
        ("d://p/q?z=3&other=1&y=a%26b", Some("p/q a&b 3")),
        ("d://p", Some("p - -")),
        ("e://a.tar.gz", Some("a.tar gz -")),
        ("e://a", Some("a - -")),
        ("f://abc;y=1?z=2#end", Some("abc 1 2")),
        ("g://deep/er", Some("deep/er - -")),
    ] {
        let read = client.read_resource(uri).await.ok();
        assert_eq!(read.as_ref().and_then(|it| it.contents[0].text.as_deref()), expected, "{uri}");
    }
}

#[test]
fn a_bad_definition_says_what_is_wrong() {
    let server = server();
    add_note(&server, "notes://taken").unwrap();
    let add = |it| server.add_resource_template(it, |call| ready(Ok(call.text(""))));
    for (added, named) in [
        (add_note(&server, "notes://taken"), "is taken"),
        (add_note(&server, "no scheme"), "not a URI"),
        (add_note(&server, "notes://{id}"), "add_resource_template"),
        (add(template("a://{x")), "not closed"),
        (add(template("a://{=x}")), "{=x} is not supported"),
        (add(template("a://{x}").complete("y", |_, _| ready(Ok(vec![])))), "no variable `y`"),
    ] {
        let error = added.unwrap_err().to_string();
        assert!(error.contains(named), "{error}");
    }
}

#[tokio::test]
async fn a_subscriber_hears_of_its_own_resources_and_of_the_list() {
    let server = server();
    add_note(&server, "notes://a").unwrap();
    for client in everywhere(&server, Client::builder()).await {
        let mut updates =
            client.watch(SubscriptionFilter::new().resource("notes://a")).await.unwrap();
        let mut lists = client.watch(SubscriptionFilter::new().resources()).await.unwrap();
        server.resource_updated("notes://a");
        let change = soon(updates.next()).await.unwrap().unwrap();
        assert!(matches!(&change, Change::Resource(uri) if uri == "notes://a"), "{change:?}");
        if !server.remove_resource("notes://b") {
            add_note(&server, "notes://b").unwrap();
        }
        assert!(matches!(soon(lists.next()).await, Some(Ok(Change::Resources))));
    }
}

#[tokio::test]
async fn updates_are_merged_and_end_with_the_subscription_which_counts_as_a_request() {
    let server = server_with(ServerOptions::new().max_requests(3));
    let mut client = Lines::initialized(&server, "2025-11-25").await;
    let uri = |name| json!({"uri": name});
    for name in ["n://a", "n://b"] {
        assert_eq!(client.call("resources/subscribe", uri(name)).await["result"], json!({}));
    }
    let refused = client.call("resources/subscribe", uri("n://c")).await;
    assert!(refused["error"]["message"].as_str().unwrap().contains("max_requests"), "{refused}");

    client.call("resources/unsubscribe", uri("n://a")).await;
    for _ in 0..10_000 {
        ["n://a", "n://b", "n://c"].into_iter().for_each(|uri| server.resource_updated(uri));
    }
    assert_eq!(client.next().await["params"], uri("n://b"));
    assert!(client.exchange("ping", json!({})).await.0.is_empty());
}
