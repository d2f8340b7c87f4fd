//! A task of server-everything's through the gateway. The rest is in `clients/`.

use mcp_dial::config::Config;
use mcp_dial::hub::{GatewayOptions, Hub};
use mcp_dial::protocol::{ElicitResult, ProtocolVersion};
use mcp_dial::{Client, server};
use serde_json::json;

use crate::support::{PATIENCE, Server, eventually};

test_on!(tasks_side_by_side_keep_their_status_and_questions: everything_stdio, everything_http);
async fn tasks_side_by_side_keep_their_status_and_questions(server: Server) {
    let program = server.program();
    let stdio = || json!({"command": program.command, "args": program.args});
    let entry = server.url().map_or_else(stdio, |url| json!({"url": url}));
    let config = Config::parse(&json!({"mcpServers": {"one": entry}}).to_string()).unwrap();
    let gateway = Hub::builder().startup_timeout(PATIENCE).gateway(config, GatewayOptions::new());
    gateway.hub().settled().await;
    let front = server::Server::from_backend("gateway", "1", gateway.clone());
    let url = front.start_http("127.0.0.1:0").await.unwrap();

    let research = async |version, answer: &'static str| {
        let builder = Client::builder().protocol_version(version).on_elicitation(move |_, _| {
            std::future::ready(Ok(ElicitResult::accept(json!({"interpretation": answer}))))
        });
        let client = builder.connect(url.as_str()).await.unwrap();
        let query = json!({"topic": "python", "ambiguous": true});
        let task = client.call_tool_as_task("one__simulate-research-query", query).await.unwrap();
        let id = task.id().unwrap();
        let status = async || client.get_task(id).await.unwrap().status_message.unwrap_or_default();
        eventually("a stage is shown", async || status().await.ends_with("...")).await;
        let report = client.task_result(id).await.unwrap().text().into_owned();
        assert!(report.starts_with(&format!("# Research Report: python ({answer})")), "{report}");
    };
    tokio::join!(
        research(ProtocolVersion::V2026_07_28, "snake"),
        research(ProtocolVersion::V2025_11_25, "comedy")
    );
    gateway.close().await;
}
