//! A server that a test drives message by message, on any transport and in either era.
//!
//! It connects and answers pings by itself. Every other message waits for [`Peer::next`], unless
//! [`Peer::on`] has set a rule for its method.

mod incoming;
mod stack;
mod wires;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use mcp_dial::protocol::CallToolResult;
use mcp_dial::transport::Transport;
use mcp_dial::{Client, ClientBuilder, Error, ErrorKind, InProcess, Io, Result, json};
use serde_json::Value;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;
use tokio::task::JoinHandle;

pub use self::incoming::Incoming;
pub use self::stack::*;

pub const MODERN: &str = "2026-07-28";
pub const LEGACY: &str = "2025-11-25";
pub const SESSION: &str = "session-4f9a1c";

/// Far more than any step needs, and less than the client's own default timeout.
const PATIENCE: Duration = Duration::from_secs(15);

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Wire {
    Streamable,
    Sse,
    Stdio,
    Io,
    InProcess,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Era {
    Modern,
    Legacy,
}

type Rule = Arc<dyn Fn(Incoming) + Send + Sync>;

#[derive(Clone)]
pub struct Peer {
    pub wire: Wire,
    pub era: Era,
    pub address: String,
    state: Arc<Mutex<State>>,
    arrived: Arc<Notify>,
}

#[derive(Default)]
struct State {
    rules: HashMap<&'static str, Rule>,
    waiting: Vec<Incoming>,
    methods: Vec<String>,
    /// The newest pipe or GET stream.
    stream: Option<Incoming>,
    /// How a ping is refused, until the next handshake.
    lost_session: Option<(u16, &'static str)>,
}

impl Peer {
    pub async fn start(wire: Wire, era: Era) -> Self {
        let (state, arrived) = Default::default();
        let mut peer = Self { wire, era, address: String::new(), state, arrived };
        if wire != Wire::InProcess {
            let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
            peer.address = listener.local_addr().unwrap().to_string();
            tokio::spawn(peer.clone().accept(listener));
        }
        peer
    }

    /// A peer, and a client with the default options that is connected to it.
    pub async fn pair(wire: Wire, era: Era) -> (Self, Client) {
        Self::pair_with(wire, era, Client::builder()).await
    }

    pub async fn pair_with(wire: Wire, era: Era, builder: ClientBuilder) -> (Self, Client) {
        let peer = Self::start(wire, era).await;
        let client = soon(builder.connect(peer.transport())).await.unwrap();
        (peer, client)
    }

    pub fn url(&self) -> String {
        format!("http://{}/mcp", self.address)
    }

    pub fn transport(&self) -> Box<dyn Transport> {
        let address = self.address.clone();
        match self.wire {
            Wire::Streamable => Box::new(streamable(self.url())),
            Wire::Sse => Box::new(sse(self.url())),
            Wire::Stdio => Box::new(self.child()),
            Wire::Io => Box::new(Io::dial(move || TcpStream::connect(address.clone()))),
            Wire::InProcess => Box::new(InProcess::new(self.clone())),
        }
    }

    /// Handles every later message with this method. `GET` and `DELETE` count as methods.
    pub fn on(&self, method: &'static str, rule: impl Fn(Incoming) + Send + Sync + 'static) {
        self.state.lock().unwrap().rules.insert(method, Arc::new(rule));
    }

    pub fn always(&self, method: &'static str, result: Value) {
        self.on(method, move |request| request.reply(result.clone()));
    }

    /// Leaves a method to [`Peer::next`], even if it would be handled otherwise.
    pub fn hold(&self, method: &'static str) {
        let peer = self.clone();
        self.on(method, move |message| peer.queue(message));
    }

    /// Refuses pings with this status and body, until the next handshake.
    pub fn lose_session(&self, status: u16, body: &'static str) {
        self.state.lock().unwrap().lost_session = Some((status, body));
    }

    /// The oldest waiting message with this method. The client's answers have the method `answer`.
    pub async fn next(&self, method: &str) -> Incoming {
        let found = async {
            loop {
                let arrived = self.arrived.notified();
                if let Some(message) = self.take(method) {
                    return message;
                }
                arrived.await;
            }
        };
        let found = tokio::time::timeout(PATIENCE, found).await;
        found.unwrap_or_else(|_| panic!("no {method} among {:?}", self.methods()))
    }

    /// Starts a tool call, and waits for it to arrive.
    pub async fn call(&self, client: &Client) -> (JoinHandle<Result<CallToolResult>>, Incoming) {
        (tokio::spawn(client.call_tool("work", ())), self.next("tools/call").await)
    }

    /// Checks that a tool call gets through.
    pub async fn assert_serves(&self, client: &Client) {
        let (call, request) = self.call(client).await;
        request.reply(text("still here"));
        assert_eq!(done(call).await.unwrap().text(), "still here");
    }

    pub fn methods(&self) -> Vec<String> {
        self.state.lock().unwrap().methods.clone()
    }

    pub fn count(&self, method: &str) -> usize {
        self.methods().iter().filter(|seen| *seen == method).count()
    }

    /// The channel for what belongs to no request.
    pub fn stream(&self) -> Incoming {
        self.state.lock().unwrap().stream.clone().expect("no stream is open")
    }

    fn take(&self, method: &str) -> Option<Incoming> {
        let waiting = &mut self.state.lock().unwrap().waiting;
        Some(waiting.remove(waiting.iter().position(|message| message.method == method)?))
    }

    fn queue(&self, message: Incoming) {
        self.state.lock().unwrap().waiting.push(message);
        self.arrived.notify_waiters();
    }

    fn receive(&self, message: Incoming) {
        let rule = {
            let mut state = self.state.lock().unwrap();
            state.methods.push(message.method.clone());
            state.lost_session.take_if(|_| message.method == "initialize");
            if let Some((status, body)) = state.lost_session.filter(|_| message.method == "ping") {
                return message.http(status, "", body);
            }
            state.rules.get(message.method.as_str()).cloned()
        };
        if let Some(rule) = rule {
            return rule(message);
        }
        match (message.method.as_str(), self.era) {
            ("server/discover", Era::Modern) => message.reply(discovered(&[MODERN])),
            ("server/discover", Era::Legacy) => message.fail(-32601, "no such method"),
            ("initialize", Era::Legacy) => message.reply(initialized(LEGACY)),
            ("ping", Era::Legacy) => message.reply(json!({})),
            ("GET", _) => {
                let is_sse = self.wire == Wire::Sse;
                self.state.lock().unwrap().stream = Some(message.clone());
                message.write(if is_sse { "event: endpoint\ndata: post\n\n" } else { ":\n\n" });
            }
            _ => {
                if message.body.get("method").and(message.body.get("id")).is_none() {
                    message.acknowledge();
                }
                self.queue(message);
            }
        }
    }
}

pub fn discovered(versions: &[&str]) -> Value {
    json!({
        "resultType": "complete",
        "supportedVersions": versions,
        "capabilities": {"tools": {}},
        "_meta": {"io.modelcontextprotocol/serverInfo": {"name": "peer", "version": "1"}},
    })
}

pub fn initialized(version: &str) -> Value {
    json!({
        "protocolVersion": version,
        "capabilities": {"tools": {"listChanged": true}, "resources": {"subscribe": true}},
        "serverInfo": {"name": "peer", "version": "1"},
    })
}

pub fn text(text: &str) -> Value {
    json!({"content": [{"type": "text", "text": text}]})
}

pub fn tools(names: &[&str]) -> Value {
    let tool = |name| json!({"name": name, "inputSchema": {"type": "object"}});
    json!({"tools": Vec::from_iter(names.iter().map(tool))})
}

/// An object with more members.
pub fn with(mut object: Value, more: Value) -> Value {
    object.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    object
}

/// A request for the user's name.
pub fn question() -> Value {
    let schema = json!({"type": "object", "properties": {"name": {"type": "string"}}});
    json!({"method": "elicitation/create", "params": {"message": "Who?", "requestedSchema": schema}})
}

/// Fails the test where it would hang.
pub async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future).await.expect("it hangs")
}

pub async fn done<T>(task: JoinHandle<T>) -> T {
    soon(task).await.unwrap()
}

pub async fn until(condition: impl Fn() -> bool) {
    soon(async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    })
    .await;
}

#[track_caller]
pub fn assert_fails<T: std::fmt::Debug>(outcome: Result<T>, kind: ErrorKind, words: &str) -> Error {
    let error = outcome.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    assert!(error.to_string().contains(words), "`{words}` is not in: {error}");
    error
}

/// Makes a test of an `async fn(Wire, Era)` for each transport and era.
macro_rules! everywhere {
    ($test:ident) => {
        mod $test {
            use crate::peer::everywhere;
            everywhere!($test: streamable Streamable, sse Sse, stdio Stdio, io Io, in_process InProcess);
        }
    };
    ($test:ident: $($name:ident $wire:ident),*) => {$(
        mod $name {
            use crate::peer::{Era, Wire};

            #[tokio::test]
            async fn modern() {
                super::super::$test(Wire::$wire, Era::Modern).await;
            }

            #[tokio::test]
            async fn legacy() {
                super::super::$test(Wire::$wire, Era::Legacy).await;
            }
        }
    )*};
}

pub(crate) use everywhere;
