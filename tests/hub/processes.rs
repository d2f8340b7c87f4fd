//! What a hub does with its children.

use std::fs;
use std::time::{Duration, Instant};

use mcp_dial::config::Config;
use mcp_dial::hub::{Hub, HubBuilder, State};
use mcp_dial::{Client, json};
use tempfile::TempDir;
use tokio::time::{sleep, timeout};

use crate::{config, until};

/// A legacy server that notes its start and its end, and is slow to end.
const SERVER: &str = r#"
echo start >>log
reply() {
    id=${line#*\"id\":}
    echo "{\"jsonrpc\":\"2.0\",\"id\":${id%%,*},$1}"
}
while read -r line; do
    case $MODE$line in
    mute*) ;;
    *'"initialize"'*) reply '"result":{"protocolVersion":"2025-11-25","capabilities":{"tools":{}}}' ;;
    *tools/list*)
        reply '"result":{"tools":[{"name":"t","inputSchema":{}}]}'
        [ "$MODE" = crash ] && exit 3 ;;
    *refuse*) reply '"error":{"code":-32602,"message":"not today"}' ;;
    *tools/call*) echo private words >&2; exit 3 ;;
    esac
done
sleep 0.2
echo end >>log
"#;

struct Child(TempDir);

impl Child {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("server.sh"), SERVER).unwrap();
        Self(folder)
    }

    fn config(&self, mode: &str) -> Config {
        let cwd = self.0.path();
        let entry =
            json!({"command": "sh", "args": ["server.sh"], "cwd": cwd, "env": {"MODE": mode}});
        config(json!({"a": entry}))
    }

    fn log(&self) -> Vec<String> {
        let log = fs::read_to_string(self.0.path().join("log")).unwrap_or_default();
        log.lines().map(str::to_owned).collect()
    }

    async fn has_logged(&self, event: &str, times: usize) {
        let logged = async {
            while self.log().iter().filter(|line| *line == event).count() < times {
                sleep(Duration::from_millis(10)).await;
            }
        };
        timeout(Duration::from_secs(30), logged).await.unwrap();
    }
}

fn builder() -> HubBuilder {
    Hub::builder().configure_client(|_, client| client.legacy_protocol_only())
}

#[tokio::test]
async fn one_that_lists_and_then_crashes_is_restarted_ever_more_slowly() {
    let (child, began) = (Child::new(), Instant::now());
    let hub = builder().start(child.config("crash"));
    child.has_logged("start", 4).await;
    // At once, after at least 0.5 s, and after at least 1 s.
    assert!(began.elapsed() >= Duration::from_millis(1500), "{:?}", began.elapsed());
    until(&hub, || matches!(hub.states()["a"], State::Failed(_))).await;
    assert!(hub.states()["a"].to_string().contains("exit status: 3"), "{hub:?}");
}

#[tokio::test]
async fn one_that_crashes_once_keeps_its_tools() {
    let child = Child::new();
    let hub = builder().connect(child.config("")).await;
    assert!(hub.call_tool("a__t", ()).await.unwrap_err().may_have_run());
    let next = hub.call_tool("a__t", json!({"refuse": true})).await.unwrap_err();
    assert_eq!(next.rpc().unwrap().message, "not today");
    hub.settled().await;
    assert!(hub.states()["a"].is_ready(), "{hub:?}");
}

#[tokio::test]
async fn a_successor_starts_only_when_the_old_child_has_ended() {
    let child = Child::new();
    let hub = builder().connect(child.config("")).await;
    let _held = hub.client("a").unwrap();
    hub.reconnect("a");
    hub.add_entry("a", child.config("").servers["a"].clone());
    hub.settled().await;
    assert_eq!(child.log(), ["start", "end", "start"]);
}

#[tokio::test]
async fn closing_waits_for_one_that_is_starting_or_has_failed() {
    for startup_timeout in [Duration::from_secs(30), Duration::from_millis(100)] {
        let child = Child::new();
        let hub = builder().startup_timeout(startup_timeout).start(child.config("mute"));
        child.has_logged("start", 1).await;
        if startup_timeout.as_secs() == 0 {
            hub.settled().await;
        }
        hub.close().await;
        assert_eq!(child.log(), ["start", "end"]);
    }
}

#[tokio::test]
async fn closing_waits_for_a_child_that_was_being_replaced() {
    let child = Child::new();
    let transport = child.config("mute").servers["a"].transport().unwrap();
    let builder = Client::builder().request_timeout(Duration::from_millis(50));
    let client = builder.legacy_protocol_only().build(transport);
    client.initialize().await.unwrap_err();
    child.has_logged("start", 1).await;
    client.ping().timeout(Duration::from_millis(20)).await.unwrap_err();
    client.close().await.unwrap();
    assert_eq!(child.log().last().unwrap(), "end");
}

#[test]
fn closing_needs_no_runtime_of_its_own() {
    let (child, runtime) = (Child::new(), tokio::runtime::Runtime::new().unwrap());
    let hub = runtime.block_on(builder().connect(child.config("")));
    futures::executor::block_on(hub.close());
    assert_eq!(child.log(), ["start", "end"]);
}

#[tokio::test]
async fn a_route_keeps_no_child_alive() {
    let child = Child::new();
    let hub = builder().connect(child.config("")).await;
    let route = hub.route("a__t").unwrap();
    drop(hub);
    child.has_logged("end", 1).await;
    assert_eq!(route.name(), "t");
}

#[tokio::test(start_paused = true)]
async fn a_startup_timeout_may_be_longer_than_that_of_a_request() {
    let child = Child::new();
    let builder = Hub::builder().startup_timeout(Duration::from_secs(120));
    let hub = builder.connect(child.config("mute")).await;
    assert!(hub.states()["a"].to_string().contains("120s (startup_timeout)"), "{hub:?}");
}
