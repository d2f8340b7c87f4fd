//! `listen` and `watch`.

use std::time::Duration;

use futures::StreamExt;
use mcp_dial::protocol::SubscriptionFilter;
use mcp_dial::{Change, ErrorKind, Watch, json};
use serde_json::Value;

use crate::peer::*;

/// Notifies within the subscription that `channel` opened, if it opened one.
pub fn announce(channel: &Incoming, method: &str, params: Value) {
    let meta = json!({"_meta": {"io.modelcontextprotocol/subscriptionId": channel.id()}});
    channel.notify(method, with(params, meta));
}

pub fn acknowledge(listen: &Incoming, agreed: &Value) {
    announce(listen, "notifications/subscriptions/acknowledged", json!({"notifications": agreed}));
}

/// Agrees to a watch, and returns the channel for its changes.
async fn agree(peer: &Peer) -> Incoming {
    if peer.era == Era::Legacy {
        peer.next("resources/subscribe").await.reply(json!({}));
        peer.always("resources/subscribe", json!({}));
        return peer.stream();
    }
    let listen = peer.next("subscriptions/listen").await;
    acknowledge(&listen, &listen.params()["notifications"]);
    listen
}

async fn change(watch: &mut Watch) -> Change {
    soon(watch.next()).await.unwrap().unwrap()
}

everywhere!(a_watch_yields_what_it_asked_for_and_heals);
async fn a_watch_yields_what_it_asked_for_and_heals(wire: Wire, era: Era) {
    let (peer, client) = Peer::pair(wire, era).await;
    let watching = tokio::spawn(client.watch(SubscriptionFilter::new().tools().resource("a:b")));
    let mut channel = agree(&peer).await;
    let mut watch = done(watching).await.unwrap();
    announce(&channel, "notifications/prompts/list_changed", json!({}));
    announce(&channel, "notifications/resources/updated", json!({"uri": "a:bc"}));
    announce(&channel, "notifications/resources/updated", json!({"uri": "a:b"}));
    assert_eq!(change(&mut watch).await, Change::Resource("a:b".into()));

    channel.hang_up();
    if era == Era::Modern {
        channel = agree(&peer).await;
    }
    assert_eq!(change(&mut watch).await, Change::Missed);
    if era == Era::Legacy {
        channel = peer.stream();
    }
    announce(&channel, "notifications/tools/list_changed", json!({}));
    assert_eq!(change(&mut watch).await, Change::Tools);

    drop(watch);
    match era {
        Era::Modern => channel.assert_cancelled().await,
        Era::Legacy => assert_eq!(peer.next("resources/unsubscribe").await.params()["uri"], "a:b"),
    }
}

#[tokio::test]
async fn a_watch_that_falls_behind_says_so_and_closing_ends_it() {
    let (peer, client) = Peer::pair(Wire::InProcess, Era::Legacy).await;
    let mut watch = client.watch(SubscriptionFilter::new().tools()).await.unwrap();
    (0..2000).for_each(|_| peer.stream().notify("notifications/tools/list_changed", json!({})));
    client.ping().await.unwrap();
    assert_eq!(change(&mut watch).await, Change::Missed);
    client.close().await.unwrap();
    assert!(soon(watch.all(async |change| change.is_ok())).await);
}

#[tokio::test(start_paused = true)]
async fn listen_adds_the_subscribed_resources_and_has_no_limit_once_acknowledged() {
    let (peer, client) = Peer::pair(Wire::InProcess, Era::Modern).await;
    client.subscribe("a:kept").await.unwrap();
    client.subscribe("a:dropped").await.unwrap();
    client.unsubscribe("a:dropped").await.unwrap();
    assert_eq!(client.pending_subscription_filter(), SubscriptionFilter::new().resource("a:kept"));

    let guard = client.listen_async(SubscriptionFilter::new().tools(), drop);
    let listen = peer.next("subscriptions/listen").await;
    let asked = json!({"toolsListChanged": true, "resourceSubscriptions": ["a:kept"]});
    assert_eq!(listen.params()["notifications"], asked);
    acknowledge(&listen, &json!({"toolsListChanged": true}));
    assert_eq!(guard.acknowledged().await.unwrap(), SubscriptionFilter::new().tools());

    tokio::time::sleep(Duration::from_secs(7200)).await;
    assert_eq!(peer.methods(), ["server/discover", "subscriptions/listen"]);
    drop(guard);
    listen.assert_cancelled().await;
}

#[tokio::test(start_paused = true)]
async fn a_listen_that_cannot_begin_fails() {
    for (era, kind) in [(Era::Modern, ErrorKind::Timeout), (Era::Legacy, ErrorKind::Unsupported)] {
        let (_peer, client) = Peer::pair(Wire::InProcess, era).await;
        let (report, reported) = tokio::sync::oneshot::channel();
        let guard = client
            .listen_async(SubscriptionFilter::new().tools(), |error| drop(report.send(error)));
        assert_fails(guard.acknowledged().await, kind, "subscriptions/listen");
        assert_eq!(reported.await.unwrap().kind(), kind);
    }
}

#[tokio::test]
async fn healing_subscribes_to_nothing_that_the_server_does_not_offer() {
    let peer = Peer::start(Wire::InProcess, Era::Legacy).await;
    peer.always("initialize", with(initialized(LEGACY), json!({"capabilities": {}})));
    peer.always("ping", json!({}));
    let client = mcp_dial::Client::connect(peer.transport()).await.unwrap();
    let mut changes = client.watch(SubscriptionFilter::new().resource("file:///a")).await.unwrap();
    peer.stream().hang_up();
    assert_eq!(soon(changes.next()).await.unwrap().unwrap(), Change::Missed);
    assert_eq!((peer.count("initialize"), peer.count("resources/subscribe")), (2, 0));
}

#[tokio::test]
async fn a_legacy_watch_acknowledges_only_what_the_server_announces() {
    let (_peer, client) = Peer::pair(Wire::InProcess, Era::Legacy).await;
    let all = SubscriptionFilter::new().tools().prompts().resources().task("t1");
    let watch = soon(client.watch(all)).await.unwrap();
    assert_eq!(watch.acknowledged(), &SubscriptionFilter::new().tools());
}

#[tokio::test]
async fn a_watch_outlives_the_late_unsubscribe_of_the_one_before() {
    let (peer, client) = Peer::pair(Wire::Streamable, Era::Legacy).await;
    peer.always("resources/subscribe", json!({}));
    let filter = SubscriptionFilter::new().resource("a:b");
    drop(soon(client.watch(filter.clone())).await.unwrap());
    let late = peer.next("resources/unsubscribe").await;
    let mut watch = soon(client.watch(filter)).await.unwrap();

    let before = peer.count("resources/subscribe");
    late.reply(json!({}));
    assert_eq!(change(&mut watch).await, Change::Missed);
    assert!(peer.count("resources/subscribe") > before);
}
