//! Ways to reach a server, and tools that several tests use.

use std::sync::Arc;
use std::time::Duration;

use mcp_dial::protocol::{ElicitRequest, ElicitResult, ProtocolVersion};
use mcp_dial::server::{
    Backend, JsonSchema, JsonSchemaProperty, Request, Server, ServerOptions, ToolCall, ToolResult,
    text_result,
};
use mcp_dial::{Client, ClientBuilder, InProcess, Sse, StreamableHttp, json};
use tokio::sync::Semaphore;

pub const ERAS: [ProtocolVersion; 2] = [ProtocolVersion::V2025_11_25, ProtocolVersion::V2026_07_28];

/// A server with the tool `echo`, whose tasks are polled quickly.
pub fn server() -> Server {
    server_with(ServerOptions::new())
}

pub fn server_with(options: ServerOptions) -> Server {
    let options = options.task_poll_interval(Duration::from_millis(10));
    let server = Server::new("test", "1").with_options(options);
    let schema = JsonSchema::new().required("text", JsonSchemaProperty::string());
    let echo = |call: ToolCall| async move { Ok(text_result(call.arg_str_required("text")?)) };
    server.add_tool_fn("echo", "Echoes.", schema, echo).unwrap();
    server
}

pub fn add<F>(server: &Server, name: &str, handler: impl Fn(ToolCall) -> F + Send + Sync + 'static)
where
    F: Future<Output = ToolResult> + Send + 'static,
{
    server.add_tool_fn(name, "A tool.", JsonSchema::new(), handler).unwrap();
}

pub async fn ok(_: ToolCall) -> ToolResult {
    Ok(text_result("ok"))
}

pub async fn local(
    server: &Server<impl Backend>,
    builder: ClientBuilder,
    version: ProtocolVersion,
) -> Client {
    builder.protocol_version(version).connect(InProcess::new(server.clone())).await.unwrap()
}

/// A client on each transport in each era.
pub async fn everywhere(server: &Server<impl Backend>, builder: ClientBuilder) -> Vec<Client> {
    let http = server.start_http("127.0.0.1:0").await.unwrap();
    let sse = server.start_sse("127.0.0.1:0").await.unwrap();
    let mut clients = Vec::new();
    for version in ERAS {
        let pinned = || builder.clone().protocol_version(version.clone());
        clients.push(pinned().connect(StreamableHttp::new(&http).unwrap()).await.unwrap());
        clients.push(pinned().connect(Sse::new(&sse).unwrap()).await.unwrap());
        clients.push(local(server, builder.clone(), version).await);
    }
    clients
}

/// A client whose user answers each question with its own words in capitals.
pub fn shouting() -> ClientBuilder {
    Client::builder().on_elicitation(|request, _| async move {
        Ok(ElicitResult::accept(json!({"word": request.message.to_uppercase()})))
    })
}

pub async fn ask(call: &Request, message: &str) -> ToolResult<String> {
    let form = JsonSchema::new().required("word", JsonSchemaProperty::string());
    let answer = call.elicit(ElicitRequest::form(message, form)).await?;
    Ok(answer.content.unwrap()["word"].as_str().unwrap().to_owned())
}

/// Counts events, so that a test can wait for each.
#[derive(Clone)]
pub struct Events(Arc<Semaphore>);

impl Events {
    pub fn new() -> Self {
        Self(Arc::new(Semaphore::new(0)))
    }

    pub fn happen(&self) {
        self.0.add_permits(1);
    }

    pub async fn next(&self) {
        soon(self.0.acquire()).await.unwrap().forget();
    }
}

/// Lets a test see a handler start, and see it cancelled.
#[derive(Clone)]
pub struct Stall {
    pub started: Events,
    pub cancelled: Events,
}

impl Stall {
    pub fn new() -> Self {
        Self { started: Events::new(), cancelled: Events::new() }
    }

    pub fn added_to(server: &Server) -> Self {
        let stall = Self::new();
        let own = stall.clone();
        add(server, "stall", move |call| own.clone().run(call));
        stall
    }

    pub async fn run(self, call: ToolCall) -> ToolResult {
        tokio::spawn(async move {
            self.started.happen();
            call.cancelled().await;
            self.cancelled.happen();
        });
        std::future::pending().await
    }
}

pub async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(30), future).await.expect("it never happened")
}
