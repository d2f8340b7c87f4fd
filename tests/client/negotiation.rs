//! Finding the era, the version and the HTTP transport.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use mcp_dial::protocol::ProtocolVersion;
use mcp_dial::{Client, ErrorKind, Http, json};
use tokio::time::Instant;
use wiremock::{MockServer, Request, ResponseTemplate};

use crate::mock::{self, body, error, methods, received, result};
use crate::peer::*;

type Answer = fn(&Request) -> ResponseTemplate;

async fn probed(answer: Answer) -> MockServer {
    mock::serve(Era::Legacy, move |method, r| (method == "server/discover").then(|| answer(r)))
        .await
}

fn unsupported(request: &Request, versions: &[&str]) -> ResponseTemplate {
    error(request, 400, -32022, json!({"supported": versions}))
}

#[tokio::test]
async fn a_discovery_result_settles_it_in_one_request() {
    let server = probed(|r| result(r, discovered(&[LEGACY, "2099-01-01", MODERN]))).await;
    let client = Client::connect(http(server.uri())).await.unwrap();
    assert_eq!(client.protocol_version().unwrap().as_str(), MODERN);
    assert_eq!(client.initialize().await.unwrap().server_info.name, "peer");
    client.close().await.unwrap();
    assert_eq!(methods(&server).await, ["server/discover"]);
}

#[tokio::test]
async fn the_newest_listed_legacy_version_is_offered() {
    const LISTED: &[&str] = &["2024-11-05", "2025-06-18", "2099-01-01"];
    let answers: [Answer; 2] = [|r| result(r, discovered(LISTED)), |r| unsupported(r, LISTED)];
    for answer in answers {
        let server = probed(answer).await;
        Client::connect(http(server.uri())).await.unwrap();
        let offer = body(&received(&server, "initialize").await[0]);
        assert_eq!(offer["params"]["protocolVersion"], "2025-06-18");
    }
}

#[tokio::test]
async fn no_version_in_common_names_both_lists() {
    let answers: [Answer; 2] =
        [|r| result(r, discovered(&["2099-01-01"])), |r| unsupported(r, &["2099-01-01"])];
    for answer in answers {
        let server = probed(answer).await;
        let outcome = Client::connect(http(server.uri())).await;
        let error = assert_fails(outcome, ErrorKind::Unsupported, "2099-01-01");
        assert!(error.to_string().contains(MODERN), "{error}");
        assert_eq!(methods(&server).await, ["server/discover"]);
    }
}

#[tokio::test]
async fn a_refusal_that_lists_a_modern_version_is_probed_once_more() {
    let refused = AtomicBool::new(false);
    let once = move |_: &str, r: &Request| {
        (!refused.swap(true, SeqCst)).then(|| unsupported(r, &[MODERN]))
    };
    let relenting = mock::serve(Era::Modern, once).await;
    Client::connect(relenting.uri()).await.unwrap();
    assert_eq!(methods(&relenting).await, ["server/discover"; 2]);

    let stubborn = probed(|r| unsupported(r, &[MODERN])).await;
    assert_fails(Client::connect(stubborn.uri()).await, ErrorKind::Rpc, "-32022");
    assert_eq!(methods(&stubborn).await, ["server/discover"; 2]);
}

#[tokio::test]
async fn modern_errors_and_refusals_of_the_caller_are_reported() {
    let cases: [(Answer, _, _); 5] = [
        (|r| error(r, 400, -32020, json!({})), ErrorKind::Rpc, "-32020"),
        (|r| error(r, 400, -32021, json!({})), ErrorKind::Rpc, "-32021"),
        (
            |_| ResponseTemplate::new(401).insert_header("www-authenticate", "Bearer"),
            ErrorKind::Unauthorized,
            "401",
        ),
        (
            |_| ResponseTemplate::new(403).insert_header("www-authenticate", "Bearer"),
            ErrorKind::Unauthorized,
            "403",
        ),
        (|_| ResponseTemplate::new(429), ErrorKind::Http, "429"),
    ];
    for (answer, kind, words) in cases {
        let server = probed(answer).await;
        assert_fails(Client::connect(http(server.uri())).await, kind, words);
        assert!(methods(&server).await.iter().all(|method| method == "server/discover"));
    }
}

