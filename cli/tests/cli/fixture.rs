//! A server with one of everything, on a port of this process.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, LazyLock};

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router, routing::get};
use mcp_dial::json;
use mcp_dial::protocol::{CallToolResult, Content, ElicitRequest, LoggingLevel};
use mcp_dial::server::{
    JsonSchema, PromptDefinition, ResourceDefinition, Server, json_result, text_prompt, text_result,
};
use tokio::net::TcpListener;
use tokio::runtime::Runtime;

use crate::provider::Mock;
use crate::user::{BINARY, until};

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

/// Sets a terminal's title, clears it in two ways, and writes over its line.
pub const HOSTILE: &str = "a\u{1b}]0;title\u{7}b\u{1b}[2Jc\u{9b}2Jd\re";

pub struct Fixture {
    pub server: Server,
    pub url: String,
    /// How many calls of `hang` are running.
    hanging: Arc<AtomicUsize>,
}

struct Hanging(Arc<AtomicUsize>);

impl Drop for Hanging {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

impl Fixture {
    pub fn start() -> Self {
        let (server, hanging) = (Server::new("fixture", "1.0"), Arc::default());
        add_tools(&server, Arc::clone(&hanging)).unwrap();
        add_others(&server).unwrap();
        let url = RUNTIME.block_on(server.start_http("127.0.0.1:0")).unwrap().to_string();
        Self { server, url, hanging }
    }

    /// The same tools, for those who have a token from this provider with its `required_scope`.
    /// The tool `whoami` returns the caller's `Authorization` header.
    pub fn protected_by(provider: &Mock) -> Self {
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}/mcp", listener.local_addr().unwrap());
        let metadata =
            Json(json!({"resource": url, "authorization_servers": [provider.url("/a")]}));
        let (server, hanging) = (Server::new("protected", "1.0"), Arc::default());
        add_tools(&server, Arc::clone(&hanging)).unwrap();
        let whoami = server.add_tool_fn("whoami", "Who?", JsonSchema::new(), |call| async move {
            Ok(text_result(call.headers().unwrap()["authorization"].to_str()?))
        });
        whoami.unwrap();
        let routes = Router::new()
            .route_service("/mcp", server.http_service())
            .route_layer(from_fn_with_state(provider.clone(), check_token))
            .route("/.well-known/oauth-protected-resource/mcp", get(metadata));
        RUNTIME.spawn(axum::serve(listener, routes).into_future());
        Self { server, url, hanging }
    }

    /// The command of a stdio server with the same tools.
    pub fn program(&self) -> String {
        format!("'{BINARY}' serve {}", self.url)
    }

    #[track_caller]
    pub fn expect_hanging(&self, count: usize) {
        until(&format!("{count} calls hang"), || self.hanging.load(SeqCst) == count);
    }
}

