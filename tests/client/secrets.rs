//! Secrets stay out of errors and `Debug`, and at their origin.

use mcp_dial::{Client, ErrorKind, Http, Sse, Stdio, StreamableHttp, json};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::mock;
use crate::peer::*;

const TOKEN: &str = "token-7c1e99";

#[track_caller]
fn assert_discreet(value: impl std::fmt::Debug) {
    let shown = format!("{value:?}");
    assert!(!shown.contains(TOKEN) && !shown.contains(SESSION), "{shown}");
}

#[tokio::test]
async fn debug_and_the_callers_own_mistakes_show_none() {
    let peer = Peer::start(Wire::Streamable, Era::Legacy).await;
    let url =
        format!("{}/{TOKEN}?key={TOKEN}", peer.url().replace("//", &format!("//me:{TOKEN}@")));
    assert_discreet(StreamableHttp::new(&url).unwrap().bearer_token(TOKEN).session(SESSION));
    assert_discreet(Sse::new(&url).unwrap().header("x-key", TOKEN));
    assert_discreet(Stdio::command("server").arg(TOKEN).env("KEY", TOKEN));
    assert_discreet(Http::new(url.replace("http", "ftp")).unwrap_err());

    let client = Client::connect(Http::new(url).unwrap().bearer_token(TOKEN)).await.unwrap();
    assert_discreet((&client, client.transport::<Http>(), client.ping().header("x-key", TOKEN)));
    assert_discreet(client.ping().header("x-key", format!("{TOKEN}\n")).await.unwrap_err());
    assert_discreet(client.ping().header(format!("x-key: {TOKEN}"), "").await.unwrap_err());
    peer.on("tools/call", |request| request.hang_up());
    assert_discreet(client.call_tool("work", ()).await.unwrap_err());
}

#[tokio::test]
async fn headers_that_a_server_repeats_are_blanked_out() {
    let peer = Peer::start(Wire::Streamable, Era::Legacy).await;
    let client = Client::connect(http(peer.url()).bearer_token(TOKEN)).await.unwrap();
    let echoes: [fn(Incoming); 4] = [
        |r| r.http(401, "", format!("bad token {TOKEN}")),
        |r| r.http(500, "", format!("{:?}", r.headers)),
        |r| r.http(200, "", format!("<pre>{TOKEN} {SESSION}</pre>")),
        |r| r.fail(-32000, &format!("{:?}", r.headers)),
    ];
    for echo in echoes {
        peer.on("tools/call", echo);
        let error = soon(client.call_tool("work", ())).await.unwrap_err();
        assert_discreet((error.rpc(), &error));
    }
}

#[tokio::test]
async fn a_result_that_cannot_be_read_shows_none_behind_an_interceptor() {
    let peer = Peer::start(Wire::Streamable, Era::Legacy).await;
    let builder = Client::builder().intercept(async |request, next| Ok(next.run(request).await?));
    let client = builder.connect(http(peer.url()).bearer_token(TOKEN)).await.unwrap();
    peer.always("tools/list", json!(TOKEN));
    let outcome = soon(client.list_tools_by_page(None)).await;
    assert_discreet(assert_fails(outcome, ErrorKind::InvalidResponse, "[redacted]"));
}

#[tokio::test]
async fn a_token_repeated_on_the_sse_stream_is_blanked_out() {
    let peer = Peer::start(Wire::Sse, Era::Legacy).await;
    let client = Client::connect(sse(peer.url()).bearer_token(TOKEN)).await.unwrap();
    peer.on("tools/call", |r| r.fail(-32000, &format!("bad token {TOKEN}")));
    assert_discreet(assert_fails(
        soon(client.call_tool("work", ())).await,
        ErrorKind::Rpc,
        "bad token",
    ));
}

#[tokio::test]
async fn a_key_in_the_url_that_a_server_repeats_is_blanked_out() {
    let peer = Peer::start(Wire::Streamable, Era::Modern).await;
    let client = Client::connect(format!("{}?key={TOKEN}", peer.url())).await.unwrap();
    peer.on("tools/call", |r| r.http(404, "", format!("no route for /mcp?key={TOKEN}")));
    assert_discreet(assert_fails(
        soon(client.call_tool("work", ())).await,
        ErrorKind::Http,
        "no route",
    ));
}

#[tokio::test]
async fn a_variable_that_a_child_repeats_is_blanked_out() {
    let peer = Peer::start(Wire::Stdio, Era::Modern).await;
    let client = soon(Client::connect(peer.child().env("KEY", TOKEN))).await.unwrap();
    peer.on("tools/call", |r| r.fail(-32000, &format!("bad key {TOKEN}")));
    assert_discreet(assert_fails(
        soon(client.call_tool("work", ())).await,
        ErrorKind::Rpc,
        "bad key",
    ));
}

