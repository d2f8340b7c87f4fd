//! Starts a local server, connects to it over HTTP, lists its tools and calls one.
//!
//! `cargo run --example quickstart`

use mcp_dial::server::{JsonSchema, JsonSchemaProperty, Server, text_result};
use mcp_dial::{Client, Result, json};

#[tokio::main]
async fn main() -> Result<()> {
    let url = greeter()?.start_http("127.0.0.1:0").await?;

    let client = Client::connect(url).await?;
    for tool in client.list_tools().await? {
        println!("{}: {}", tool.name, tool.description.unwrap_or_default());
    }
    let result = client.call_tool("greet", json!({"name": "world"})).await?;
    println!("{}", result.text());
    client.close().await
}

fn greeter() -> Result<Server> {
    let server = Server::new("greeter", "1.0");
    let schema = JsonSchema::new().required("name", JsonSchemaProperty::string());
    server.add_tool_fn("greet", "Says hello.", schema, |call| async move {
        Ok(text_result(format!("Hello, {}!", call.arg_str_required("name")?)))
    })?;
    Ok(server)
}