/// Notes the method of each request that it lets in, for [`Mock::requests_to`].
async fn check_token(State(provider): State<Mock>, request: Request, next: Next) -> Response {
    let refusal = {
        let world = provider.world();
        let header = request.headers().get(AUTHORIZATION).map(|value| value.to_str().unwrap());
        let token = header.unwrap_or_default().trim_start_matches("Bearer ");
        let granted = world.logins.last().and_then(|login| login.get("scope"));
        match &world.required_scope {
            _ if !world.access_tokens.contains_key(token) => {
                Some((StatusCode::UNAUTHORIZED, "Bearer".to_owned()))
            }
            Some(scope) if !granted.is_some_and(|granted| granted.contains(scope)) => {
                let challenge = format!(r#"Bearer error="insufficient_scope", scope="{scope}""#);
                Some((StatusCode::FORBIDDEN, challenge))
            }
            _ => None,
        }
    };
    if let Some((status, challenge)) = refusal {
        return (status, [(WWW_AUTHENTICATE, challenge)]).into_response();
    }
    if let Some(method) = request.headers().get("mcp-method") {
        provider.world().paths.push(method.to_str().unwrap().into());
    }
    next.run(request).await
}

fn add_tools(server: &Server, hanging: Arc<AtomicUsize>) -> mcp_dial::Result<()> {
    let none = JsonSchema::new;
    let name = json!({"name": {"type": "string", "description": "Whom to greet."}, "loud": {"type": "boolean"}});
    let schema = json!({"type": "object", "properties": name, "required": ["name"]});
    server.add_tool_fn("greet", "Says hello.\n\nAt length.", schema, |call| async move {
        Ok(text_result(format!("Hello, {}!", call.arg_str_required("name")?)))
    })?;
    let schema = json!({
        "type": "object",
        "properties": {
            "text": {"type": "string"},
            "count": {"type": "integer", "default": 3},
            "ratio": {"type": "number"},
            "flag": {"type": "boolean"},
            "maybe": {"anyOf": [{"type": "integer"}, {"type": "null"}]},
            "note": {"type": ["string", "null"]},
            "ids": {"type": "array", "items": {"type": "integer"}},
            "tags": {"type": "array", "items": {"type": "string"}},
            "colour": {"$ref": "#/$defs/colour"},
            "tree": {"$ref": "#/$defs/tree"},
            "file": {"type": "string", "contentEncoding": "base64"},
        },
        "$defs": {
            "colour": {"enum": ["red", "green", 7]},
            "tree": {"type": "object", "properties": {"left": {"$ref": "#/$defs/tree"}}},
        },
    });
    server.add_tool_fn("mirror", "Returns its arguments.", schema, |call| async move {
        Ok(json_result(call.arguments()))
    })?;
    server.add_tool_fn("fail", "Never works.", none(), |_| async { Err("out of paper".into()) })?;
    server.add_tool_fn("header", "Returns x-key.", none(), |call| async move {
        Ok(text_result(call.headers().unwrap()["x-key"].to_str()?))
    })?;
    server.add_tool_fn("picture", "Draws a cat.", none(), |_| async {
        Ok(CallToolResult::new([Content::text("A cat."), Content::image("AAH/", "image/png")]))
    })?;
    server.add_tool_fn("hostile", HOSTILE, none(), |call| async move {
        call.log(LoggingLevel::Error, HOSTILE).await;
        call.progress_with_message(1.0, Some(2.0), HOSTILE).await;
        Ok(text_result(HOSTILE))
    })?;
    server.add_tool_fn("hang", "Reports, and never ends.", none(), move |call| {
        hanging.fetch_add(1, SeqCst);
        let hanging = Hanging(hanging.clone());
        async move {
            let _hanging = hanging;
            call.log(LoggingLevel::Debug, "a detail").await;
            call.log(LoggingLevel::Info, "warming up").await;
            call.progress_with_message(1.0, Some(4.0), "sorting").await;
            std::future::pending().await
        }
    })?;
    server.add_tool_fn("book", "Asks for a booking.", none(), |call| async move {
        let form = r#"{"type": "object", "required": ["who"], "properties": {
            "who": {"type": "string", "title": "Your name"},
            "people": {"type": "integer", "minimum": 1, "default": 2},
            "seat": {"type": "string", "oneOf": [{"const": "w", "title": "Window"}, {"const": "a", "title": "Aisle"}]},
            "extras": {"type": "array", "items": {"type": "string", "enum": ["tea", "cake", "soup"]}},
            "dog": {"type": "boolean"}
        }}"#;
        let form: mcp_dial::protocol::RawJson = serde_json::from_str(&form.replace('\n', ""))?;
        let answer = call.elicit(ElicitRequest::form("Who is it for?", form)).await?;
        Ok(text_result(format!("{} {}", answer.action, answer.content.unwrap_or_default())))
    })?;
    server.add_tool_fn("pay", "Sends to a page.", none(), |call| async move {
        let answer = call.elicit(ElicitRequest::url("Pay here.", "https://pay.example/1")).await?;
        Ok(text_result(format!("paid: {}", answer.action)))
    })
}

fn add_others(server: &Server) -> mcp_dial::Result<()> {
    let review = PromptDefinition::new("review", "Reviews a file.").required("file", "Which.");
    server.add_prompt(review, |call| async move {
        Ok(text_prompt(format!("Review {}.", call.arg("file").unwrap_or_default())))
    })?;
    let todo =
        ResourceDefinition::new("notes://todo", "todo", "What to do.").mime_type("text/plain");
    server.add_resource(todo, |call| async move { Ok(call.text("milk\r\neggs")) })?;
    let key = ResourceDefinition::new("notes://files/..\\.key.bin", "key", "Bytes.");
    server.add_resource(key, |call| async move { Ok(call.blob([0, 27, 255])) })
}