#[tokio::test]
async fn any_other_answer_means_legacy() {
    let answers: [Answer; 11] = [
        |_| ResponseTemplate::new(401),
        |_| ResponseTemplate::new(403),
        |r| error(r, 200, -32601, json!({})),
        |r| error(r, 200, -32602, json!({})),
        |r| result(r, json!({})),
        |_| {
            let error = json!({"code": -32000, "message": "no session"});
            ResponseTemplate::new(400).set_body_json(json!({"id": null, "error": error}))
        },
        |_| ResponseTemplate::new(404).set_body_raw("<h1>Not Found</h1>", "text/html"),
        |_| ResponseTemplate::new(200).set_body_string("ok"),
        |_| ResponseTemplate::new(202),
        |_| ResponseTemplate::new(405),
        |_| ResponseTemplate::new(500),
    ];
    for answer in answers {
        let server = probed(answer).await;
        let client = Client::connect(http(server.uri())).await.unwrap();
        assert_eq!(client.protocol_version().unwrap().as_str(), LEGACY);
        let expected = ["server/discover", "initialize", "notifications/initialized"];
        let mut posted = methods(&server).await;
        posted.retain(|method| method != "GET");
        assert_eq!(posted, expected);
    }
}

#[tokio::test]
async fn a_pinned_version_skips_the_probe_or_the_fallback() {
    let server = mock::serve(Era::Legacy, |_, _| None).await;
    let modern = Client::builder().protocol_version(ProtocolVersion::V2026_07_28);
    assert_fails(modern.connect(http(server.uri())).await, ErrorKind::Rpc, "pinned");
    Client::builder().legacy_protocol_only().connect(http(server.uri())).await.unwrap();
    assert_eq!(methods(&server).await[..2], ["server/discover", "initialize"]);
}

#[tokio::test]
async fn a_handshake_with_an_unknown_version_goes_no_further() {
    let script = |method: &str, r: &Request| {
        (method == "initialize").then(|| result(r, initialized("1999-01-01")))
    };
    let server = mock::serve(Era::Legacy, script).await;
    assert_fails(Client::connect(http(server.uri())).await, ErrorKind::Unsupported, "1999-01-01");
    assert_eq!(methods(&server).await, ["server/discover", "initialize"]);
}

#[tokio::test(start_paused = true)]
async fn silence_means_legacy_after_five_seconds_and_an_error_without_an_id_at_once() {
    let cases: [(fn(Incoming), u64); 2] = [
        (drop, 5),
        (|probe| probe.send(json!({"id": null, "error": {"code": -32600, "message": "what?"}})), 0),
    ];
    for (answer, seconds) in cases {
        let (peer, began) = (Peer::start(Wire::InProcess, Era::Legacy).await, Instant::now());
        peer.on("server/discover", answer);
        let client = Client::connect(peer.transport()).await.unwrap();
        assert_eq!(began.elapsed().as_secs(), seconds);
        peer.assert_serves(&client).await;
        assert_eq!(peer.count("notifications/cancelled"), 0);
    }
}

#[tokio::test]
async fn a_child_that_exits_on_the_probe_is_started_again() {
    let peer = Peer::start(Wire::Stdio, Era::Legacy).await;
    peer.on("server/discover", |probe| probe.hang_up());
    let client = soon(Client::connect(peer.transport())).await.unwrap();
    peer.assert_serves(&client).await;
    assert_eq!(peer.count("server/discover"), 1);
}

#[tokio::test(start_paused = true)]
async fn a_slow_starter_that_refuses_the_handshake_is_modern() {
    let peer = Peer::start(Wire::InProcess, Era::Modern).await;
    peer.hold("server/discover");
    let connecting = tokio::spawn(Client::connect(peer.transport()));
    let (probe, handshake) = (peer.next("server/discover").await, peer.next("initialize").await);
    peer.always("server/discover", discovered(&[MODERN]));
    probe.reply(discovered(&[MODERN]));
    handshake.fail(-32601, "no such method");
    assert_eq!(done(connecting).await.unwrap().protocol_version().unwrap().as_str(), MODERN);
}

