//! `call`.

use std::io::{self, IsTerminal};
use std::pin::pin;
use std::time::Duration;

use mcp_dial::protocol::{CallToolResult, JsonObject};
use serde_json::Value;

use super::session::Session;
use super::tools;
use crate::arguments::Arguments;
use crate::cli::Saving;
use crate::content::Blocks;
use crate::failure::{Failure, Kind, Result};
use crate::schema::Schema;
use crate::signature;
use crate::text::Text;

/// How long stdin may be silent before the user is told that we wait for it.
const STDIN_NOTE_DELAY: Duration = Duration::from_secs(2);

pub async fn run(Saving { words, save }: &Saving, session: &Session<'_>) -> Result<()> {
    let Some((name, words)) = words.plain.split_first() else {
        return Err(Failure::usage("name a tool").hint(session.listed_by("tools")));
    };
    let mut arguments = Arguments::read(words).await?;
    let schema = input_schema(name, session).await?;
    let typing = Schema::new(&schema);
    let takes_any = !typing.parameters().is_empty() || typing.other_members().is_some();
    if words.is_empty() && takes_any && !session.is_shell && !io::stdin().is_terminal() {
        arguments = from_stdin(session).await?;
    }
    let arguments = arguments.typed(typing, session.console)?;
    let mut result = session.work(session.client.call_tool(name, &arguments)).await?;

    let (mut text, mut blocks) = (Text::default(), Blocks::new(save.as_deref()));
    for block in &result.content {
        text.line(blocks.text_of(block, name)?);
    }
    blocks.list_saved(&mut result.extra);
    if let Some(data) = result.structured_content.as_ref().filter(|_| result.text().is_empty()) {
        text.line(format!("{data:#}"));
    }
    if session.console.json || !result.is_error() {
        session.console.show(&result, || text).await?;
    }
    if result.is_error() { Err(tool_failure(name, &result, &schema, &arguments)) } else { Ok(()) }
}

/// A server that will not list its tools may still run them, with arguments of no known type.
async fn input_schema(name: &str, session: &Session<'_>) -> Result<Value> {
    session.client.initialize().await?;
    match session.tools().await {
        Err(failure) if failure.kind == Kind::Protocol && session.allows(name) => {
            session.console.warn(format!("key=value is sent as text: {}", failure.message));
            Ok(mcp_dial::json!({"additionalProperties": true}))
        }
        tools => Ok(signature::schema_of(tools::find(name, &tools?, session)?)),
    }
}

async fn from_stdin(session: &Session<'_>) -> Result<Arguments> {
    let dash = ["-".to_owned()];
    let mut read = pin!(Arguments::read(&dash));
    if let Ok(arguments) = tokio::time::timeout(STDIN_NOTE_DELAY, &mut read).await {
        return arguments;
    }
    session.console.note("Waiting for arguments on stdin. To send none, give {} as the argument.");
    read.await
}

fn tool_failure(name: &str, result: &CallToolResult, schema: &Value, sent: &JsonObject) -> Failure {
    let reason = match (result.text(), &result.structured_content) {
        (text, _) if !text.is_empty() => text.into_owned(),
        (_, Some(data)) => data.to_string(),
        _ => "it gave no reason".into(),
    };
    let failure = Failure::new(Kind::Tool, format!("{name} failed: {reason}"));
    let parameters = Schema::new(schema).parameters();
    match parameters.iter().find(|it| it.is_required && !sent.contains_key(it.name)) {
        Some(missing) => failure.hint(format!(
            "add {}=..., for {name}{}",
            missing.name,
            signature::parameter_list(schema)
        )),
        None => failure,
    }
}
