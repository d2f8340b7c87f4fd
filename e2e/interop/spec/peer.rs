//! A server of one revision that answers in the least way and records what the client sends.

use mcp_dial::protocol::ProtocolVersion;
use mcp_dial::{Client, ClientBuilder, Io};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::sync::mpsc;

use crate::support::{Record, eventually};

pub struct Peer {
    received: Record<Value>,
    outbox: mpsc::UnboundedSender<Value>,
}

impl Peer {
    pub async fn connect(builder: ClientBuilder, version: &ProtocolVersion) -> (Client, Self) {
        let (near, far) = tokio::io::duplex(1 << 16);
        let (reader, mut writer) = tokio::io::split(far);
        let (outbox, mut outgoing) = mpsc::unbounded_channel::<Value>();
        let peer = Self { received: Record::default(), outbox: outbox.clone() };
        let mut script = Script { version: version.clone(), task_status: "working" };
        let received = peer.received.clone();
        tokio::spawn(async move {
            let mut lines = BufReader::new(reader).lines();
            while let Ok(Some(line)) = lines.next_line().await {
                let message: Value = serde_json::from_str(&line).unwrap();
                received.push(message.clone());
                if let Some(reply) = script.reply(&message) {
                    outbox.send(reply).unwrap();
                }
            }
        });
        tokio::spawn(async move {
            while let Some(mut message) = outgoing.recv().await {
                message["jsonrpc"] = "2.0".into();
                writer.write_all(format!("{message}\n").as_bytes()).await.unwrap();
            }
        });
        let (reader, writer) = tokio::io::split(near);
        (builder.connect(Io::new(reader, writer)).await.unwrap(), peer)
    }

    pub fn received(&self) -> Vec<Value> {
        self.received.all()
    }

    /// Waits until the client has sent a message that has `value` at `pointer`, and returns the
    /// last such message.
    pub async fn await_message(&self, pointer: &str, value: &Value) -> Value {
        let find =
            || self.received().into_iter().rfind(|sent| sent.pointer(pointer) == Some(value));
        eventually(&format!("the client sends {value}"), async || find().is_some()).await;
        find().unwrap()
    }

    /// Answers a request that the script leaves open.
    pub fn reply(&self, request: &Value, result: &Value) {
        self.outbox.send(json!({"id": request["id"], "result": result})).unwrap();
    }

    /// Makes a request of the client, and returns the answer.
    pub async fn ask(&self, mut request: Value) -> Value {
        let id = json!(format!("server-{}", self.received().len()));
        request["id"] = id.clone();
        self.outbox.send(request).unwrap();
        self.await_message("/id", &id).await
    }
}

/// The requests for input, each under the name of the definition that its answer must fit.
pub fn input_requests() -> Value {
    let message = json!({"role": "user", "content": {"type": "text", "text": "Ada"}});
    let fields = json!({"name": {"type": "string"}, "age": {"type": "integer", "default": 36}});
    json!({
        "ListRootsResult": {"method": "roots/list"},
        "CreateMessageResult": {
            "method": "sampling/createMessage",
            "params": {"messages": [message], "maxTokens": 10},
        },
        "ElicitResult": {
            "method": "elicitation/create",
            "params": {"message": "Who?", "requestedSchema": {"type": "object", "properties": fields}},
        },
    })
}

struct Script {
    version: ProtocolVersion,
    task_status: &'static str,
}

impl Script {
    fn reply(&mut self, request: &Value) -> Option<Value> {
        let (id, method) = (request.get("id")?, request["method"].as_str()?);
        let params = &request["params"];
        let result = match method {
            "server/discover" if !self.version.is_modern() => {
                return Some(json!({"id": id, "error": {"code": -32601, "message": "Unknown"}}));
            }
            "subscriptions/listen" => {
                let meta = json!({"io.modelcontextprotocol/subscriptionId": id});
                let params = json!({"_meta": meta, "notifications": params["notifications"]});
                return Some(
                    json!({"method": "notifications/subscriptions/acknowledged", "params": params}),
                );
            }
            _ if params["name"] == "hang" => return None,
            _ if params["name"] == "task" => self.start_task(),
            _ if params["name"] == "ask" && params.get("inputResponses").is_none() => {
                json!({"resultType": "input_required", "inputRequests": input_requests(), "requestState": "s"})
            }
            _ => self.result(method),
        };
        Some(json!({"id": id, "result": result}))
    }

    fn result(&mut self, method: &str) -> Value {
        match method {
            "server/discover" => {
                json!({"supportedVersions": [self.version], "capabilities": self.capabilities()})
            }
            "initialize" => json!({
                "protocolVersion": self.version,
                "capabilities": self.capabilities(),
                "serverInfo": {"name": "peer", "version": "1"},
            }),
            "tools/list" => {
                let execution = json!({"taskSupport": "required"});
                json!({"tools": [{"name": "task", "inputSchema": {"type": "object"}, "execution": execution}]})
            }
            "prompts/list" => json!({"prompts": []}),
            "resources/list" => json!({"resources": []}),
            "resources/templates/list" => json!({"resourceTemplates": []}),
            "tasks/list" => json!({"tasks": []}),
            "prompts/get" => json!({"messages": []}),
            "resources/read" => json!({"contents": []}),
            "completion/complete" => json!({"completion": {"values": []}}),
            "tools/call" | "tasks/result" => json!({"content": []}),
            "tasks/get" | "tasks/cancel" => self.task(),
            "tasks/update" => {
                self.task_status = "completed";
                json!({})
            }
            _ => json!({}),
        }
    }

    fn capabilities(&self) -> Value {
        let mut capabilities = json!({
            "tools": {"listChanged": true},
            "prompts": {"listChanged": true},
            "resources": {"listChanged": true, "subscribe": true},
            "logging": {},
            "completions": {},
        });
        if self.version.is_modern() {
            capabilities["extensions"] = json!({"io.modelcontextprotocol/tasks": {}});
        } else if self.version == ProtocolVersion::V2025_11_25 {
            capabilities["tasks"] =
                json!({"list": {}, "cancel": {}, "requests": {"tools": {"call": {}}}});
        }
        capabilities
    }

    /// A legacy task is done at the first poll. A modern one first waits for input.
    fn start_task(&mut self) -> Value {
        self.task_status = "working";
        let mut task = self.task();
        if self.version.is_modern() {
            self.task_status = "input_required";
            task["resultType"] = "task".into();
            task
        } else {
            self.task_status = "completed";
            json!({"task": task})
        }
    }

    fn task(&self) -> Value {
        let mut task = json!({"taskId": "t", "status": self.task_status});
        match (self.version.is_modern(), self.task_status) {
            (true, "input_required") => task["inputRequests"] = input_requests(),
            (true, "completed") => task["result"] = json!({"content": []}),
            _ => {}
        }
        task[if self.version.is_modern() { "pollIntervalMs" } else { "pollInterval" }] = 1.into();
        task
    }
}