#[tokio::test]
async fn a_url_falls_back_to_sse_in_either_era() {
    for era in [Era::Legacy, Era::Modern] {
        let peer = Peer::start(Wire::Sse, era).await;
        let client = soon(Client::connect(http(peer.url()))).await.unwrap();
        assert!(client.transport::<Http>().unwrap().is_sse());
        assert_eq!(client.protocol_version().unwrap().is_modern(), era == Era::Modern);
        peer.assert_serves(&client).await;
    }
}

#[tokio::test]
async fn a_stream_that_names_no_endpoint_times_out() {
    let peer = Peer::start(Wire::Sse, Era::Legacy).await;
    peer.on("GET", |stream| stream.write(": hello\n\n"));
    let builder = Client::builder().request_timeout(Duration::from_millis(200));
    let outcome = soon(builder.connect(peer.transport())).await;
    assert_fails(outcome, ErrorKind::Timeout, "request_timeout");
}

#[tokio::test]
async fn the_handshake_does_not_undercut_the_probes_retry_after() {
    let server = probed(|_| ResponseTemplate::new(503).insert_header("retry-after", "3600")).await;
    let outcome = soon(Client::connect(http(server.uri()))).await;
    assert_eq!(methods(&server).await, ["server/discover"]);
    assert_eq!(outcome.unwrap_err().retry_after(), Some(Duration::from_secs(3600)));
}

#[tokio::test(start_paused = true)]
async fn one_cut_probe_does_not_take_a_modern_server_for_a_legacy_one() {
    let (peer, client) = Peer::pair(Wire::InProcess, Era::Modern).await;
    peer.always("initialize", initialized(LEGACY));
    peer.hold("server/discover");
    peer.stream().hang_up();
    until(|| !client.is_initialized()).await;
    let healing = tokio::spawn(async move { client.initialize().await });
    peer.next("server/discover").await.hang_up();
    peer.next("server/discover").await.reply(discovered(&[MODERN]));
    assert_eq!(done(healing).await.unwrap().protocol_version.as_str(), MODERN);
}

#[tokio::test]
async fn a_key_that_is_refused_everywhere_is_reported_as_that() {
    let server = mock::serve(Era::Legacy, |_, _| Some(ResponseTemplate::new(401))).await;
    assert_fails(Client::connect(http(server.uri())).await, ErrorKind::Unauthorized, "401");
    assert_eq!(methods(&server).await, ["server/discover", "initialize"]);
}

#[tokio::test]
async fn an_offer_that_is_refused_with_a_list_is_followed_by_a_listed_one() {
    let script = |method: &str, r: &Request| match body(r)["params"]["protocolVersion"].as_str() {
        _ if method == "notifications/initialized" => Some(error(r, 400, -32600, json!({}))),
        Some(LEGACY) => Some(error(r, 200, -32602, json!({"supported": ["2025-03-26"]}))),
        offer => offer.map(|offer| result(r, initialized(offer))),
    };
    let server = mock::serve(Era::Legacy, script).await;
    let client = Client::connect(http(server.uri())).await.unwrap();
    assert_eq!(client.protocol_version().unwrap().as_str(), "2025-03-26");
    assert_eq!(client.call_tool("work", ()).await.unwrap().text(), "done");
}

#[tokio::test]
async fn connecting_waits_as_long_as_the_server_asks() {
    let began = std::time::Instant::now();
    let busy = move |_: &str, _: &wiremock::Request| {
        let refusal = wiremock::ResponseTemplate::new(503).insert_header("retry-after", "1");
        (began.elapsed().as_millis() < 900).then_some(refusal)
    };
    let server = mock::serve(Era::Modern, busy).await;
    soon(Client::connect(http(server.uri()))).await.unwrap();
    assert!(mock::methods(&server).await.len() <= 2);
}

#[tokio::test]
async fn requests_decide_whether_a_server_works_whatever_becomes_of_initialized() {
    let faults: [fn(Incoming); 3] =
        [|r| r.http(500, "", ""), |r| r.http(401, "", ""), |r| r.hang_up()];
    for fault in faults {
        let peer = Peer::start(Wire::Streamable, Era::Legacy).await;
        peer.on("notifications/initialized", fault);
        peer.assert_serves(&soon(Client::connect(peer.transport())).await.unwrap()).await;
    }
}
