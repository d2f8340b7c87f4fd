//! The memory of a server under load, such as 50 clients that misbehave. The server runs in a process
//! of its own, so that its memory can be read.

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use mcp_dial::futures::future::join_all;
use mcp_dial::protocol::{CallToolResult, RawJson, RpcError};
use mcp_dial::server::{Backend, Caller, Description, Request, Server, ServerOptions};
use mcp_dial::url::Url;
use mcp_dial::{Client, json};
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::process::{Child, Command};
use tokio::time::sleep;

use crate::raw::*;
use crate::support::*;

const MIB: usize = 1 << 20;
const MEMORY_BOUND: usize = 256 * MIB;
const SERVE: &str = "CROWD_SERVE";

fn tools(options: ServerOptions) -> Server {
    let server = server_with(options);
    server.add_tool_fn("long", "word ".repeat(1000), json!({"type": "object"}), ok).unwrap();
    // A gateway has a tool of this name too: `large` on its server `big`.
    add_large(&server, "big__large", 8 * MIB);
    server
}

fn add_large(server: &Server, name: &str, size: usize) {
    // Encoded once, since a debug build takes a second over it.
    let mut result = CallToolResult::default();
    result.structured_content = Some(json!({"text": "x".repeat(size)}).into());
    add(server, name, move |_| std::future::ready(Ok(result.clone())));
}

/// Serves until standard input ends.
async fn serve(server: Server<impl Backend>) {
    println!("\n{}", server.start_http("127.0.0.1:0").await.unwrap());
    tokio::io::stdin().read_to_end(&mut Vec::new()).await.unwrap();
}

/// `VmHWM` is the peak, and `RssAnon` is what the allocator holds now.
fn memory(child: &Child, field: &str) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{}/status", child.id().unwrap())).unwrap();
    let line = status.lines().find(|line| line.starts_with(field)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<usize>().unwrap() * 1024
}