#[tokio::test]
async fn a_redirect_is_followed_within_the_origin_only() {
    let elsewhere = mock::serve(Era::Legacy, |_, _| None).await;
    let peer = Peer::start(Wire::Streamable, Era::Legacy).await;
    let client = Client::connect(http(peer.url()).header("x-key", TOKEN)).await.unwrap();
    for status in [307, 308] {
        let (call, request) = peer.call(&client).await;
        request.http(status, "location: /mcp/\r\n", "");
        let moved = peer.next("tools/call").await;
        assert_eq!((&moved.body, &moved.headers), (&request.body, &request.headers));
        moved.http(status, &format!("location: {}\r\n", elsewhere.uri()), "");
        assert_fails(done(call).await, ErrorKind::InvalidResponse, "another origin");
    }
    peer.on("tools/call", |request| request.http(307, "location: /mcp\r\n", ""));
    assert_fails(soon(client.call_tool("work", ())).await, ErrorKind::Http, "redirect");
    assert!(mock::methods(&elsewhere).await.is_empty());
}

#[tokio::test]
async fn an_endpoint_at_another_origin_is_refused() {
    let elsewhere = mock::serve(Era::Legacy, |_, _| None).await;
    for endpoint in [elsewhere.uri(), format!("//{}/post", elsewhere.address())] {
        let peer = Peer::start(Wire::Sse, Era::Legacy).await;
        peer.on("GET", move |stream| {
            stream.write(format!("event: endpoint\ndata: {endpoint}\n\n"))
        });
        let outcome = soon(Client::connect(peer.transport())).await;
        assert_fails(outcome, ErrorKind::InvalidResponse, "another origin");
    }
    assert!(mock::methods(&elsewhere).await.is_empty());
}

#[tokio::test]
async fn traces_show_none() {
    const KEY: &str = "key-only-here-83b2";
    let log = tempfile::NamedTempFile::new().unwrap();
    // For the whole process: a thread's own subscriber misses events that another test saw first.
    let lines = tracing_subscriber::fmt::layer().with_writer(log.reopen().unwrap());
    let with_spans = lines.with_span_events(tracing_subscriber::fmt::format::FmtSpan::CLOSE);
    let not_the_mocks =
        Targets::new().with_default(tracing::Level::TRACE).with_target("wiremock", None);
    tracing_subscriber::registry().with(with_spans.with_filter(not_the_mocks)).init();

    let child = Peer::start(Wire::Stdio, Era::Modern).await.child().env("KEY", KEY);
    soon(Client::connect(child)).await.unwrap().close().await.unwrap();
    let peer = Peer::start(Wire::Streamable, Era::Legacy).await;
    let transport = http(format!("{}?key={KEY}", peer.url())).bearer_token(KEY);
    let client = Client::connect(transport).await.unwrap();
    for method in ["tools/call", "ping"] {
        peer.on(method, |r| r.http(404, "", format!("nobody with {:?}", r.headers)));
    }
    soon(client.call_tool("traced", json!({"password": KEY}))).await.unwrap_err();

    let traces = std::fs::read_to_string(log.path()).unwrap();
    assert!(traces.contains("tools/call traced") && traces.contains("nobody with"), "{traces}");
    assert!(!traces.contains(KEY) && !traces.contains(SESSION), "{traces}");
}

#[tokio::test]
async fn a_token_is_blanked_out_however_it_is_escaped() {
    let peer = Peer::start(Wire::Streamable, Era::Modern).await;
    let client = Client::connect(http(peer.url()).bearer_token("start/mid+end==")).await.unwrap();
    for written in
        [r"start\/mid\u002Bend\u003d=", r"start\\\/mid\\u002bend==", "start%2Fmid%2Bend%3D%3D"]
    {
        for body in [
            r#"{"error":{"code":1,"message":"bad @ here","data":{"@":["@"]}}}"#,
            r#"{"detail":"bad @ here"}"#,
            r#"{"cut":"bad @ here"#,
        ] {
            peer.on("tools/call", move |r| r.http(401, "", body.replace('@', written)));
            let outcome = soon(client.call_tool("work", ())).await;
            let error = assert_fails(outcome, ErrorKind::Unauthorized, "bad [redacted] here");
            assert!(!format!("{:?}", error.rpc()).contains("mid"), "{:?}", error.rpc());
        }
    }
}

#[tokio::test]
async fn the_error_of_a_failed_task_is_blanked_out() {
    let peer = Peer::start(Wire::Streamable, Era::Modern).await;
    let client = Client::connect(http(peer.url()).bearer_token(TOKEN)).await.unwrap();
    let words = format!("bad token {TOKEN}");
    for failure in
        [json!({"error": {"code": 1, "message": words}}), json!({"statusMessage": words})]
    {
        peer.always("tasks/get", with(crate::tasks::task("failed"), failure));
        let error = soon(client.task_result("t1")).await.unwrap_err();
        assert!(error.to_string().contains("bad token"), "{error}");
        assert_discreet((error.rpc(), &error, client.get_task("t1").await.unwrap()));
    }
}

