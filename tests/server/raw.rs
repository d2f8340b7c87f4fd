//! Clients that write their own messages, for what ours would never send.

use mcp_dial::json;
use mcp_dial::reqwest::{self, RequestBuilder};
use mcp_dial::server::{Backend, Server};
use mcp_dial::url::Url;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream};
use tokio::net::TcpStream;

use crate::support::soon;

pub fn http() -> reqwest::Client {
    static CLIENT: std::sync::LazyLock<reqwest::Client> = std::sync::LazyLock::new(|| {
        // A pooled connection would belong to the runtime of another test.
        reqwest::Client::builder().no_proxy().pool_max_idle_per_host(0).build().unwrap()
    });
    CLIENT.clone()
}

pub fn post(url: &Url, body: impl ToString) -> RequestBuilder {
    http().post(url.clone()).header("content-type", "application/json").body(body.to_string())
}

pub fn request(id: u32, method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
}

pub fn initialize(url: &Url) -> RequestBuilder {
    post(url, request(1, "initialize", json!({"protocolVersion": "2025-03-26"})))
}

pub async fn status(request: RequestBuilder) -> u16 {
    request.send().await.unwrap().status().as_u16()
}

pub async fn reply(request: RequestBuilder) -> Value {
    soon(async { request.send().await.unwrap().text().await.unwrap().parse().unwrap() }).await
}

pub async fn open_session(url: &Url) -> String {
    initialize(url).send().await.unwrap().headers()["mcp-session-id"].to_str().unwrap().to_owned()
}

pub fn modern_params(mut params: Value) -> Value {
    params["_meta"] = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {"elicitation": {}},
    });
    params
}

/// A `tools/call` on 2026-07-28.
pub fn modern_call(url: &Url, params: Value) -> RequestBuilder {
    let name = params["name"].as_str().unwrap().to_owned();
    post(url, request(1, "tools/call", modern_params(params)))
        .header("mcp-protocol-version", "2026-07-28")
        .header("mcp-method", "tools/call")
        .header("mcp-name", name)
}

/// The parameters of the next round, with `word` as the answer to the one question.
pub fn next_round(mut params: Value, reply: &Value, word: &str) -> Value {
    let key = reply["result"]["inputRequests"].as_object().unwrap().keys().next().unwrap();
    params["inputResponses"] = json!({key: {"action": "accept", "content": {"word": word}}});
    params["requestState"] = reply["result"]["requestState"].clone();
    params
}

pub async fn connect(url: &Url) -> TcpStream {
    TcpStream::connect(&*url.socket_addrs(|| None).unwrap()).await.unwrap()
}

/// The head of a POST with a body of `length` bytes. Each of `headers` ends in a line break.
pub fn head(url: &Url, headers: &str, length: usize) -> String {
    let target = &url[mcp_dial::url::Position::BeforePath..];
    let fixed = "host: localhost\r\ncontent-type: application/json";
    format!("POST {target} HTTP/1.1\r\n{fixed}\r\n{headers}content-length: {length}\r\n\r\n")
}

/// What the server says until it closes or resets the connection.
pub async fn until_closed(mut socket: TcpStream) -> String {
    let mut said = Vec::new();
    let _ = soon(socket.read_to_end(&mut said)).await;
    String::from_utf8_lossy(&said).into_owned()
}

/// A client on `serve_io`.
pub struct Lines(BufReader<DuplexStream>);

impl Lines {
    pub fn new(server: &Server<impl Backend>) -> Self {
        let (ours, theirs) = tokio::io::duplex(4096);
        let (server, (reader, writer)) = (server.clone(), tokio::io::split(theirs));
        tokio::spawn(async move { server.serve_io(reader, writer).await });
        Self(BufReader::new(ours))
    }

    pub async fn initialized(server: &Server<impl Backend>, version: &str) -> Self {
        let mut lines = Self::new(server);
        let hello = json!({"protocolVersion": version, "capabilities": {"elicitation": {}}});
        lines.call("initialize", hello).await;
        lines.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"})).await;
        lines
    }

    pub async fn send(&mut self, message: impl ToString) {
        self.0.write_all((message.to_string() + "\n").as_bytes()).await.unwrap();
    }

    pub async fn line(&mut self) -> String {
        let mut line = String::new();
        soon(self.0.read_line(&mut line)).await.unwrap();
        line
    }

    pub async fn next(&mut self) -> Value {
        self.line().await.parse().unwrap()
    }

    /// Sends a request, and gives the messages before its response, and the response.
    pub async fn exchange(&mut self, method: &str, params: Value) -> (Vec<Value>, Value) {
        self.send(request(0, method, params)).await;
        let mut before = Vec::new();
        loop {
            match self.next().await {
                response if response["id"] == 0 => return (before, response),
                other => before.push(other),
            }
        }
    }

    pub async fn call(&mut self, method: &str, params: Value) -> Value {
        self.exchange(method, params).await.1
    }
}
