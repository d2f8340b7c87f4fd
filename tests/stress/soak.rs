//! Long use must leave a process as it found it. The servers run in other processes, so that all
//! that is measured is the client's.

use std::net::SocketAddr;
use std::ops::Range;
use std::process::Stdio as Piped;
use std::time::{Duration, Instant};

use futures::{FutureExt, StreamExt, stream};
use mcp_dial::transport::Transport;
use mcp_dial::{Client, Stdio, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader, stdin, stdout};

use crate::support::process::{self, Rerun, isolated};
use crate::support::server::{Era, Server, echo};
use crate::support::{HANG, Wire, draw, size, unless_it_hangs};

const CALLERS: usize = 8;

/// What the allocator may keep. Over a million calls, it is two bytes a call.
const MEMORY_SLACK: usize = 2 << 20;

#[derive(Debug, Clone, Copy, PartialEq)]
struct Holdings {
    descriptors: usize,
    tasks: usize,
    children: usize,
}

impl Holdings {
    fn now() -> Self {
        let tasks = tokio::runtime::Handle::current().metrics().num_alive_tasks();
        Self { descriptors: process::descriptors(), tasks, children: process::children() }
    }

    /// Waits for what was dropped to wind down.
    async fn settle(wanted: impl Fn(&Self) -> bool) -> Self {
        let deadline = Instant::now() + HANG;
        loop {
            match Self::now() {
                now if wanted(&now) => return now,
                now => assert!(Instant::now() < deadline, "still holding {now:?}"),
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }
}

/// A way to reach a server.
type Route = Box<dyn Fn() -> Box<dyn Transport>>;

#[tokio::test]
async fn ends_with_what_it_held_when_warm() {
    let on_stdio = |era| Server { era, ledger: None }.serve_lines(stdin(), stdout());
    match process::role().as_deref() {
        Some("modern") => on_stdio(Era::Modern).await,
        Some("legacy") => on_stdio(Era::Legacy).await,
        Some("sites") => serve_sites().await,
        _ => isolated(soak()).await,
    }
}

/// Serves HTTP in both eras, until its input ends.
async fn serve_sites() {
    let mut running = Vec::new();
    for era in [Era::Modern, Era::Legacy] {
        let (address, tasks) = Server { era, ledger: None }.start(Wire::Streamable).await;
        running.push(tasks);
        println!("\n{address}");
    }
    let _ = stdin().read_u8().await;
}

async fn soak() {
    let mut command = Rerun::new("sites").command();
    let mut sites = command.stdin(Piped::piped()).stdout(Piped::piped()).spawn().unwrap();
    let mut announcements = BufReader::new(sites.stdout.take().unwrap()).lines();
    let mut routes: Vec<Route> = Vec::new();
    while routes.len() < 4 {
        if let Ok(address) = announcements.next_line().await.unwrap().unwrap().parse::<SocketAddr>()
        {
            routes.push(Box::new(move || Wire::Streamable.transport(address)));
            routes.push(Box::new(move || Wire::Sse.transport(address)));
        }
    }
    for Rerun { program, args, env } in ["modern", "legacy"].map(Rerun::new) {
        // Unless it is quiet, the harness leaves a line unfinished on standard output.
        let child = move || Stdio::command(&program).args(&args).arg("--quiet").envs(env);
        routes.push(Box::new(move || Box::new(child())));
    }
    let idle = Holdings::now();

    // These clients live throughout, so that whatever they pile up is still there at the end.
    let clients: Vec<_> = routes.iter().map(|route| Client::new(route())).collect();
    let (calls, cycles) = size((3_000, 36), (1_000_000, 2_000));
    call(&clients, 0..size(600, 12_000)).await;
    let connected = Holdings::now();
    // A pool keeps as many connections, each with its task, as were ever needed at once.
    let pools = 4 * 2 * CALLERS;
    let is_warm = |now: &Holdings| {
        now.children == connected.children
            && now.descriptors <= connected.descriptors + pools
            && now.tasks <= connected.tasks + pools
    };
    connect_and_drop(&routes, size(12, 120)).await;
    let (warm, warm_memory) = (Holdings::settle(is_warm).await, process::memory("RssAnon"));

    call(&clients, 0..calls).await;
    connect_and_drop(&routes, cycles).await;
    let (end, end_memory) = (Holdings::settle(is_warm).await, process::memory("RssAnon"));
    eprintln!("{calls} calls and {cycles} cycles");
    eprintln!("warm: {} KiB, {warm:?}", warm_memory / 1024);
    eprintln!("end:  {} KiB, {end:?}", end_memory / 1024);
    assert!(end_memory <= warm_memory + MEMORY_SLACK, "memory grew");

    drop(clients);
    eprintln!("before the first client: {idle:?}");
    eprintln!("after the last:          {:?}", Holdings::settle(|now| *now == idle).await);
}

/// Makes calls on all clients. Some ask for progress, some fail, and some are dropped once sent.
async fn call(clients: &[Client], tags: Range<u64>) {
    let one = async |tag: u64| {
        let client = &clients[tag as usize % clients.len()];
        let call = client.call_tool("echo", json!({"tag": tag}));
        let call = match draw(("kind", tag), 100) {
            0 => return abandon(client).await,
            1..5 => {
                let error = client.get_prompt("none", ()).await.unwrap_err();
                return assert!(error.rpc().is_some(), "{error}");
            }
            5..30 => call.on_progress(|_| {}),
            _ => call,
        };
        assert_eq!(call.await.unwrap().text(), echo(tag));
    };
    stream::iter(tags).for_each_concurrent(CALLERS, |tag| unless_it_hangs(one(tag))).await;
}

/// Drops a call as soon as the server reports that it has begun.
async fn abandon(client: &Client) {
    let (report, mut begun) = tokio::sync::mpsc::unbounded_channel();
    let call = client.call_tool("echo", json!({"millis": 200}));
    tokio::select! {
        result = call.on_progress(move |_| _ = report.send(())) => drop(result.unwrap()),
        _ = begun.recv() => {}
    }
}

/// Ends each client in one of four ways, of which only one is orderly.
async fn connect_and_drop(routes: &[Route], cycles: usize) {
    let one = async |cycle: usize| {
        let client = Client::new(routes[cycle % routes.len()]());
        let call = client.call_tool("echo", json!({"tag": 7}));
        match cycle / routes.len() % 4 {
            0 => assert_eq!(call.await.unwrap().text(), echo(7)),
            1 => abandon(&client).await,
            2 => {
                call.await.unwrap();
                client.close().await.unwrap();
            }
            _ => {
                client.start().await.unwrap();
                assert!(call.now_or_never().is_none());
                tokio::task::yield_now().await;
            }
        }
    };
    stream::iter(0..cycles).for_each_concurrent(4, |cycle| unless_it_hangs(one(cycle))).await;
}
