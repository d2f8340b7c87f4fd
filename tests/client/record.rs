//! Recording a session, and replaying it.

use futures::StreamExt;
use mcp_dial::protocol::{ElicitResult, SubscriptionFilter};
use mcp_dial::record::{Recorder, Replay};
use mcp_dial::{Change, Client, ClientBuilder, ErrorKind, json};
use tempfile::NamedTempFile;

use crate::peer::*;

fn host() -> ClientBuilder {
    Client::builder()
        .on_elicitation(|_, _| async { Ok(ElicitResult::accept(json!({"name": "Ann"}))) })
}

/// The result of a call, and the progress that came before it.
async fn work(client: Client) -> (String, Vec<f64>) {
    let (report, reports) = std::sync::mpsc::channel();
    let call =
        client.call_tool("work", json!({"n": 1})).on_progress(move |p| _ = report.send(p.progress));
    (call.await.unwrap().text().into(), reports.try_iter().collect())
}

everywhere!(a_call_with_progress_and_a_question_is_replayed);
async fn a_call_with_progress_and_a_question_is_replayed(wire: Wire, era: Era) {
    let file = NamedTempFile::new().unwrap().into_temp_path();
    let recorder = Recorder::create(&file).unwrap();
    let (peer, client) = Peer::pair_with(wire, era, host().on_message(recorder.callback())).await;
    peer.always("tools/list", tools(&["work"]));
    client.list_tools().await.unwrap();
    let call = tokio::spawn(work(client));
    let request = peer.next("tools/call").await;
    request.progress(1);
    let (_, request) = request.ask(question()).await;
    request.progress(2);
    request.reply(text("done"));
    let real = done(call).await;
    recorder.finish().unwrap();

    let client = soon(host().connect(Replay::open(&file).unwrap())).await.unwrap();
    assert_eq!((soon(work(client.clone())).await, &real.1[..]), (real.clone(), &[1.0, 2.0][..]));
    assert_eq!(client.list_tools().await.unwrap(), client.list_tools().await.unwrap());
    let again = client.call_tool("work", json!({"n": 1})).await;
    assert_fails(again, ErrorKind::InvalidInput, "not this often");
    let other = client.call_tool("work", json!({"n": 2})).await;
    assert_fails(other, ErrorKind::InvalidInput, r#"nearest is tools/call {"arguments":{"n":1}"#);
}

#[tokio::test]
async fn a_change_is_replayed_after_the_call_that_caused_it() {
    let file = NamedTempFile::new().unwrap().into_temp_path();
    let recorder = Recorder::create(&file).unwrap();
    let (peer, client) =
        Peer::pair_with(Wire::Io, Era::Modern, host().on_message(recorder.callback())).await;
    let watching = tokio::spawn(client.watch(SubscriptionFilter::new().tools()));
    let listen = peer.next("subscriptions/listen").await;
    crate::changes::acknowledge(&listen, &json!({"toolsListChanged": true}));
    let mut watch = done(watching).await.unwrap();
    peer.assert_serves(&client).await;
    crate::changes::announce(&listen, "notifications/tools/list_changed", json!({}));
    soon(watch.next()).await;

    let client = Client::connect(Replay::open(&file).unwrap()).await.unwrap();
    client.ping().await.unwrap();
    let mut watch = soon(client.watch(SubscriptionFilter::new().tools())).await.unwrap();
    client.call_tool("work", ()).await.unwrap();
    assert_eq!(soon(watch.next()).await.unwrap().unwrap(), Change::Tools);
}

#[tokio::test]
async fn secrets_are_not_written_and_anything_matches_in_their_place() {
    let file = NamedTempFile::new().unwrap().into_temp_path();
    let recorder = Recorder::create(&file).unwrap().redact("hunter\"22");
    let peer = Peer::start(Wire::Streamable, Era::Legacy).await;
    let transport = http(format!("{}?limit=1000000", peer.url())).bearer_token("token-7c1e99");
    let client = host().on_message(recorder.callback()).connect(transport).await.unwrap();
    peer.on("tools/call", |r| {
        r.reply(with(text(&format!("{:?}", r.headers)), json!({"n": 1000000})))
    });
    client.call_tool("login", json!({"password": "hunter\"22"})).await.unwrap();

    let written = std::fs::read_to_string(&file).unwrap();
    assert!(
        !["hunter", "token-7c1e99", SESSION].iter().any(|it| written.contains(it)),
        "{written}"
    );
    let client = Client::connect(Replay::open(&file).unwrap()).await.unwrap();
    let result = client.call_tool("login", json!({"password": "other"})).await.unwrap();
    assert_eq!(result.extra["n"], 1000000);
}

#[tokio::test]
async fn a_token_in_the_very_first_message_is_not_written() {
    let file = NamedTempFile::new().unwrap().into_temp_path();
    let recorder = Recorder::create(&file).unwrap();
    let peer = Peer::start(Wire::Streamable, Era::Modern).await;
    peer.always("tools/call", text("done"));
    let transport = http(peer.url()).bearer_token("token-7c1e99");
    let client = host().on_message(recorder.callback()).build(transport);
    client.resume(MODERN.into()).await.unwrap();
    client.call_tool("login", json!({"token": "token-7c1e99"})).await.unwrap();

    let written = std::fs::read_to_string(&file).unwrap();
    assert!(written.contains("login") && !written.contains("token-7c1e99"), "{written}");
}

#[tokio::test]
async fn a_faulty_reply_is_replayed_as_it_came() {
    let file = NamedTempFile::new().unwrap().into_temp_path();
    let recorder = Recorder::create(&file).unwrap();
    let builder = host().on_message(recorder.callback());
    let (peer, client) = Peer::pair_with(Wire::Io, Era::Modern, builder).await;
    let results = [
        ("half_an_emoji", r#"{"content":[{"type":"text","text":"cut \ud83d"}]}}"#),
        ("huge_number", r#"{"content":[],"n":1e999}}"#),
        ("cut_short", r#"{"content":[{"type":"te"#),
    ];
    let outcome = |client: &Client, tool| {
        let call = client.call_tool_raw(tool, ());
        async { soon(call).await.map(|it| it.to_string()).map_err(|error| error.to_string()) }
    };
    let mut real = Vec::new();
    for (tool, result) in results {
        let call = tokio::spawn(outcome(&client, tool));
        let request = peer.next("tools/call").await;
        request
            .write(format!("{{\"jsonrpc\":\"2.0\",\"id\":{},\"result\":{result}\n", request.id()));
        real.push(done(call).await);
    }
    assert!(real[0].as_ref().unwrap().contains("cut") && real[2].is_err(), "{real:?}");

    let client = Client::connect(Replay::open(&file).unwrap()).await.unwrap();
    for ((tool, _), real) in results.into_iter().zip(real) {
        assert_eq!(outcome(&client, tool).await, real);
    }
}

#[tokio::test]
async fn a_number_matches_however_it_is_written() {
    let file = NamedTempFile::new().unwrap().into_temp_path();
    let recorder = Recorder::create(&file).unwrap();
    let builder = host().on_message(recorder.callback());
    let (peer, client) = Peer::pair_with(Wire::Io, Era::Modern, builder).await;
    peer.always("tools/call", text("done"));
    client.call_tool("work", json!({"n": 2})).await.unwrap();

    let client = Client::connect(Replay::open(&file).unwrap()).await.unwrap();
    let other = client.call_tool("work", json!({"n": 2.5})).await;
    assert_fails(other, ErrorKind::InvalidInput, "nearest");
    assert_eq!(client.call_tool("work", json!({"n": 2.0})).await.unwrap().text(), "done");
}

#[tokio::test]
async fn long_numbers_are_compared_and_replayed_with_every_digit() {
    let file = NamedTempFile::new().unwrap().into_temp_path();
    let recorder = Recorder::create(&file).unwrap();
    let builder = host().on_message(recorder.callback());
    let (peer, client) = Peer::pair_with(Wire::Io, Era::Modern, builder).await;
    let id = |last: u128| std::collections::BTreeMap::from([("id", 100000000000000000000 + last)]);
    let call = tokio::spawn(client.call_tool("work", id(1)));
    let request = peer.next("tools/call").await;
    request.write(
        r#"{"jsonrpc":"2.0","method":"seen","params":{"id":100000000000000000001}}"#.to_owned()
            + "\n",
    );
    request.reply(text("done"));
    done(call).await.unwrap();

    let (note, notes) = std::sync::mpsc::channel();
    let builder = host().on_message(move |message| _ = note.send(message.redacted()));
    let client = builder.connect(Replay::open(&file).unwrap()).await.unwrap();
    assert_fails(client.call_tool("work", id(2)).await, ErrorKind::InvalidInput, "no request");
    client.call_tool("work", id(1)).await.unwrap();
    assert!(notes.try_iter().any(|it| it.contains("seen") && it.contains("100000000000000000001")));
}

#[test]
fn a_file_that_is_no_recording_of_this_version_is_refused_by_name() {
    let header = |version| json!({"format": "mcp-dial-recording", "version": version}).to_string();
    let open = |text: String| {
        let file = NamedTempFile::new().unwrap().into_temp_path();
        std::fs::write(&file, text).unwrap();
        Replay::open(&file)
    };
    open(format!("\u{feff}{}\r\n\r\n{{\"sent\": {{}}}}\r\n", header(1))).unwrap();
    assert_fails(open(header(3)), ErrorKind::InvalidInput, "version 3");
    assert_fails(open(String::new()), ErrorKind::InvalidInput, "header");
    assert_fails(open(header(1) + "\n{\"sent\": {"), ErrorKind::InvalidInput, "line 2");
}

#[cfg(unix)]
#[test]
fn only_its_owner_can_read_a_recording_that_replaces_a_file() {
    use std::os::unix::fs::PermissionsExt;

    let file = NamedTempFile::new().unwrap().into_temp_path();
    std::fs::set_permissions(&file, PermissionsExt::from_mode(0o644)).unwrap();
    Recorder::create(&file).unwrap().finish().unwrap();
    assert_eq!(std::fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
}

#[tokio::test]
async fn two_clients_that_share_a_recorder_are_replayed_apart() {
    let file = NamedTempFile::new().unwrap().into_temp_path();
    let recorder = Recorder::create(&file).unwrap();
    for answer in ["first", "second"] {
        let builder = host().on_message(recorder.callback());
        let (peer, client) = Peer::pair_with(Wire::Io, Era::Modern, builder).await;
        peer.always("tools/call", text(answer));
        client.call_tool("work", ()).await.unwrap();
    }
    for (server, answer) in [("2", "second"), ("1", "first")] {
        let client = Client::connect(Replay::open_server(&file, server).unwrap()).await.unwrap();
        assert_eq!(client.call_tool("work", ()).await.unwrap().text(), answer);
    }
    assert_fails(Replay::open(&file), ErrorKind::InvalidInput, r#"the servers {"1", "2"}"#);
    assert_fails(Replay::open_server(&file, "3"), ErrorKind::InvalidInput, "no server");
}

#[cfg(feature = "hub")]
#[tokio::test]
async fn a_hub_is_replayed_with_its_interceptors() {
    use mcp_dial::{Config, Hub};

    let file = NamedTempFile::new().unwrap().into_temp_path();
    let (north, south) = (
        Peer::start(Wire::Streamable, Era::Legacy).await,
        Peer::start(Wire::Streamable, Era::Legacy).await,
    );
    for (peer, answer) in [(&north, "snow"), (&south, "sun")] {
        peer.always("tools/list", tools(&["weather", "wipe"]));
        peer.always("tools/call", text(answer));
    }
    let servers = json!({"north": {"url": north.url()}, "south": {"url": south.url()}});
    let config = Config::parse(&json!({"mcpServers": servers}).to_string()).unwrap();
    let guarded = Hub::builder().intercept(|_, request, next| async move {
        match request.name().as_deref() {
            Some("wipe") => Err("off limits".into()),
            _ => Ok(next.run(request).await?),
        }
    });
    let ask = async |hub: &Hub, tool| hub.call_tool(tool, ()).await.map(|it| it.text().to_string());

    let recorder = Recorder::create(&file).unwrap();
    let recording = guarded
        .clone()
        .configure_client(move |server, client| client.on_message(recorder.callback_for(server)));
    let hub = recording.connect(config.clone()).await;
    assert_eq!(ask(&hub, "north__weather").await.unwrap(), "snow");
    assert_eq!(ask(&hub, "south__weather").await.unwrap(), "sun");
    hub.close().await;
    // A request that reached a server would now get this.
    for peer in [&north, &south] {
        peer.always("tools/call", text("not replayed"));
    }

    let path = file.to_path_buf();
    let replaying = guarded.replace_transport(move |server| Replay::open_server(&path, server));
    let hub = replaying.connect(config).await;
    assert_eq!(ask(&hub, "south__weather").await.unwrap(), "sun");
    assert_eq!(ask(&hub, "north__weather").await.unwrap(), "snow");
    assert_fails(ask(&hub, "north__wipe").await, ErrorKind::Refused, "off limits");
}

/// Release 0.1.0 wrote the file, with `mcp-dial call --record`.
#[tokio::test]
async fn a_recording_of_version_1_is_replayed() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/client/recording-0.1.0.jsonl");
    let client = Client::connect(Replay::open(path).unwrap()).await.unwrap();
    assert!(client.list_tools().await.unwrap().iter().any(|tool| tool.name == "echo"));
    assert_eq!(client.call_tool("echo", json!({"text": "hi"})).await.unwrap().text(), "hi");
}
