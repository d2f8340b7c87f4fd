//! A sound server of either era, which shares no code with the library. Its one tool echoes a tag,
//! or runs and then fails with the `error` among its arguments.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::{Wire, accept, listen, serve, web};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Era {
    Modern,
    Legacy,
}

/// How often the tool has run for each tag. It outlives restarts.
pub type Ledger = Arc<Mutex<HashMap<u64, u32>>>;

#[derive(Clone)]
pub struct Server {
    pub era: Era,
    pub ledger: Option<Ledger>,
}

/// What the server says to one request: any progress, and the response after a while.
pub struct Answer {
    pub progress: Option<Value>,
    pub work: Duration,
    pub response: Value,
}

impl Answer {
    pub fn send(self, to: mpsc::UnboundedSender<Value>) {
        self.progress.map(|progress| to.send(progress));
        if self.work.is_zero() {
            let _ = to.send(self.response);
        } else {
            tokio::spawn(async move {
                tokio::time::sleep(self.work).await;
                to.send(self.response)
            });
        }
    }
}

impl Server {
    /// Starts it with no sessions, on a new port, until the tasks are dropped.
    pub async fn start(self, wire: Wire) -> (SocketAddr, JoinSet<()>) {
        let (listener, address) = listen().await;
        let mut tasks = JoinSet::new();
        tasks.spawn(async move {
            if wire != Wire::Lines {
                return serve(listener, web::router(self)).await;
            }
            loop {
                let (reader, writer) = accept(&listener).await.into_split();
                tokio::spawn(self.clone().serve_lines(reader, writer));
            }
        });
        (address, tasks)
    }

    pub async fn serve_lines(
        self,
        reader: impl AsyncRead + Unpin,
        mut writer: impl AsyncWrite + Unpin,
    ) {
        let (outbox, mut messages) = mpsc::unbounded_channel();
        let read = async move {
            let mut lines = BufReader::new(reader).lines();
            while let Ok(Some(line)) = lines.next_line().await {
                // Only the last line of a connection that was cut is not JSON.
                let Ok(message) = serde_json::from_str(&line) else { break };
                if let Some(answer) = self.answer(&message) {
                    answer.send(outbox.clone());
                }
            }
        };
        let write = async {
            let mut batch = Vec::new();
            while messages.recv_many(&mut batch, 256).await > 0 {
                let lines: String = batch.drain(..).map(|m: Value| m.to_string() + "\n").collect();
                let _ = writer.write_all(lines.as_bytes()).await;
                let _ = writer.flush().await;
            }
        };
        tokio::join!(read, write);
    }

    pub fn answer(&self, request: &Value) -> Option<Answer> {
        let (id, params) = (request.get("id")?, &request["params"]);
        let arguments = &params["arguments"];
        let tag = arguments["tag"].as_u64().unwrap_or_default();
        let stamped = params["_meta"].get("io.modelcontextprotocol/protocolVersion").is_some();
        let capabilities = json!({"tools": {}});
        let (member, outcome) = match (request["method"].as_str()?, self.era, stamped) {
            ("server/discover", Era::Modern, true) => (
                "result",
                json!({"supportedVersions": ["2026-07-28"], "capabilities": capabilities}),
            ),
            ("initialize", Era::Legacy, false) => {
                ("result", json!({"protocolVersion": "2025-11-25", "capabilities": capabilities}))
            }
            ("ping", Era::Legacy, false) => ("result", json!({})),
            ("tools/call", Era::Modern, true) | ("tools/call", Era::Legacy, false) => {
                if let Some(ledger) = &self.ledger {
                    *ledger.lock().unwrap().entry(tag).or_default() += 1;
                }
                match arguments.get("error") {
                    Some(error) => ("error", error.clone()),
                    None => ("result", json!({"content": [{"type": "text", "text": echo(tag)}]})),
                }
            }
            _ => ("error", json!({"code": -32601, "message": "no such method in this era"})),
        };
        let progress = params["_meta"].get("progressToken").map(|token| {
            let params = json!({"progressToken": token, "progress": 1, "message": echo(tag)});
            json!({"jsonrpc": "2.0", "method": "notifications/progress", "params": params})
        });
        let work = Duration::from_millis(arguments["millis"].as_u64().unwrap_or_default());
        Some(Answer {
            progress,
            work,
            response: json!({"jsonrpc": "2.0", "id": id, member: outcome}),
        })
    }
}

/// Has characters of several bytes, for a split to fall into.
pub fn echo(tag: u64) -> String {
    format!("«{tag}» 🦀")
}
