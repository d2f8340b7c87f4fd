//! MCP on wiremock.

use mcp_dial::json;
use serde_json::Value;
use wiremock::{Mock, MockServer, Request, ResponseTemplate};

use crate::peer::{Era, LEGACY, MODERN, SESSION, discovered, initialized, text};

/// A server that answers by `script`, and where that gives nothing, as is usual in its era.
pub async fn serve(
    era: Era,
    script: impl Fn(&str, &Request) -> Option<ResponseTemplate> + Send + Sync + 'static,
) -> MockServer {
    let respond = move |request: &Request| {
        let method = method(request);
        script(&method, request).unwrap_or_else(|| match (method.as_str(), era) {
            ("server/discover", Era::Modern) => result(request, discovered(&[MODERN])),
            ("initialize", Era::Legacy) => {
                result(request, initialized(LEGACY)).insert_header("mcp-session-id", SESSION)
            }
            ("tools/call", _) => result(request, text("done")),
            ("GET", _) => ResponseTemplate::new(405),
            _ if body(request).get("id").is_none() => ResponseTemplate::new(202),
            _ => error(request, 200, -32601, Value::Null),
        })
    };
    // One from wiremock's pool could still hear from the client of an earlier test.
    let server = MockServer::builder().start().await;
    Mock::given(wiremock::matchers::any()).respond_with(respond).mount(&server).await;
    server
}

pub fn body(request: &Request) -> Value {
    request.body_json().unwrap_or_default()
}

pub fn header<'a>(request: &'a Request, name: &str) -> Option<&'a str> {
    Some(request.headers.get(name)?.to_str().unwrap())
}

pub fn result(request: &Request, result: Value) -> ResponseTemplate {
    let response = json!({"jsonrpc": "2.0", "id": body(request)["id"], "result": result});
    ResponseTemplate::new(200).set_body_json(response)
}

pub fn error(request: &Request, status: u16, code: i64, data: Value) -> ResponseTemplate {
    let error = json!({"code": code, "message": "refused", "data": data});
    let response = json!({"jsonrpc": "2.0", "id": body(request)["id"], "error": error});
    ResponseTemplate::new(status).set_body_json(response)
}

/// The methods of all requests so far.
pub async fn methods(server: &MockServer) -> Vec<String> {
    server.received_requests().await.unwrap().iter().map(method).collect()
}

pub async fn received(server: &MockServer, wanted: &str) -> Vec<Request> {
    let all = server.received_requests().await.unwrap();
    all.into_iter().filter(|request| method(request) == wanted).collect()
}

fn method(request: &Request) -> String {
    body(request)["method"].as_str().unwrap_or(request.method.as_str()).into()
}