/// A request in which `"HERE"` stands for a list of tiny objects of this size.
fn with_tiny_objects(method: &str, params: Value, size: usize) -> Arc<str> {
    let list = format!("[{}0]", r#"{"a":1},"#.repeat(size / 8));
    request(1, method, params).to_string().replace(r#""HERE""#, &list).into()
}

/// Sends a body, and reads nothing. If `missing` is not zero, it stalls that many bytes early.
async fn send(url: &Url, session: &str, body: &str, missing: usize) -> TcpStream {
    let mut socket = connect(url).await;
    let head = head(url, &format!("mcp-session-id: {session}\r\n"), body.len() + missing);
    // The server may refuse before all is sent.
    let _ = socket.write_all(head.as_bytes()).await;
    let _ = socket.write_all(body.as_bytes()).await;
    if missing == 0 {
        socket.readable().await.unwrap();
    }
    socket
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn one_client_is_served_among_fifty_that_misbehave() {
    if std::env::var(SERVE).is_ok() {
        return serve(tools(ServerOptions::new())).await;
    }
    crowd(start("one_client_is_served_among_fifty_that_misbehave", "1").await).await;
}

#[cfg(feature = "hub")]
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_gateway_serves_one_client_among_fifty_that_misbehave() {
    with_gateway("a_gateway_serves_one_client_among_fifty_that_misbehave", crowd).await;
}

#[tokio::test]
async fn a_result_that_does_not_fit_is_not_copied() {
    const SIZE: usize = 16 * MIB;
    struct Large;

    #[mcp_dial::async_trait]
    impl Backend for Large {
        async fn describe(&self, _: &Caller) -> Result<Description, RpcError> {
            Ok(Description::default())
        }

        async fn handle(&self, _: Request) -> Result<RawJson, RpcError> {
            // Made in one block, so that any second one is the server's.
            let mut json = " ".repeat(SIZE);
            json.replace_range(..6, r#"{"a":""#);
            json.replace_range(SIZE - 2.., r#""}"#);
            Ok(RawValue::from_string(json).unwrap().into())
        }
    }

    if std::env::var(SERVE).is_ok() {
        let options = ServerOptions::new().max_buffered_bytes(MIB);
        return serve(Server::from_backend("large", "1", Large).with_options(options)).await;
    }
    for version in ERAS {
        let (child, url) = start("a_result_that_does_not_fit_is_not_copied", "1").await;
        let client = Client::builder().protocol_version(version).connect(url).await.unwrap();
        let before = memory(&child, "VmRSS");
        let dropped = client.request::<Value>("x/large", json!({})).await.unwrap_err();
        assert!(dropped.to_string().contains("max_buffered_bytes"), "{dropped}");
        let taken = memory(&child, "VmHWM") - before;
        assert!(taken < SIZE * 3 / 2, "the server took {} MiB more", taken / MIB);
    }
}

/// glibc keeps freed blocks for each thread, unless they were mapped.
#[cfg(all(feature = "hub", target_env = "gnu"))]
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_gateway_gives_back_the_memory_of_large_results() {
    with_gateway("a_gateway_gives_back_the_memory_of_large_results", async |(child, url)| {
        let session = open_session(&url).await;
        let call = async |id| {
            let call = post(&url, request(id, "tools/call", json!({"name": "big__medium"})));
            let response = call.header("mcp-session-id", &session).send().await.unwrap();
            assert!(response.bytes().await.unwrap().len() > 3 * MIB);
        };
        for _ in 0..4 {
            join_all((0..16).map(call)).await;
            let kept = memory(&child, "RssAnon");
            assert!(kept < 16 * 3 * MIB, "the gateway kept {} MiB", kept / MIB);
        }
    })
    .await;
}

/// The gateway's servers run in the test's process, so only the gateway's memory is read.
#[cfg(feature = "hub")]
async fn with_gateway(test: &str, check: impl AsyncFnOnce((Child, Url))) {
    use mcp_dial::hub::{GatewayOptions, Hub};

    let Ok(config) = std::env::var(SERVE) else {
        // The second sends every result, however many the gateway has yet to read.
        let servers =
            [ServerOptions::new(), ServerOptions::new().max_buffered_bytes(4096 * MIB)].map(tools);
        add_large(&servers[1], "large", 8 * MIB);
        add_large(&servers[1], "medium", 3 * MIB);
        let entry =
            async |server: &Server| json!({"url": server.start_http("127.0.0.1:0").await.unwrap()});
        let servers = json!({"up": entry(&servers[0]).await, "big": entry(&servers[1]).await});
        return check(start(test, &json!({"mcpServers": servers}).to_string()).await).await;
    };
    let options = GatewayOptions::new().keep_names("up");
    let gateway = Hub::builder().gateway(mcp_dial::Config::parse(&config).unwrap(), options);
    gateway.hub().settled().await;
    serve(Server::from_backend("gateway", "1", gateway)).await;
}

/// Runs `test` in a child that has `value` in `SERVE`, and reads the URL that it prints.
async fn start(test: &str, value: &str) -> (Child, Url) {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args([&format!("message::crowd::{test}"), "--exact", "--nocapture"]);
    command.env(SERVE, value).kill_on_drop(true);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines();
    loop {
        if let Ok(url) = soon(lines.next_line()).await.unwrap().unwrap().parse::<Url>() {
            return (child, url);
        }
    }
}

async fn crowd((child, url): (Child, Url)) {
    let batches = [0u32, 1, 2].map(|batch| {
        let list = |id| request(batch * 10_000 + id, "tools/list", json!({}));
        Value::from_iter((0..10_000).map(list)).to_string()
    });
    let ping = with_tiny_objects("ping", json!({"a": "HERE"}), 15 * MIB);
    let call = with_tiny_objects(
        "tools/call",
        json!({"name": "long", "arguments": {"a": "HERE"}}),
        4 * MIB,
    );
    let hello =
        json!({"protocolVersion": "2025-03-26", "capabilities": {"experimental": {"a": "HERE"}}});
    let hello = with_tiny_objects("initialize", hello, 4 * MIB);
    let large = Vec::from_iter(
        (0..60).map(|id| request(id, "tools/call", json!({"name": "big__large"})).to_string()),
    );
    let misbehave = async |number: usize| {
        let session = open_session(&url).await;
        let whole = |body| send(&url, &session, body, 0);
        match number % 10 {
            _ if number == 1 => join_all(large.iter().map(|call| whole(call))).await,
            0 | 1 => join_all(batches.iter().map(|batch| whole(batch))).await,
            2..=5 => join_all([(); 5].map(|()| send(&url, &session, &ping, 1))).await,
            6 => vec![whole(&ping).await],
            7 => vec![whole(&call).await],
            8 => vec![whole(&hello).await, whole(&hello).await, whole(&hello).await],
            _ => join_all([(); 10].map(|()| connect(&url))).await,
        }
    };

    let builders = ERAS.map(|version| Client::builder().protocol_version(version));
    let clients = join_all(builders.map(|builder| builder.connect(url.clone()))).await;
    let behave = async || {
        for client in &clients {
            let echoed = client.as_ref().unwrap().call_tool("echo", json!({"text": "hi"}));
            assert_eq!(echoed.await.unwrap().text(), "hi");
        }
    };
    // Among the others, these may be refused before they are read.
    let session = open_session(&url).await;
    for (body, expected) in
        [(&ping, "result"), (&call, "max_buffered"), (&hello, "max_capabilities")]
    {
        let reply = post(&url, body).header("mcp-session-id", &session).send().await.unwrap();
        assert!(reply.text().await.unwrap().contains(expected));
    }
    // Unread results alone, before the others have taken the memory.
    let unread = misbehave(1).await;
    behave().await;
    println!("peak memory with unread results: {} MiB", memory(&child, "VmHWM") / MIB);
    drop(unread);
    let mut rounds = 0;
    let _still_open = tokio::select! {
        sockets = join_all((0..50).map(misbehave)) => sockets,
        () = async { loop { behave().await; rounds += 1; sleep(Duration::from_millis(20)).await; } } => unreachable!(),
    };
    for _ in 0..20 {
        behave().await;
    }
    let newcomer = Client::builder().legacy_protocol_only().connect(url.clone()).await.unwrap();
    newcomer.call_tool("echo", json!({"text": "x".repeat(30_000)})).await.unwrap();

    let peak = memory(&child, "VmHWM");
    println!("{rounds} rounds of calls while the others sent; peak memory {} MiB", peak / MIB);
    assert!(peak < MEMORY_BOUND, "the server took {} MiB", peak / MIB);
}
