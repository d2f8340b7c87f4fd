//! A tool asks for a form in the middle of a call, and you fill it in at the terminal.
//!
//! `cargo run --example elicitation`

use std::io;

use mcp_dial::protocol::{ElicitAction, ElicitRequest, ElicitResult, JsonObject};
use mcp_dial::server::{
    JsonSchema, JsonSchemaProperty as Property, Server, ToolCall, ToolResult, text_result,
};
use mcp_dial::{BoxError, Client, Result};

#[tokio::main]
async fn main() -> Result<()> {
    let server = Server::new("restaurant", "1.0");
    server.add_tool_fn("book", "Books a table.", JsonSchema::new(), book)?;

    let client = Client::builder()
        .on_elicitation(|request, _| async {
            tokio::task::spawn_blocking(move || ask(&request)).await?
        })
        .connect(server.start_http("127.0.0.1:0").await?)
        .await?;
    println!("{}", client.call_tool("book", ()).await?.text());
    client.close().await
}

/// An empty line leaves a field to its default, and the end of input dismisses the form.
fn ask(request: &ElicitRequest) -> Result<ElicitResult, BoxError> {
    println!("{}", request.message);
    let mut values = JsonObject::new();
    for field in request.fields() {
        let default = field.default.as_ref().map(|it| format!(" [{it}]")).unwrap_or_default();
        loop {
            eprint!("{}{default}: ", field.title.as_ref().unwrap_or(&field.name));
            let Some(line) = io::stdin().lines().next().transpose()? else {
                eprintln!();
                return Ok(ElicitResult::cancel());
            };
            if line.is_empty() && (field.default.is_some() || !field.required) {
                break;
            }
            match field.parse(&line) {
                Ok(value) => {
                    values.insert(field.name, value);
                    break;
                }
                Err(mistake) => eprintln!("{mistake}"),
            }
        }
    }
    Ok(ElicitResult::accept(values))
}

async fn book(call: ToolCall) -> ToolResult {
    let form = JsonSchema::new()
        .required("name", Property::string())
        .required("people", Property::integer().default(2));
    let answer = call.elicit(ElicitRequest::form("Who is the table for?", form)).await?;
    Ok(text_result(match (answer.action, answer.content) {
        (ElicitAction::Accept, Some(it)) => format!("Booked {} for {}.", it["people"], it["name"]),
        _ => "Nothing was booked.".to_owned(),
    }))
}
