//! Every wait has a bound, time for a person does not count, and what is given up is cleaned up.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use futures::future::join_all;
use mcp_dial::protocol::{ElicitResult, SubscriptionFilter};
use mcp_dial::{Client, ErrorKind, json};
use tokio::time::{Instant, sleep};

use crate::input::pondering;
use crate::peer::*;
use crate::tasks::{task, tasking};

const MINUTE: Duration = Duration::from_secs(60);

#[tokio::test(start_paused = true)]
async fn a_question_on_a_shared_channel_holds_up_one_call_only() {
    let builder = Client::builder().on_elicitation(|_, _| async {
        sleep(10 * MINUTE).await;
        Ok(ElicitResult::decline())
    });
    let (peer, client) = Peer::pair_with(Wire::InProcess, Era::Legacy, builder).await;
    let began = Instant::now();
    let (stuck, _) = peer.call(&client).await;
    let (asking, request) = peer.call(&client).await;
    let listing = tokio::spawn(client.list_tools());
    peer.next("tools/list").await;
    request.put(question());
    assert_fails(stuck.await.unwrap(), ErrorKind::Timeout, "request_timeout");
    assert_fails(listing.await.unwrap(), ErrorKind::Timeout, "request_timeout");
    assert_eq!(began.elapsed().as_secs(), 60);

    // The server still has most of its minute once it has the answer.
    sleep(9 * MINUTE + Duration::from_secs(50)).await;
    peer.next("answer").await;
    request.reply(text("done"));
    assert_eq!(done(asking).await.unwrap().text(), "done");
}

#[tokio::test(start_paused = true)]
async fn restoring_subscriptions_has_one_limit_for_them_all() {
    let (peer, client) = Peer::pair(Wire::InProcess, Era::Legacy).await;
    peer.always("resources/subscribe", json!({}));
    for n in 0..20 {
        client.subscribe(format!("a:{n}")).await.unwrap();
    }
    peer.hold("resources/subscribe");
    peer.stream().hang_up();
    until(|| !client.is_initialized()).await;
    let began = Instant::now();
    client.ping().await.unwrap();
    assert_eq!(began.elapsed().as_secs(), 60);
}

#[tokio::test(start_paused = true)]
async fn calls_that_need_the_same_listing_wait_for_it_once() {
    let (peer, client) = tasking(Wire::InProcess, Era::Legacy, Client::builder()).await;
    peer.hold("tools/list");
    let began = Instant::now();
    for outcome in join_all((0..12).map(|_| client.call_tool("work", ()))).await {
        assert!(!assert_fails(outcome, ErrorKind::Timeout, "tools/list").may_have_run());
    }
    assert_eq!((began.elapsed().as_secs(), peer.count("tools/list")), (60, 1));
}

#[tokio::test(start_paused = true)]
async fn a_task_that_is_over_and_withholds_its_result_times_out() {
    for first in ["completed", "input_required"] {
        let (peer, client) = tasking(Wire::InProcess, Era::Legacy, Client::builder()).await;
        let call = tokio::spawn(client.call_tool("work", ()));
        peer.next("tasks/get").await.reply(task(first));
        peer.always("tasks/get", task("completed"));
        let outcome = tokio::time::timeout(3 * MINUTE, call).await.expect("it hangs").unwrap();
        assert_fails(outcome, ErrorKind::Timeout, "request_timeout");
    }
}

#[tokio::test(start_paused = true)]
async fn a_person_gets_minutes_for_a_page_and_is_asked_once() {
    for (repeats, minutes) in [(true, 10), (false, 10), (true, 40)] {
        let asked = Arc::new(AtomicUsize::new(0));
        let count = asked.clone();
        let builder = Client::builder().on_elicitation(move |_, _| {
            count.fetch_add(1, SeqCst);
            async { Ok(ElicitResult::accept(())) }
        });
        let (peer, client) = Peer::pair_with(Wire::InProcess, Era::Modern, builder).await;
        let finished = Instant::now() + minutes * MINUTE;
        peer.on("tools/call", move |request| {
            let url = "https://login.invalid/?nonce=1";
            let visit = json!({"mode": "url", "message": "Log in", "url": url});
            if Instant::now() >= finished {
                request.reply(text("welcome"));
            } else if repeats
                || request.params()["inputResponses"].is_null()
                    && request.params()["requestState"].is_null()
            {
                request.put(json!({"method": "elicitation/create", "params": visit}));
            } else {
                request.reply(json!({"resultType": "input_required", "requestState": "waiting"}));
            }
        });
        match client.call_tool("work", ()).await {
            outcome if minutes > 30 => {
                drop(assert_fails(outcome, ErrorKind::Timeout, "max_request_time"))
            }
            outcome => assert_eq!(outcome.unwrap().text(), "welcome"),
        }
        assert_eq!(asked.load(SeqCst), 1);
    }
}

