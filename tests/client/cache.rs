//! What `ttlMs` lets the client keep.

use std::time::Duration;

use mcp_dial::protocol::ReadResourceResult;
use mcp_dial::{Call, Client, ClientBuilder, Http, json};
use serde_json::Value;
use tokio::time::sleep;

use crate::peer::*;

fn for_a_minute() -> Value {
    json!({"ttlMs": 60_000, "tools": [], "contents": [{"uri": "a:b", "text": "x".repeat(1000)}]})
}

async fn caching(wire: Wire, builder: ClientBuilder) -> (Peer, Client) {
    let (peer, client) = Peer::pair_with(wire, Era::Modern, builder).await;
    peer.always("tools/list", for_a_minute());
    peer.always("resources/read", for_a_minute());
    (peer, client)
}

/// Whether a read goes to the server.
async fn fetches(peer: &Peer, read: Call<ReadResourceResult>) -> bool {
    let before = peer.count("resources/read");
    soon(read).await.unwrap();
    peer.count("resources/read") > before
}

#[tokio::test(start_paused = true)]
async fn a_result_is_served_until_its_ttl_and_no_longer() {
    let (peer, client) = caching(Wire::InProcess, Client::builder()).await;
    for (seconds, fetched) in [(0, 1), (59, 1), (1, 2)] {
        sleep(Duration::from_secs(seconds)).await;
        client.list_tools().await.unwrap();
        client.read_resource("a:b").await.unwrap();
        assert_eq!([peer.count("tools/list"), peer.count("resources/read")], [fetched; 2]);
    }
}

#[tokio::test]
async fn only_the_matching_notification_empties_it() {
    let (peer, client) = caching(Wire::InProcess, Client::builder()).await;
    for (method, lists, reads) in [
        ("notifications/message", 1, 1),
        ("notifications/prompts/list_changed", 1, 1),
        ("notifications/tools/list_changed", 2, 1),
        ("notifications/resources/updated", 2, 2),
    ] {
        peer.stream().notify(method, json!({"uri": "a:b"}));
        client.ping().await.unwrap();
        client.list_tools().await.unwrap();
        client.read_resource("a:b").await.unwrap();
        assert_eq!((peer.count("tools/list"), peer.count("resources/read")), (lists, reads));
    }
}

#[tokio::test]
async fn it_is_bypassed_on_request_and_where_the_caller_may_vary() {
    let (peer, client) = caching(Wire::Streamable, Client::builder()).await;
    let read = || client.read_resource("a:b");
    assert!(fetches(&peer, read().header("x-user", "ann")).await);
    assert!(fetches(&peer, read()).await, "one user's result was kept for all");
    assert!(!fetches(&peer, read()).await);
    for bypassing in [read().fresh(), read().header("x-user", "bo"), read().meta("user", "bo")] {
        assert!(fetches(&peer, bypassing).await);
    }

    let varying = Http::new(peer.url()).unwrap().header_fn(|| async { Ok(Default::default()) });
    for client in [Client::new(varying), Client::builder().cache_size(0).build(peer.transport())] {
        client.read_resource("a:b").await.unwrap();
        assert!(fetches(&peer, client.read_resource("a:b")).await);
    }
}

#[tokio::test]
async fn new_credentials_empty_it() {
    use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

    use mcp_dial::http::HeaderMap;
    use mcp_dial::transport::{Attempt, Authorizer, Verdict};

    static LOGINS: AtomicU64 = AtomicU64::new(0);
    struct Login;

    #[mcp_dial::async_trait]
    impl Authorizer for Login {
        async fn authorize(&self, _: &Attempt<'_>) -> mcp_dial::Result<HeaderMap> {
            Ok(HeaderMap::new())
        }

        async fn challenged(&self, _: &Attempt<'_>, _: &Verdict<'_>) -> mcp_dial::Result<bool> {
            Ok(false)
        }

        fn generation(&self, _: &url::Url) -> u64 {
            LOGINS.load(SeqCst)
        }
    }

    let (peer, _) = caching(Wire::Streamable, Client::builder()).await;
    let client = Client::new(Http::new(peer.url()).unwrap().authorizer(Login));
    for _ in 0..2 {
        assert!(fetches(&peer, client.read_resource("a:b")).await);
        assert!(!fetches(&peer, client.read_resource("a:b")).await);
        LOGINS.fetch_add(1, SeqCst);
    }
}

#[tokio::test]
async fn it_is_bounded_in_size() {
    let (peer, client) = caching(Wire::InProcess, Client::builder().cache_size(4000)).await;
    for n in 0..10 {
        client.read_resource(format!("a:{n}")).await.unwrap();
    }
    assert!(!fetches(&peer, client.read_resource("a:9")).await);
    assert!(fetches(&peer, client.read_resource("a:0")).await);
}

#[tokio::test]
async fn what_needed_input_was_overtaken_or_has_no_ttl_is_not_kept() {
    let rules: [fn(Incoming); 3] = [
        |read| match read.params().get("inputResponses") {
            Some(_) => read.reply(for_a_minute()),
            None => read.put(json!({"method": "roots/list"})),
        },
        |read| {
            read.notify("notifications/resources/updated", json!({"uri": "a:b"}));
            read.reply(for_a_minute());
        },
        |read| read.reply(json!({"contents": []})),
    ];
    for rule in rules {
        let (peer, client) = caching(Wire::InProcess, Client::builder().roots([])).await;
        peer.on("resources/read", rule);
        client.read_resource("a:b").await.unwrap();
        assert!(fetches(&peer, client.read_resource("a:b")).await);
    }
}
