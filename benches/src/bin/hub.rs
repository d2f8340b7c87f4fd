//! What routing costs: a hub of 200 stdio servers with 50 tools each, against calling their
//! clients directly. The servers are this program again, started with `--serve`.

use std::io::BufRead;
use std::time::Instant;

use mcp_dial::{Client, Config, Hub};
use serde_json::{Map, Value, json};
use yardstick::{cpu_time, flag};

const SERVERS: usize = 200;
const TOOLS: usize = 50;
const ROUNDS: usize = 101;

struct Target {
    merged_name: String,
    client: Client,
    tool: String,
}

fn main() {
    if flag("--serve") {
        return serve();
    }
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(measure());
}

async fn measure() {
    let entry = json!({"command": std::env::current_exe().unwrap(), "args": ["--serve"]});
    let servers = Map::from_iter((0..SERVERS).map(|n| (format!("server{n}"), entry.clone())));
    let config = Config::parse(&json!({"mcpServers": servers}).to_string()).unwrap();
    let began = Instant::now();
    let hub = Hub::connect(config).await;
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

fn serve() {
    for line in std::io::stdin().lock().lines() {
        let request: Value = serde_json::from_str(&line.unwrap()).unwrap();
        let tool = |n| json!({"name": format!("tool{n}"), "inputSchema": {"type": "object"}});
        let result = match request["method"].as_str().unwrap() {
            "server/discover" => {
                json!({"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}})
            }
            "tools/list" => json!({"tools": Vec::from_iter((0..TOOLS).map(tool))}),
            "tools/call" => {
                json!({"content": [{"type": "text", "text": request["params"]["name"]}]})
            }
            _ if request["id"].is_null() => continue,
            _ => json!({}),
        };
        println!("{}", json!({"jsonrpc": "2.0", "id": request["id"], "result": result}));
    }
}