#[tokio::test]
async fn what_the_protocol_needs_of_an_error_is_not_blanked_out() {
    let visit = format!("https://login.invalid/?session={SESSION}");
    let data = json!({"supported": [LEGACY], "elicitations": [{"message": "?", "url": visit}]});
    let server = mock::serve(Era::Legacy, move |method, r| match method {
        "server/discover" => Some(mock::error(r, 400, -32022, data.clone())),
        "tools/call" => Some(mock::error(r, 200, -32042, data.clone())),
        _ => None,
    });
    let server = server.await;
    let client =
        Client::connect(http(format!("{}?api-version={LEGACY}", server.uri()))).await.unwrap();
    let error = client.call_tool("work", ()).await.unwrap_err();
    assert_eq!(error.rpc().unwrap().required_elicitations().unwrap()[0].url, Some(visit));
}

#[tokio::test]
async fn a_password_in_the_url_is_sent_as_a_header() {
    let server = mock::serve(Era::Modern, |_, _| None).await;
    Client::connect(http(server.uri().replace("//", "//me:p%40ss@"))).await.unwrap();
    let request = &mock::received(&server, "server/discover").await[0];
    assert_eq!(mock::header(request, "authorization"), Some("Basic bWU6cEBzcw=="));
}

#[tokio::test]
async fn a_key_in_the_path_and_a_cookie_are_blanked_out_of_errors_and_failed_results() {
    const COOKIE: &str = "crumbs";
    let peer = Peer::start(Wire::Streamable, Era::Modern).await;
    let transport = http(format!("{}/{TOKEN}/tools", peer.url())).header("x-tenant", "northwind");
    let client =
        Client::connect(transport.header("cookie", format!("a=1; id={COOKIE}"))).await.unwrap();
    let echoes: [fn(Incoming, &str); 3] = [
        |r, words| r.http(500, "", words),
        |r, words| r.fail(-32000, words),
        |r, words| r.reply(with(text(words), json!({"isError": true}))),
    ];
    for echo in echoes {
        peer.on("tools/call", move |r| {
            echo(r, &format!("{TOKEN}/tools for {COOKIE} of northwind"))
        });
        let error = soon(client.call_tool("work", ())).await.and_then(|it| it.error_for_tool());
        let error = error.unwrap_err().to_string();
        assert!(error.contains("[redacted]/tools for [redacted] of northwind"), "{error}");
    }
}

#[tokio::test]
async fn of_what_a_child_is_given_only_the_secrets_are_blanked_out() {
    let secrets =
        ["letmein", "opensesame", "swordfish", "hushhush", "nobodyknows", "x7f3k9q2", "whisper"];
    let harmless = ["production", "us-east-1", "disabled", "/tmp/.tmpA1b2C3d4", "db.example.com"];
    let peer = Peer::start(Wire::Stdio, Era::Modern).await;
    // After `--`, the test harness takes any word for the name of a test.
    let arguments = ["--", "--api-key", "letmein", "--token=opensesame", "--region", "us-east-1"];
    let child = peer.child().args(arguments).envs([
        ("DATABASE_URL", "postgres://app:swordfish@db.example.com/shop"),
        ("HEADERS", r#"{"Authorization": "Bearer hushhush"}"#),
        ("MYSQL_PWD", "nobodyknows"),
        ("ACME", "x7f3k9q2"),
        ("OPTIONS", "Server=db;Password=whisper"),
        ("NODE_ENV", "production"),
        ("AUTH_MODE", "disabled"),
        ("DATA", "/tmp/.tmpA1b2C3d4"),
    ]);
    let client = soon(Client::connect(child)).await.unwrap();
    peer.on("tools/call", move |r| {
        r.fail(1, &format!("{} {}", secrets.join(" "), harmless.join(" ")))
    });
    let error = soon(client.call_tool("work", ())).await.unwrap_err();
    assert_eq!(
        error.rpc().unwrap().message,
        "[redacted] ".repeat(secrets.len()) + &harmless.join(" ")
    );
}

#[tokio::test]
async fn a_refused_redirect_names_its_path_without_a_key() {
    let (peer, client) = Peer::pair(Wire::Streamable, Era::Modern).await;
    for (status, origin) in [(301, ""), (307, "http://127.0.0.1:1")] {
        let location = format!("location: {origin}/v2/{TOKEN}/mcp/?key={TOKEN}\r\n");
        peer.on("tools/call", move |r| r.http(status, &location, ""));
        let error = soon(client.call_tool("work", ())).await.unwrap_err();
        assert!(error.to_string().contains("/v2/[redacted]/mcp/; if you trust it"), "{error}");
        assert_discreet(error);
    }
}

#[tokio::test]
async fn a_redirect_from_https_to_http_is_not_recommended() {
    use mcp_dial::transport::{HttpBody, HttpStack};

    struct Downgrading;

    #[mcp_dial::async_trait]
    impl HttpStack for Downgrading {
        async fn send(
            &self,
            _: http::Request<bytes::Bytes>,
        ) -> Result<http::Response<HttpBody>, mcp_dial::BoxError> {
            let moved =
                http::Response::builder().status(307).header("location", "http://localhost/mcp/");
            Ok(moved.body(HttpBody::new(http_body_util::Empty::new()))?)
        }
    }

    let transport = Http::new("https://localhost/mcp").unwrap().http_stack(Downgrading);
    let error = Client::connect(transport).await.unwrap_err().to_string();
    assert!(
        error.contains("/mcp/; that is not encrypted") && !error.contains("directly"),
        "{error}"
    );
}
