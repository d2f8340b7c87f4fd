//! A hub of 200 stdio servers with 50 tools each. The servers are this program again, started with
//! `--serve`.
//!
//! | Flag | Measures |
//! | --- | --- |
//! | none | a routed call, against calling the server's client directly |
//! | `--lazy` | listing every tool from a catalogue, against starting the servers |
//! | `--lazy --node` | the same, where each server is a script for Node.js |
//! | `--churn` | the CPU for one server's change, beside 199 other servers and alone |

use std::io::BufRead;
use std::time::{Duration, Instant};

use mcp_dial::futures::StreamExt;
use mcp_dial::hub::{Event, State};
use mcp_dial::{Client, Config, Hub};
use serde_json::{Map, Value, json};
use yardstick::{cpu_time, flag};

const SERVERS: usize = 200;
const TOOLS: usize = 50;
const ROUNDS: usize = 101;

/// `serve` for Node.js, which most real servers need. It loads no SDK, so it starts sooner than they.
const NODE_SERVER: &str = r#"
const tools = Array.from({length: 50}, (_, n) => ({name: "tool" + n, inputSchema: {type: "object"}}));
const results = {
  "server/discover": {supportedVersions: ["2026-07-28"], capabilities: {tools: {}}},
  "tools/list": {tools, ttlMs: 3600000},
};
require("readline").createInterface(process.stdin).on("line", (line) => {
  const {id, method} = JSON.parse(line);
  if (id != null) console.log(JSON.stringify({jsonrpc: "2.0", id, result: results[method] ?? {}}));
});
"#;

struct Target {
    merged_name: String,
    client: Client,
    tool: String,
}

