//! Sending again, healing, and the limits on time.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use mcp_dial::protocol::LoggingLevel;
use mcp_dial::{Client, ErrorKind, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{Instant, sleep};

use crate::mock;
use crate::peer::*;

everywhere!(only_what_is_safe_is_sent_again);
async fn only_what_is_safe_is_sent_again(wire: Wire, era: Era) {
    let (peer, client) = Peer::pair(wire, era).await;
    let (call, request) = peer.call(&client).await;
    request.write(r#"{"jsonrpc":"2.0","#);
    request.hang_up();
    assert!(done(call).await.unwrap_err().may_have_run());

    let read = tokio::spawn(client.list_tools());
    let lost = peer.next("tools/list").await;
    lost.hang_up();
    let again = peer.next("tools/list").await;
    assert_ne!(again.id(), lost.id());
    again.reply(tools(&["work"]));
    assert_eq!(done(read).await.unwrap().len(), 1);
    assert_eq!(peer.count("tools/call"), 1);

    let allowed = tokio::spawn(client.call_tool("work", ()).idempotent());
    peer.next("tools/call").await.hang_up();
    peer.next("tools/call").await.reply(text("twice"));
    assert_eq!(done(allowed).await.unwrap().text(), "twice");
}

#[tokio::test]
async fn a_lost_session_is_replaced_once_for_all_its_calls() {
    for (status, words) in [(404, ""), (400, "No valid session ID provided")] {
        let (peer, client) = Peer::pair(Wire::Streamable, Era::Legacy).await;
        let (losses, heard) = std::sync::mpsc::channel();
        client.on_connection_lost(move |cause| losses.send(cause.kind()).unwrap());
        let mut calls = Vec::new();
        for _ in 0..8 {
            calls.push(peer.call(&client).await);
        }
        peer.always("tools/call", text("healed"));
        // The later refusals come when the new session is already there.
        let late = calls.split_off(4);
        peer.lose_session(status, words);
        for wave in [calls, late] {
            wave.iter().for_each(|(_, request)| request.http(status, "", words));
            for (call, _) in wave {
                assert_eq!(done(call).await.unwrap().text(), "healed");
            }
        }
        assert_eq!(peer.count("initialize"), 2);
        assert_eq!(Vec::from_iter(heard.try_iter()), [ErrorKind::SessionExpired]);
    }
}

#[tokio::test]
async fn a_server_that_loses_every_session_is_given_up_on() {
    let (peer, client) = Peer::pair(Wire::Streamable, Era::Legacy).await;
    peer.on("tools/call", |request| request.refuse_session(404, ""));
    let outcome = soon(client.call_tool("work", ())).await;
    assert!(!assert_fails(outcome, ErrorKind::SessionExpired, "session").may_have_run());
    assert!((2..=5).contains(&peer.count("tools/call")));
}

#[tokio::test]
async fn a_call_whose_question_dies_with_the_session_fails_at_once() {
    let (builder, mut questions) = crate::input::pondering();
    let (peer, client) = Peer::pair_with(Wire::Streamable, Era::Legacy, builder).await;
    let (call, request) = peer.call(&client).await;
    request.put(question());
    let handler = soon(questions.recv()).await.unwrap();
    let (_other, refused) = peer.call(&client).await;
    refused.refuse_session(404, "");
    soon(handler).await.unwrap_err();
    assert!(done(call).await.unwrap_err().may_have_run());
}

#[tokio::test]
async fn a_call_that_ran_once_says_so_whatever_its_last_attempt() {
    let (peer, client) = Peer::pair(Wire::Streamable, Era::Modern).await;
    let call = tokio::spawn(client.call_tool("work", ()).idempotent());
    peer.next("tools/call").await.hang_up();
    peer.next("tools/call").await.http(401, "", "");
    assert!(assert_fails(done(call).await, ErrorKind::Unauthorized, "401").may_have_run());
}

#[tokio::test]
async fn retry_after_is_waited_out_or_reported() {
    let (peer, client) = Peer::pair(Wire::Streamable, Era::Modern).await;
    let read = tokio::spawn(client.list_tools());
    peer.next("tools/list").await.http(429, "retry-after: 1\r\n", "");
    let refused = Instant::now();
    peer.next("tools/list").await.http(503, "retry-after: 3600\r\n", "");
    assert!(refused.elapsed() >= Duration::from_secs(1));
    let error = done(read).await.unwrap_err();
    assert_eq!(
        (error.is_retryable(), error.retry_after()),
        (true, Some(Duration::from_secs(3600)))
    );
}

everywhere!(the_level_and_the_subscriptions_are_restored);
async fn the_level_and_the_subscriptions_are_restored(wire: Wire, era: Era) {
    let (peer, client) = Peer::pair(wire, era).await;
    for method in ["logging/setLevel", "resources/subscribe", "resources/unsubscribe"] {
        peer.always(method, json!({}));
    }
    client.set_level(LoggingLevel::Notice).await.unwrap();
    client.subscribe("a:kept").await.unwrap();
    client.subscribe("a:dropped").await.unwrap();
    client.unsubscribe("a:dropped").await.unwrap();
    peer.hold("logging/setLevel");
    peer.hold("resources/subscribe");

    let _call = tokio::spawn(client.call_tool("work", ()).idempotent());
    match (peer.next("tools/call").await, wire, era) {
        (request, Wire::Streamable, Era::Legacy) => request.refuse_session(404, ""),
        (request, ..) => request.hang_up(),
    }
    if era == Era::Legacy {
        for (method, key, value) in
            [("logging/setLevel", "level", "notice"), ("resources/subscribe", "uri", "a:kept")]
        {
            let request = peer.next(method).await;
            assert_eq!(request.params()[key], value);
            request.reply(json!({}));
        }
    }
    let again = peer.next("tools/call").await;
    let level = again.params()["_meta"]["io.modelcontextprotocol/logLevel"].as_str();
    assert_eq!(level, (era == Era::Modern).then_some("notice"));
}

#[tokio::test(start_paused = true)]
async fn a_crash_loop_backs_off_and_a_success_ends_that() {
    let (peer, client) = Peer::pair(Wire::InProcess, Era::Legacy).await;
    peer.on("tools/call", |request| request.hang_up());
    let began = Instant::now();
    for _ in 0..12 {
        assert_fails(
            soon(client.call_tool("crash", ())).await,
            ErrorKind::ConnectionLost,
            "closed",
        );
    }
    assert!(began.elapsed() > Duration::from_secs(10));

    client.ping().await.unwrap();
    let began = Instant::now();
    client.call_tool("crash", ()).await.unwrap_err();
    client.ping().await.unwrap();
    assert_eq!(began.elapsed(), Duration::ZERO);
}

#[tokio::test(start_paused = true)]
async fn healing_goes_on_when_the_call_that_began_it_gives_up() {
    let (peer, client) = Peer::pair(Wire::InProcess, Era::Legacy).await;
    peer.hold("initialize");
    peer.stream().hang_up();
    until(|| !client.is_initialized()).await;
    let impatient = client.call_tool("work", ()).timeout(Duration::from_secs(1));
    assert!(!assert_fails(impatient.await, ErrorKind::Timeout, "timeout").may_have_run());
    peer.next("initialize").await.reply(initialized(LEGACY));
    peer.assert_serves(&client).await;
    assert_eq!(peer.count("initialize"), 2);
}

#[tokio::test]
async fn with_healing_off_calls_fail_until_initialize() {
    static LOSSES: AtomicUsize = AtomicUsize::new(0);
    let builder = Client::builder().healing(false);
    let (peer, client) = Peer::pair_with(Wire::InProcess, Era::Legacy, builder).await;
    client.on_connection_lost(|_| _ = LOSSES.fetch_add(1, SeqCst));
    peer.stream().hang_up();
    until(|| !client.is_initialized()).await;
    let outcome = client.call_tool("work", ()).await;
    assert!(!assert_fails(outcome, ErrorKind::ConnectionLost, "healing is off").may_have_run());
    client.initialize().await.unwrap();
    peer.assert_serves(&client).await;
    client.close().await.unwrap();
    assert_eq!(LOSSES.load(SeqCst), 1);
}

#[tokio::test(start_paused = true)]
async fn each_time_limit_names_itself_and_cancels_the_request() {
    let cases: [(fn(&Incoming), _, _, _); 4] = [
        (|_| {}, 9999, 60, "request_timeout"),
        (|request| request.notify("notifications/message", json!({})), 9999, 60, "request_timeout"),
        (|request| request.progress(1), 9999, 1800, "max_request_time"),
        (|request| request.progress(1), 100, 100, "the call's timeout"),
    ];
    for (every_now_and_then, timeout, seconds, name) in cases {
        let (peer, client) = Peer::pair(Wire::InProcess, Era::Legacy).await;
        let (call, began) = (client.call_tool("work", ()).on_progress(|_| {}), Instant::now());
        let mut call = tokio::spawn(call.timeout(Duration::from_secs(timeout)));
        let request = peer.next("tools/call").await;
        let outcome = loop {
            tokio::select! {
                outcome = &mut call => break outcome.unwrap(),
                () = sleep(Duration::from_secs(7)) => every_now_and_then(&request),
            }
        };
        assert!(assert_fails(outcome, ErrorKind::Timeout, name).may_have_run());
        assert_eq!(began.elapsed().as_secs(), seconds);
        request.assert_cancelled().await;
    }
}

#[tokio::test(start_paused = true)]
async fn silence_while_connecting_names_its_limit_and_is_never_cancelled() {
    for (era, method, name) in [
        (Era::Modern, "server/discover", "discover_timeout"),
        (Era::Legacy, "initialize", "request_timeout"),
    ] {
        let peer = Peer::start(Wire::InProcess, era).await;
        peer.hold(method);
        let version = json!(if era == Era::Modern { MODERN } else { LEGACY });
        let builder = Client::builder().protocol_version(serde_json::from_value(version).unwrap());
        assert_fails(builder.connect(peer.transport()).await, ErrorKind::Timeout, name);
        sleep(Duration::from_secs(5)).await;
        assert_eq!(peer.methods(), [method]);
    }
}

#[tokio::test]
async fn keep_alives_do_not_extend_the_timeout() {
    let builder = Client::builder().request_timeout(Duration::from_secs(1));
    let (peer, client) = Peer::pair_with(Wire::Streamable, Era::Modern, builder).await;
    let (call, request) = peer.call(&client).await;
    until(|| {
        request.write(": alive\n\n");
        call.is_finished()
    })
    .await;
    assert_fails(done(call).await, ErrorKind::Timeout, "request_timeout");
    request.assert_cancelled().await;
}

#[tokio::test(start_paused = true)]
async fn progress_on_the_callers_own_token_resets_the_timeout() {
    let (peer, client) = Peer::pair(Wire::InProcess, Era::Modern).await;
    let call = tokio::spawn(client.call_tool("work", ()).meta("progressToken", 7));
    let request = peer.next("tools/call").await;
    for step in 0..3 {
        sleep(Duration::from_secs(40)).await;
        request.progress(step);
    }
    request.reply(text("done"));
    assert_eq!(done(call).await.unwrap().text(), "done");
}

#[tokio::test]
async fn a_post_refused_for_its_sse_session_goes_to_a_new_stream() {
    let (peer, client) = Peer::pair(Wire::Sse, Era::Legacy).await;
    let healed = peer.clone();
    peer.on("tools/call", move |request| {
        request.refuse_session(404, "Could not find session");
        healed.always("tools/call", text("healed"));
    });
    assert_eq!(soon(client.call_tool("work", ())).await.unwrap().text(), "healed");
    assert_eq!((peer.count("GET"), peer.count("initialize")), (2, 2));
}

#[tokio::test]
async fn a_server_that_drops_its_version_is_negotiated_with_again() {
    let (peer, client) = Peer::pair(Wire::Streamable, Era::Modern).await;
    let (call, request) = peer.call(&client).await;
    peer.always("server/discover", discovered(&[LEGACY]));
    peer.always("initialize", initialized(LEGACY));
    let data = json!({"supported": [LEGACY], "requested": MODERN});
    let error = json!({"code": -32022, "message": "unsupported version", "data": data});
    request.send(json!({"jsonrpc": "2.0", "id": request.id(), "error": error}));
    peer.next("tools/call").await.reply(text("older"));
    assert_eq!(done(call).await.unwrap().text(), "older");
    assert_eq!(client.protocol_version().unwrap().as_str(), LEGACY);
}

#[tokio::test]
async fn a_reused_connection_that_is_cut_does_not_run_the_tool_twice() {
    let server = mock::serve(Era::Modern, |_, _| None).await;
    let (upstream, listener) = (*server.address(), TcpListener::bind("127.0.0.1:0").await.unwrap());
    let url = format!("http://{}", listener.local_addr().unwrap());
    // Passes all on, but cuts the connection in place of a tool's result.
    tokio::spawn(async move {
        while let Ok((near, _)) = listener.accept().await {
            let (mut requests, mut replies) = near.into_split();
            let (mut from, mut to) = TcpStream::connect(upstream).await.unwrap().into_split();
            tokio::spawn(async move { tokio::io::copy(&mut requests, &mut to).await });
            tokio::spawn(async move {
                let mut chunk = Vec::with_capacity(4096);
                while from.read_buf(&mut chunk).await.is_ok_and(|length| length > 0)
                    && !String::from_utf8_lossy(&chunk).contains("done")
                {
                    replies.write_all(&chunk).await.unwrap();
                    chunk.clear();
                }
            });
        }
    });
    let client = soon(Client::connect(url)).await.unwrap();
    let outcome = soon(client.call_tool("work", ())).await;
    assert!(assert_fails(outcome, ErrorKind::ConnectionLost, "broke").may_have_run());
    assert_eq!(mock::methods(&server).await, ["server/discover", "tools/call"]);
}

#[tokio::test]
async fn a_tools_own_error_is_not_taken_for_a_refusal() {
    let supported = json!({"supported": [LEGACY]});
    for (era, status, code, data) in [
        (Era::Legacy, 200, -32020, json!(null)),
        (Era::Legacy, 200, -32022, supported),
        (Era::Modern, 200, -32022, json!(null)),
        (Era::Legacy, 404, -32602, json!(null)),
        (Era::Legacy, 404, -32603, json!(null)),
        (Era::Legacy, 404, -32002, json!(null)),
    ] {
        let server = mock::serve(era, move |method, request| {
            (method == "tools/call").then(|| mock::error(request, status, code, data.clone()))
        })
        .await;
        let client = Client::connect(http(server.uri())).await.unwrap();
        let error = assert_fails(client.call_tool("pay", ()).await, ErrorKind::Rpc, "refused");
        assert!(error.may_have_run(), "{error}");
        assert_eq!(mock::received(&server, "tools/call").await.len(), 1, "{error}");
    }
}

#[tokio::test]
async fn an_absurd_content_length_fails_one_call_even_with_no_size_limit() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let liar = Client::builder()
        .max_message_size(usize::MAX)
        .build(mcp_dial::Http::new(format!("http://{}", listener.local_addr().unwrap())).unwrap());
    liar.resume(MODERN.into()).await.unwrap();
    let call = tokio::spawn(liar.call_tool("work", ()));
    let (mut socket, _) = soon(listener.accept()).await.unwrap();
    assert!(socket.read(&mut [0; 4096]).await.unwrap() > 0);
    socket
        .write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 4611686018427387904\r\n\r\n{")
        .await
        .unwrap();
    socket.shutdown().await.unwrap();
    assert_fails(done(call).await, ErrorKind::ConnectionLost, "broke off");
}
