//! What has one plain meaning is accepted. Anything else fails that call alone, at once.

use std::io::Write;

use mcp_dial::{Client, ErrorKind, json};
use serde_json::Value;

use crate::peer::*;

const WORDS: &str = "é\u{2028}😀";
const JSON: &str = "content-type: application/json\r\n";

type Case = (&'static str, fn(&Incoming, String));

/// Each case gets the request, and the response that it is to get across.
async fn assert_understood(wire: Wire, cases: &[Case]) {
    let (peer, client) = Peer::pair(wire, Era::Legacy).await;
    for (name, answer) in cases {
        let (call, request) = peer.call(&client).await;
        answer(&request, request.response(text(WORDS)).to_string());
        let result = done(call).await.unwrap_or_else(|error| panic!("{name}: {error}"));
        assert_eq!(result.text(), WORDS, "{name}");
    }
    assert_eq!(peer.count("answer"), 0);
}

/// Writes a byte at a time, letting the client read in between.
fn trickle(request: &Incoming, stream: String) {
    let request = request.clone();
    tokio::spawn(async move {
        for byte in stream.bytes() {
            request.write([byte]);
            tokio::time::sleep(std::time::Duration::from_millis(1)).await;
        }
    });
}

#[tokio::test]
async fn event_streams_are_read_however_they_are_framed() {
    let cases: &[Case] = &[
        ("no space", |r, json| r.write(format!("data:{json}\n\n"))),
        ("CR", |r, json| r.write(format!("event: message\rdata: {json}\r\r"))),
        ("split CRLF and characters", |r, json| {
            trickle(r, format!("data: {}\r\n\r\n", json.replace(',', ",\r\ndata: ")))
        }),
        ("keep-alives", |r, json| {
            r.write(format!(": hi\n\ndata:\n\nevent: ping\ndata: 1\n\ndata: {json}\n\n"))
        }),
        ("noise", |r, json| r.write(format!("data: [DONE]\n\nretry: soon\nodd\ndata: {json}\n\n"))),
        ("a batch", |r, json| r.write(format!("data: [{json}]\n\n"))),
        ("a log line first", |r, json| {
            r.notify("notifications/message", json!({"level": "info", "data": "hi"}));
            r.write(format!("data: {json}\n\n"));
        }),
    ];
    assert_understood(Wire::Streamable, cases).await;
    assert_understood(Wire::Sse, cases).await;
}

#[tokio::test]
async fn bodies_are_read_however_they_are_labelled() {
    let cases: &[Case] = &[
        ("spelling", |r, json| {
            r.http(200, "Content-Type: Application/JSON; charset=UTF-8\r\n", json)
        }),
        ("no label", |r, json| r.http(200, "", json)),
        ("another success", |r, json| r.http(201, JSON, json)),
        ("events as JSON", |r, json| r.http(200, JSON, format!("data: {json}\n\n"))),
        ("JSON as events", |r, json| r.http(200, "content-type: text/event-stream\r\n", json)),
        ("a split BOM before events", |r, json| trickle(r, format!("\u{feff}data: {json}\n\n"))),
        ("a BOM before JSON", |r, json| r.http(200, JSON, format!("\u{feff}{json}"))),
        ("gzip if accepted", |r, json| {
            if !r.headers["accept-encoding"].contains("gzip") {
                return r.http(200, JSON, json);
            }
            let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
            gzip.write_all(json.as_bytes()).unwrap();
            r.http(200, "content-encoding: gzip\r\n", gzip.finish().unwrap());
        }),
    ];
    assert_understood(Wire::Streamable, cases).await;
}

#[tokio::test]
async fn lines_are_read_among_noise() {
    let cases: &[Case] = &[
        ("CRLF", |r, json| r.write(format!("\r\n{json}\r\n"))),
        ("noise", |r, json| {
            r.write(format!("Listening\n42\n[INFO] up\n{{\"level\":30}}\n{{oops\n{json}\n"))
        }),
        ("binary noise", |r, json| r.write([b"\xff\xfe\0\n", json.as_bytes(), b"\n"].concat())),
        ("a log line with our id", |r, json| {
            r.write(format!("{}\n{json}\n", json!({"id": r.id(), "msg": "got it"})))
        }),
        ("a BOM", |r, json| r.write(format!("\u{feff}{json}\n"))),
        ("a terminal's title", |r, json| {
            r.write(format!("\x1b]0;t\x07\x1b]2;t\x1b\\\x1b[0m{json}\n"))
        }),
        ("indentation", |r, _| r.write(format!("{{\n  stray\n{:#}\n", r.response(text(WORDS))))),
        ("split characters", |r, json| trickle(r, json + "\n")),
        ("a batch", |r, json| {
            r.write(format!("[{{\"jsonrpc\":\"2.0\",\"method\":\"x\"}},{json}]\n"))
        }),
        ("the id as a string", |r, _| {
            r.send(json!({"id": r.id().to_string(), "result": text(WORDS)}))
        }),
        ("the id as a float", |r, _| r.send(json!({"id": r.id().as_f64(), "result": text(WORDS)}))),
        ("a null error", |r, _| {
            r.send(json!({"id": r.id(), "error": null, "result": text(WORDS)}))
        }),
        ("null for absent", |r, _| {
            r.reply(with(text(WORDS), json!({"isError": null, "_meta": null, "resultType": null})))
        }),
    ];
    assert_understood(Wire::Stdio, cases).await;
}

fn raw_result(request: &Incoming, result: impl AsRef<[u8]>) {
    let start = format!(r#"{{"jsonrpc":"2.0","id":{},"result":"#, request.id());
    request.write([start.as_bytes(), result.as_ref(), b"}\n"].concat());
}

#[tokio::test]
async fn broken_unicode_is_replaced() {
    let (peer, client) = Peer::pair(Wire::InProcess, Era::Legacy).await;
    for broken in [br"\ud83d".as_slice(), br"\ude00", b"\xff"] {
        let (call, request) = peer.call(&client).await;
        raw_result(
            &request,
            [br#"{"content":[{"type":"text","text":"a"#, broken, br#"b"}]}"#].concat(),
        );
        assert_eq!(done(call).await.unwrap().text(), "a\u{fffd}b");
    }
}

#[tokio::test]
async fn a_senseless_result_fails_its_own_call() {
    let nested =
        |depth| format!(r#"{{"structuredContent":{}{}}}"#, "[".repeat(depth), "]".repeat(depth));
    let (peer, client) = Peer::pair(Wire::InProcess, Era::Modern).await;
    let (bystander, waiting) = peer.call(&client).await;
    for result in [
        "42",
        r#""ok""#,
        r#"{"content":7}"#,
        r#"{"resultType":"riddle"}"#,
        "{oops",
        &nested(100_000),
    ] {
        let (call, request) = peer.call(&client).await;
        raw_result(&request, result);
        let error = done(call).await.unwrap_err();
        assert!(matches!(error.kind(), ErrorKind::InvalidResponse | ErrorKind::Limit), "{error}");
    }
    raw_result(&waiting, nested(100));
    assert!(done(bystander).await.unwrap().structured_content.is_some());
}

#[tokio::test]
async fn a_bad_http_answer_fails_its_own_call_which_is_not_repeated() {
    fn error(id: Value) -> String {
        json!({"jsonrpc": "2.0", "id": id, "error": {"code": -32000, "message": "no way"}})
            .to_string()
    }
    let cases: [(fn(Incoming), _, _); 9] = [
        (|r| r.http(502, "", "<h1>Upstream down</h1>"), ErrorKind::Http, "502"),
        (|r| r.http(500, JSON, error(json!(null))), ErrorKind::Rpc, "no way"),
        (|r| r.http(200, JSON, error(json!(null))), ErrorKind::Rpc, "no way"),
        (|r| r.http(200, JSON, error(json!("server-error"))), ErrorKind::Rpc, "no way"),
        (|r| r.http(202, "", ""), ErrorKind::InvalidResponse, "empty"),
        (|r| r.http(303, "location: /other\r\n", ""), ErrorKind::Http, "redirect"),
        (|r| r.http(200, "content-length: 99\r\n", "{"), ErrorKind::ConnectionLost, "broke"),
        (|r| r.http(200, "", ": bye\n\n"), ErrorKind::ConnectionLost, "ended"),
        (|r| r.hang_up(), ErrorKind::ConnectionLost, "broke"),
    ];
    for era in [Era::Modern, Era::Legacy] {
        let peer = Peer::start(Wire::Streamable, era).await;
        // With a GET stream open, a 202 could mean that the response comes there.
        let client =
            Client::connect(streamable(peer.url()).continuous_listening(false)).await.unwrap();
        for (answer, kind, words) in cases {
            let (call, request) = peer.call(&client).await;
            answer(request);
            assert!(assert_fails(done(call).await, kind, words).may_have_run());
        }
        peer.assert_serves(&client).await;
        assert_eq!(peer.count("tools/call"), cases.len() + 1);
    }
}

#[tokio::test]
async fn any_success_acknowledges_a_notification() {
    for (status, body) in [(204, ""), (200, "null"), (200, "Accepted")] {
        let peer = Peer::start(Wire::Streamable, Era::Legacy).await;
        peer.on("notifications/initialized", move |notice| notice.http(status, JSON, body));
        peer.assert_serves(&soon(Client::connect(http(peer.url()))).await.unwrap()).await;
    }
}

#[tokio::test]
async fn a_stream_left_open_after_the_reply_is_let_go() {
    let (peer, client) = Peer::pair(Wire::Streamable, Era::Modern).await;
    let (call, request) = peer.call(&client).await;
    request.reply(text("done"));
    done(call).await.unwrap();
    request.closed().await;
}

everywhere!(replies_find_their_calls_among_strays);
async fn replies_find_their_calls_among_strays(wire: Wire, era: Era) {
    let (peer, client) = Peer::pair(wire, era).await;
    let mut calls = Vec::new();
    for _ in 0..20 {
        calls.push(peer.call(&client).await);
    }
    for (n, (_, request)) in calls.iter().enumerate().rev() {
        request.send(json!({"id": 9999, "result": text("for nobody")}));
        request.send(json!({"id": request.id(), "method": "ping"}));
        request.reply(text(&n.to_string()));
        request.reply(text("again"));
    }
    for (n, (call, _)) in calls.into_iter().enumerate() {
        assert_eq!(done(call).await.unwrap().text(), n.to_string());
        assert_eq!(peer.next("answer").await.body["result"], json!({}));
    }
}

#[tokio::test(start_paused = true)]
async fn an_error_without_an_id_goes_to_the_call_that_is_left() {
    for just_notified in [false, true] {
        let (peer, client) = Peer::pair(Wire::InProcess, Era::Modern).await;
        if just_notified {
            client.notify("notifications/hello", ()).await.unwrap();
        }
        let ((refused, _), (served, request)) =
            (peer.call(&client).await, peer.call(&client).await);
        request.send(json!({"id": null, "error": {"code": -32700, "message": "unreadable"}}));
        request.reply(text("done"));
        done(served).await.unwrap();
        assert_fails(done(refused).await, ErrorKind::Rpc, "unreadable");
    }
}

#[tokio::test]
async fn a_reply_that_ends_other_output_is_read_and_what_a_log_quotes_is_not() {
    let (peer, client) = Peer::pair(Wire::InProcess, Era::Legacy).await;
    let (call, request) = peer.call(&client).await;
    request.write(format!("received {}\n", request.body));
    request.write(format!("\r{{50%}} \"packing{}\r\n", request.response(text("a \\\" } b"))));
    assert_eq!(done(call).await.unwrap().text(), "a \\\" } b");

    // The server counts its own requests apart, so an answer of ours can have our request's id.
    let (call, request) = peer.call(&client).await;
    request.send(json!({"id": request.id(), "method": "ping"}));
    request.write(format!("received {}\n", peer.next("answer").await.body));
    request.reply(text("real"));
    assert_eq!(done(call).await.unwrap().text(), "real");
    assert_eq!(peer.count("answer"), 1);
}

#[tokio::test]
async fn a_coding_that_cannot_be_decoded_is_named_on_a_stream_too() {
    let (peer, client) = Peer::pair(Wire::Streamable, Era::Modern).await;
    for kind in ["text/event-stream", "application/json"] {
        let head = format!("content-type: {kind}\r\ncontent-encoding: zstd\r\n");
        peer.on("tools/call", move |r| r.http(200, &head, b"\x28\xb5\x2f\xfd\x00"));
        assert_fails(
            soon(client.call_tool("work", ())).await,
            ErrorKind::InvalidResponse,
            "`zstd`",
        );
    }
}
