//! One config file: six real servers on three transports and in both eras, and two broken ones.

use std::fs;
use std::time::Duration;

use mcp_dial::ErrorKind;
use mcp_dial::config::Config;
use mcp_dial::hub::{Hub, State};
use serde_json::json;
use tempfile::TempDir;

use crate::support::programs::{self, Program};
use crate::support::{PATIENCE, Server, bounded, eventually, text};

#[tokio::test]
#[ignore = "needs the servers that e2e/interop/run installs"]
async fn every_good_server_of_a_file_is_served() {
    let (everything_http, everything_sse, typescript, python) = tokio::join!(
        Server::start(programs::everything_http()),
        Server::start(programs::everything_sse()),
        Server::start(programs::typescript_http()),
        Server::start(programs::python_sse()),
    );
    let stdio = |program: Program| json!({"command": program.command, "args": program.args});
    let servers = json!({"mcpServers": {
        "crashes": {"command": "sh", "args": ["-c", "echo no database >&2; exit 3"]},
        "silent": {"command": "sh", "args": ["-c", "while read -r line; do :; done"]},
        "time": stdio(programs::time_stdio()),
        "everything-http": {"type": "http", "url": everything_http.url()},
        "everything-sse": {"type": "sse", "url": everything_sse.url()},
        "typescript-stdio": stdio(programs::typescript_stdio()),
        "typescript-http": {"url": typescript.url()},
        "python-sse": {"url": python.url()},
    }});
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("mcp.json");
    fs::write(&file, servers.to_string()).unwrap();

    let (echo, sum) = (json!({"message": "hi"}), json!({"a": 40, "b": 2}));
    let good = [
        ("time", false, "get_current_time", &json!({"timezone": "Asia/Tokyo"}), "+09:00"),
        ("everything-http", false, "echo", &echo, "Echo: hi"),
        ("everything-sse", false, "echo", &echo, "Echo: hi"),
        ("typescript-stdio", true, "add", &sum, "42"),
        ("typescript-http", true, "add", &sum, "42"),
        ("python-sse", true, "add", &sum, "42"),
    ];
    bounded(async {
        let builder = Hub::builder()
            .startup_timeout(PATIENCE)
            .configure_client(|_, client| client.discover_timeout(PATIENCE))
            .startup_timeout_for("silent", Duration::from_secs(10));
        let hub = builder.start(Config::load(&file).unwrap());
        for (server, is_modern, tool, arguments, expected) in good {
            eventually(&format!("{server} is ready"), async || hub.states()[server].is_ready())
                .await;
            let version = hub.client(server).unwrap().protocol_version().unwrap();
            assert_eq!(version.is_modern(), is_modern, "{server}");

            let name = format!("{server}__{tool}");
            assert!(hub.tools().iter().any(|tool| tool.name == name), "{name} is not listed");
            let answer = text(hub.call_tool(&name, arguments)).await;
            assert!(answer.contains(expected), "{name}: {answer}");
        }

        // Both copies of server-everything have every URI, so one has to go before routing by URI.
        eventually("resources are listed", async || {
            hub.resources().contains_key("everything-http")
        })
        .await;
        hub.remove("everything-sse").await;
        let listed = hub.resources()["everything-http"][0].uri.clone();
        let templated = hub.resource_templates()["everything-http"][0]
            .uri_template
            .replace("{resourceId}", "1");
        for uri in [listed, templated] {
            assert_eq!(hub.read_resource(&uri).await.unwrap().contents[0].uri, uri);
        }
        let prompt = hub.get_prompt("everything-http__simple-prompt", ()).await.unwrap();
        assert!(!prompt.messages.is_empty() && hub.instructions().contains_key("everything-http"));

        hub.settled().await;
        let failure = |server: &str| match hub.states().remove(server) {
            Some(State::Failed(error)) => error,
            other => panic!("{server} is {other:?}"),
        };
        assert!(failure("crashes").to_string().contains("no database"), "{}", failure("crashes"));
        assert_eq!(failure("silent").kind(), ErrorKind::Timeout);
        hub.close().await;
    })
    .await;
}