everywhere!(a_call_dropped_before_its_task_has_an_id_cancels_the_task);
async fn a_call_dropped_before_its_task_has_an_id_cancels_the_task(wire: Wire, era: Era) {
    let (peer, client) = tasking(wire, era, Client::builder()).await;
    peer.hold("tools/call");
    let (call, request) = peer.call(&client).await;
    call.abort();
    call.await.unwrap_err();
    request.reply(match era {
        Era::Modern => with(task("working"), json!({"resultType": "task"})),
        Era::Legacy => json!({"task": task("working")}),
    });
    assert_eq!(peer.next("tasks/cancel").await.params()["taskId"], "t1");
}

#[tokio::test]
async fn the_question_of_a_call_that_is_given_up_makes_room_without_a_get_stream() {
    let (builder, mut questions) = pondering();
    let peer = Peer::start(Wire::Streamable, Era::Legacy).await;
    let transport = streamable(peer.url()).continuous_listening(false);
    let client = soon(builder.max_server_requests(1).connect(transport)).await.unwrap();
    for id in 0..3 {
        let (call, request) = peer.call(&client).await;
        request.send(with(question(), json!({"id": id})));
        let handler = soon(questions.recv()).await.unwrap();
        call.abort();
        soon(handler).await.unwrap_err();
    }
}

/// Answers `total` messages, and returns the most that were open at once.
async fn most_at_once(peer: &Peer, client: &Client, method: &str, total: usize) -> usize {
    let mut most = 0;
    for answered in 0..total {
        let message = peer.next(method).await;
        if answered % 100 == 0 {
            soon(client.ping()).await.unwrap();
        }
        most = most.max(peer.count(method) - answered);
        if method == "answer" { message.acknowledge() } else { message.reply(json!({})) }
    }
    most
}

#[tokio::test]
async fn work_in_the_background_opens_few_sockets() {
    let (peer, client) = Peer::pair(Wire::Streamable, Era::Legacy).await;
    peer.always("resources/subscribe", json!({}));
    let filter = (0..200).fold(SubscriptionFilter::new(), |all, n| all.resource(format!("a:{n}")));
    drop(soon(client.watch(filter)).await.unwrap());
    assert!(most_at_once(&peer, &client, "resources/unsubscribe", 200).await <= 8);

    peer.hold("answer");
    (0..200).for_each(|id| peer.stream().send(json!({"id": id, "method": "ping"})));
    assert!(most_at_once(&peer, &client, "answer", 200).await <= 32);
}

#[cfg(feature = "validate")]
#[tokio::test(start_paused = true)]
async fn an_output_schema_is_not_kept_past_its_ttl() {
    let builder = Client::builder().validate_output(true);
    let (peer, client) = Peer::pair_with(Wire::InProcess, Era::Modern, builder).await;
    let listing =
        |kind| json!({"tools": [{"name": "work", "outputSchema": {"type": kind}}], "ttlMs": 1000});
    peer.always("tools/list", listing("string"));
    peer.always("tools/call", json!({"structuredContent": 7}));
    assert_fails(client.call_tool("work", ()).await, ErrorKind::InvalidResponse, "outputSchema");
    peer.always("tools/list", listing("integer"));
    client.call_tool("work", ()).await.unwrap_err();
    sleep(Duration::from_secs(1)).await;
    client.call_tool("work", ()).await.unwrap();
}

#[tokio::test]
async fn a_stream_forgets_the_cached_pages_whose_cursor_is_refused() {
    use futures::TryStreamExt;
    let (peer, client) = Peer::pair(Wire::InProcess, Era::Modern).await;
    let first = tokio::spawn(client.iter_tools().try_collect::<Vec<_>>());
    peer.next("tools/list")
        .await
        .reply(with(tools(&["a"]), json!({"nextCursor": "old", "ttlMs": 60_000})));
    peer.next("tools/list").await.fail(-32602, "no such cursor");
    done(first).await.unwrap_err();
    peer.always("tools/list", tools(&["b"]));
    assert_eq!(client.iter_tools().try_collect::<Vec<_>>().await.unwrap()[0].name, "b");
}

#[cfg(target_os = "linux")]
#[tokio::test]
#[ignore = "takes 35 s of real time, since the kernel's timer is what is tested"]
async fn a_server_too_busy_to_read_a_large_call_gets_the_whole_timeout() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let client = Client::builder().request_timeout(Duration::from_secs(35)).build(http(url));
    client.resume(MODERN.into()).await.unwrap();
    let outcome = client.call_tool("work", json!({"text": "x".repeat(2 << 20)})).await;
    assert_fails(outcome, ErrorKind::Timeout, "request_timeout");
}