fn main() {
    if flag("--serve") {
        return serve();
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    if flag("--lazy") {
        runtime.block_on(lazy());
    } else if flag("--churn") {
        runtime.block_on(churn());
    } else {
        runtime.block_on(routing());
    }
}

fn config(servers: usize, args: &[&str]) -> Config {
    let entry = if flag("--node") {
        json!({"command": "node", "args": ["-e", NODE_SERVER]})
    } else {
        json!({"command": std::env::current_exe().unwrap(), "args": args})
    };
    let servers = Map::from_iter((0..servers).map(|n| (format!("server{n}"), entry.clone())));
    Config::parse(&json!({"mcpServers": servers}).to_string()).unwrap()
}

async fn lazy() {
    let file = std::env::temp_dir().join(format!("catalogue-{}.json", std::process::id()));
    let config = config(SERVERS, &["--serve"]);
    // On few cores, 200 servers that start at once can take longer than the default probe.
    let eager = Hub::builder()
        .configure_client(|_, client| client.discover_timeout(Duration::from_secs(30)));
    let lazy = eager.clone().catalogue(&file);
    lazy.clone().connect(config.clone()).await.close().await;
    let mut rounds = Vec::new();
    for _ in 0..3 {
        let mut times = [0.0; 2];
        for (time, is_lazy) in times.iter_mut().zip([false, true]) {
            let builder = if is_lazy { lazy.clone() } else { eager.clone() };
            let began = Instant::now();
            let hub = builder.connect(config.clone()).await;
            assert_eq!(hub.tools().len(), SERVERS * TOOLS);
            *time = began.elapsed().as_secs_f64() * 1e3;
            assert!(hub.states().values().all(|state| matches!(state, State::Idle) == is_lazy));
            hub.close().await;
        }
        rounds.push(times);
    }
    std::fs::remove_file(file).unwrap();
    let [started, listed] = [0, 1].map(|side| median(rounds.iter().map(|times| times[side])));
    println!("started {started:.0} ms, from a catalogue {listed:.1} ms: 1/{:.1}", started / listed);
}

/// The reader of the events takes a copy of each tool that changed.
async fn churn() {
    const CHANGES: u32 = 50;
    for others in [SERVERS - 1, 0] {
        let hub = Hub::connect(config(others, &["--serve"])).await;
        hub.add_entry("busy", config(1, &["--serve", "--churn"]).servers["server0"].clone());
        hub.settled().await;
        let mut changes = hub.watch().filter_map(|event| {
            std::future::ready(if let Event::Tools { changes, .. } = event {
                Some(changes)
            } else {
                None
            })
        });
        changes.next().await;
        let began = cpu_time();
        for _ in 0..CHANGES {
            let changed = changes.next().await.unwrap();
            assert!(changed.iter().all(|change| change.to_tool().name.starts_with("busy__")));
        }
        let each: Duration = (cpu_time() - began) / CHANGES;
        println!("{} tools: {each:.2?} of CPU for each change", hub.tools().len());
        hub.close().await;
    }
}

async fn routing() {
    let began = Instant::now();
    let hub = Hub::connect(config(SERVERS, &["--serve"])).await;
    assert_eq!(hub.tools().len(), SERVERS * TOOLS);
    println!("{} tools ready in {} ms", SERVERS * TOOLS, began.elapsed().as_millis());

    let (mut cpu, mut wall) = (Vec::new(), Vec::new());
    for round in 0..ROUNDS {
        let target = |n| {
            let (server, tool) = (format!("server{n}"), format!("tool{}", (n + round) % TOOLS));
            let client = hub.client(&server).unwrap();
            Target { merged_name: format!("{server}__{tool}"), client, tool }
        };
        let targets: Vec<Target> = (0..SERVERS).map(target).collect();
        // Whichever goes first warms the caches for the other, so they take turns.
        let mut costs = [[0.0; 2]; 2];
        for routed in [round % 2 == 0, round % 2 != 0] {
            costs[usize::from(routed)] = time(&targets, routed.then_some(&hub)).await;
        }
        let [direct, routed] = costs;
        cpu.push([direct[0], routed[0]]);
        wall.push([direct[1], routed[1]]);
    }
    for (name, rounds) in [("cpu", cpu), ("wall", wall)] {
        let direct = median(rounds.iter().map(|[direct, _]| *direct));
        let ratio = median(rounds.iter().map(|[direct, routed]| routed / direct));
        println!("{name}: direct {direct:.1} us/call, routed {ratio:.3} times that");
    }
    hub.close().await;
}

/// Calls each target, and returns the CPU and wall time per call in microseconds.
async fn time(targets: &[Target], hub: Option<&Hub>) -> [f64; 2] {
    let arguments = json!({"query": "weather in Oslo", "limit": 10});
    let (cpu, wall) = (cpu_time(), Instant::now());
    for target in targets {
        let call = match hub {
            Some(hub) => hub.call_tool(&target.merged_name, &arguments),
            None => target.client.call_tool(&target.tool, &arguments),
        };
        assert_eq!(call.await.unwrap().text(), target.tool);
    }
    [cpu_time() - cpu, wall.elapsed()].map(|time| time.as_secs_f64() * 1e6 / targets.len() as f64)
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// With `--churn`, each listing has a new last tool, and is followed by news of a change.
fn serve() {
    let churns = flag("--churn");
    for (count, line) in std::io::stdin().lock().lines().enumerate() {
        let request: Value = serde_json::from_str(&line.unwrap()).unwrap();
        let tool = |n| json!({"name": format!("tool{n}"), "inputSchema": {"type": "object"}});
        let result = match request["method"].as_str().unwrap() {
            "server/discover" => {
                json!({"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}})
            }
            "tools/list" => {
                let last = if churns { TOOLS + count } else { TOOLS - 1 };
                let tools = Vec::from_iter((0..TOOLS - 1).chain([last]).map(tool));
                json!({"tools": tools, "ttlMs": 3_600_000})
            }
            "tools/call" => {
                json!({"content": [{"type": "text", "text": request["params"]["name"]}]})
            }
            _ if request["id"].is_null() => continue,
            _ => json!({}),
        };
        println!("{}", json!({"jsonrpc": "2.0", "id": request["id"], "result": result}));
        if churns && request["method"] == "tools/list" {
            println!("{}", json!({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}));
        }
    }
}
