//! Seeing the wire, answering any request, and bringing one's own command or HTTP stack.

use std::sync::{Arc, Mutex};

use bytes::Bytes;
use mcp_dial::intercept::Direction;
use mcp_dial::protocol::Implementation;
use mcp_dial::transport::{HttpBody, HttpStack};
use mcp_dial::{BoxError, Client, ClientBuilder, ErrorKind, Http, async_trait, json};
use serde_json::Value;

use crate::peer::*;

type Seen = Arc<Mutex<Vec<(Direction, Value)>>>;

fn observed() -> (ClientBuilder, Seen) {
    let seen = Seen::default();
    let into = seen.clone();
    let builder = Client::builder().on_message(move |message| {
        let json = serde_json::from_slice(message.bytes()).unwrap();
        into.lock().unwrap().push((message.direction(), json));
    });
    (builder, seen)
}

everywhere!(every_message_is_seen_and_any_request_answered);
async fn every_message_is_seen_and_any_request_answered(wire: Wire, era: Era) {
    let (builder, seen) = observed();
    let builder = builder.on_request(|request, context| async move {
        Ok(json!({"method": request.method, "id": context.request_id()}).into())
    });
    let (peer, client) = Peer::pair_with(wire, era, builder).await;
    let (call, request) = peer.call(&client).await;
    let (answer, request) = request.ask(json!({"method": "acme/secret"})).await;
    assert_eq!(answer, json!({"method": "acme/secret", "id": "q"}));
    request.reply(text("done"));
    done(call).await.unwrap();

    let seen = seen.lock().unwrap();
    let arrow = |direction| if direction == Direction::Sent { ">" } else { "<" };
    let words =
        seen.iter().map(|(way, it)| arrow(*way).to_owned() + it["method"].as_str().unwrap_or(""));
    let expected = match era {
        Era::Modern => ">server/discover < >tools/call < >tools/call <",
        Era::Legacy => {
            ">server/discover < >initialize < >notifications/initialized >tools/call <acme/secret > <"
        }
    };
    assert_eq!(Vec::from_iter(words).join(" "), expected);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn concurrent_calls_are_seen_in_the_order_of_the_wire() {
    let (builder, seen) = observed();
    let (peer, client) = Peer::pair_with(Wire::InProcess, Era::Modern, builder).await;
    let _calls = Vec::from_iter((0..200).map(|_| tokio::spawn(client.call_tool("work", ()))));
    let mut arrived = Vec::new();
    for _ in 0..200 {
        arrived.push(peer.next("tools/call").await.body);
    }
    assert!(seen.lock().unwrap()[2..].iter().map(|(_, message)| message).eq(&arrived));
}

#[tokio::test]
async fn the_server_is_told_the_whole_implementation() {
    let about = json!({"name": "host", "version": "1", "title": "Host", "icons": [{"src": "a:b"}]});
    let builder = Client::builder()
        .implementation(serde_json::from_value::<Implementation>(about.clone()).unwrap());
    let (peer, client) = Peer::pair_with(Wire::InProcess, Era::Modern, builder).await;
    let (_call, request) = peer.call(&client).await;
    assert_eq!(request.params()["_meta"]["io.modelcontextprotocol/clientInfo"], about);
}

#[cfg(unix)]
#[tokio::test]
async fn a_command_is_adjusted_at_every_start_and_its_end_still_reported() {
    let starts = std::sync::atomic::AtomicUsize::new(1);
    let child = mcp_dial::Stdio::command("replaced").configure_command(move |command| {
        let start = starts.fetch_add(1, std::sync::atomic::Ordering::SeqCst);
        *command = std::process::Command::new("sh");
        command
            .args(["-c", &format!("echo start {start} $KEY >&2; exit 7")])
            .env("KEY", "key-51f0a2");
    });
    let client = Client::builder().legacy_protocol_only().build(child);
    for start in 1..=2 {
        let words = format!("start {start} [redacted]");
        let error =
            assert_fails(soon(client.initialize()).await, ErrorKind::ConnectionLost, &words);
        assert!(error.to_string().contains("exit status: 7"), "{error}");
    }
}

#[test]
fn the_http_tests_pass_on_plain_hyper() {
    let modules = [
        "headers::",
        "liveness::",
        "negotiation::",
        "recovery::",
        "secrets::",
        "sessions::",
        "streams::",
        "tolerance::",
    ];
    let mut tests = std::process::Command::new(std::env::current_exe().unwrap());
    let output = tests
        .args(modules)
        .args(["::streamable::", "::sse::"])
        .env(ON_HYPER, "1")
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && report.contains("sessions::"), "{report}");
}

#[cfg(unix)]
#[tokio::test]
async fn a_stack_may_talk_over_a_unix_socket() {
    use tokio::net::{TcpStream, UnixListener, UnixStream};

    struct Unix(std::path::PathBuf);

    #[async_trait]
    impl HttpStack for Unix {
        async fn send(
            &self,
            request: http::Request<Bytes>,
        ) -> Result<http::Response<HttpBody>, BoxError> {
            send_over(UnixStream::connect(&self.0).await?, request).await
        }
    }

    for wire in [Wire::Streamable, Wire::Sse] {
        let (peer, folder) = (Peer::start(wire, Era::Legacy).await, tempfile::tempdir().unwrap());
        let (path, address) = (folder.path().join("socket"), peer.address.clone());
        let listener = UnixListener::bind(&path).unwrap();
        tokio::spawn(async move {
            while let Ok((mut near, _)) = listener.accept().await {
                let mut far = TcpStream::connect(&address).await.unwrap();
                tokio::spawn(
                    async move { tokio::io::copy_bidirectional(&mut near, &mut far).await },
                );
            }
        });
        let transport = Http::new("http://unix.invalid/mcp").unwrap().http_stack(Unix(path));
        peer.assert_serves(&soon(Client::connect(transport)).await.unwrap()).await;
    }
}

#[tokio::test]
async fn an_error_of_unknown_cause_may_have_run_and_shows_no_secret() {
    struct Broken;

    #[async_trait]
    impl HttpStack for Broken {
        async fn send(
            &self,
            request: http::Request<Bytes>,
        ) -> Result<http::Response<HttpBody>, BoxError> {
            assert!(request.headers().contains_key("user-agent"));
            Err(format!("lost {}", request.uri()).into())
        }
    }

    let client =
        Client::new(Http::new("http://a.invalid/key-1?k=key-22222").unwrap().http_stack(Broken));
    client.resume(MODERN.into()).await.unwrap();
    let error = assert_fails(client.call_tool("work", ()).await, ErrorKind::ConnectionLost, "lost");
    assert!(error.may_have_run() && !error.to_string().contains("key-"), "{error}");
}

#[tokio::test]
async fn a_deferred_call_keeps_the_meta_of_its_own_params() {
    let (peer, client) = Peer::pair(Wire::InProcess, Era::Legacy).await;
    peer.on("acme/echo", |request| request.reply(request.params()["_meta"].clone()));
    let inner = client.request("acme/echo", json!({"_meta": {"a": 1, "b": 1}}));
    let call = mcp_dial::Call::deferred(async { Ok((inner, ())) }).meta("b", 2);
    let meta: serde_json::Value = soon(call).await.unwrap();
    assert_eq!(meta, json!({"a": 1, "b": 2}));
}
