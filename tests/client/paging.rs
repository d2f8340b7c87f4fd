//! Listings: whole, by page and as a stream.

use futures::{StreamExt, TryStreamExt};
use mcp_dial::protocol::Tool;
use mcp_dial::{Client, ErrorKind, json};
use wiremock::MockServer;

use crate::mock::{self, body, received, result};
use crate::peer::*;

/// A page's cursor, its tools and the next cursor.
type Page = (Option<&'static str>, &'static [&'static str], Option<&'static str>);

const THREE: &[Page] =
    &[(None, &["a", "b"], Some("2")), (Some("2"), &[], Some("3")), (Some("3"), &["c"], None)];

async fn paged(era: Era, pages: &'static [Page]) -> (MockServer, Client) {
    let server = mock::serve(era, move |method, request| {
        let cursor = &body(request)["params"]["cursor"];
        let (_, names, next) = pages.iter().find(|page| page.0 == cursor.as_str())?;
        let page = with(tools(names), json!({"nextCursor": next}));
        (method == "tools/list").then(|| result(request, page))
    })
    .await;
    let client = Client::builder().max_pages(3).connect(server.uri()).await.unwrap();
    (server, client)
}

fn names(tools: Vec<Tool>) -> String {
    tools.into_iter().map(|tool| tool.name).collect()
}

#[tokio::test]
async fn the_three_forms_agree() {
    for era in [Era::Modern, Era::Legacy] {
        let (_server, client) = paged(era, THREE).await;
        assert_eq!(names(client.list_tools().await.unwrap()), "abc");
        assert_eq!(names(client.iter_tools().try_collect().await.unwrap()), "abc");
        assert_eq!(names(client.iter_tools().starting_at("2").try_collect().await.unwrap()), "c");
        let first = client.list_tools_by_page(None).await.unwrap();
        assert_eq!((names(first.tools), first.next_cursor), ("ab".into(), Some("2".into())));
        assert_eq!(client.list_tools_by_page(Some("3")).await.unwrap().next_cursor, None);
    }
}

#[tokio::test]
async fn an_iterator_dropped_early_fetches_no_further_page() {
    let (server, client) = paged(Era::Modern, THREE).await;
    drop(client.iter_tools());
    assert_eq!(names(client.iter_tools().take(2).try_collect().await.unwrap()), "ab");
    client.ping().await.unwrap();
    assert_eq!(received(&server, "tools/list").await.len(), 1);
}

#[tokio::test]
async fn an_empty_cursor_is_followed_in_the_modern_era_only() {
    for (era, expected) in [(Era::Modern, "ab"), (Era::Legacy, "a")] {
        let (_server, client) =
            paged(era, &[(None, &["a"], Some("")), (Some(""), &["b"], None)]).await;
        assert_eq!(names(client.list_tools().await.unwrap()), expected);
    }
}

#[tokio::test]
async fn a_listing_that_cannot_finish_is_one_error() {
    let cases: [(&[Page], _, _); 3] = [
        (
            &[(None, &["a"], Some("2")), (Some("2"), &[], Some("2"))],
            ErrorKind::InvalidResponse,
            "repeated",
        ),
        (&[(None, &["a"], Some("gone"))], ErrorKind::Rpc, "tools/list"),
        (
            &[(None, &["a"], Some("2")), (Some("2"), &[], Some("3")), (Some("3"), &[], Some("4"))],
            ErrorKind::Limit,
            "max_pages",
        ),
    ];
    for (pages, kind, words) in cases {
        let (_server, client) = paged(Era::Modern, pages).await;
        assert_fails(client.list_tools().await, kind, words);
        let mut items: Vec<_> = soon(client.iter_tools().collect()).await;
        assert_fails(items.pop().unwrap(), kind, words);
        assert_eq!(names(items.into_iter().map(Result::unwrap).collect()), "a");
    }
}

#[tokio::test]
async fn the_other_listings_are_paged_too() {
    let (peer, client) = Peer::pair(Wire::InProcess, Era::Legacy).await;
    for (method, key, item) in [
        ("prompts/list", "prompts", json!({"name": "p"})),
        ("resources/list", "resources", json!({"name": "r", "uri": "a:b"})),
        (
            "resources/templates/list",
            "resourceTemplates",
            json!({"name": "t", "uriTemplate": "a:{b}"}),
        ),
        ("tasks/list", "tasks", json!({"taskId": "t", "status": "working"})),
    ] {
        peer.on(method, move |request| {
            let next = request.params()["cursor"].is_null().then_some("2");
            request.reply(json!({key: [item], "nextCursor": next}));
        });
    }
    macro_rules! has_two_pages {
        ($list:ident, $iter:ident, $by_page:ident) => {
            assert_eq!(client.$list().await.unwrap().len(), 2);
            assert_eq!(client.$iter().try_collect::<Vec<_>>().await.unwrap().len(), 2);
            assert_eq!(client.$by_page(None).await.unwrap().next_cursor.unwrap(), "2");
        };
    }
    has_two_pages!(list_prompts, iter_prompts, list_prompts_by_page);
    has_two_pages!(list_resources, iter_resources, list_resources_by_page);
    has_two_pages!(
        list_resource_templates,
        iter_resource_templates,
        list_resource_templates_by_page
    );
    has_two_pages!(list_tasks, iter_tasks, list_tasks_by_page);
}

#[tokio::test]
async fn a_listing_starts_again_in_a_new_session() {
    let (peer, client) = Peer::pair(Wire::InProcess, Era::Legacy).await;
    let listing = tokio::spawn(client.list_tools());
    peer.next("tools/list").await.reply(with(tools(&["old"]), json!({"nextCursor": "2"})));
    let second_page = peer.next("tools/list").await;
    peer.on("tools/list", |request| match request.params()["cursor"].as_str() {
        None => request.reply(with(tools(&["a"]), json!({"nextCursor": "2"}))),
        Some(_) => request.reply(tools(&["b"])),
    });
    second_page.hang_up();
    assert_eq!(names(done(listing).await.unwrap()), "ab");
}
