//! Answers a server's elicitation requests by asking the user at the terminal.

use mcp_dial::protocol::{ElicitRequest, ElicitResult, FieldKind, FormField, JsonObject};
use mcp_dial::{BoxError, Context, ElicitationHandler, async_trait};
use serde_json::Value;
use tokio::sync::Mutex;

use super::Console;
use super::text::{BOLD, DIM, PLAIN, Text, YELLOW};
use crate::failure::Result;

/// A server may send several requests at once. The user gets one at a time.
static TURN: Mutex<()> = Mutex::const_new(());

#[async_trait]
impl ElicitationHandler for Console {
    async fn elicit(
        &self,
        request: ElicitRequest,
        context: Context,
    ) -> std::result::Result<ElicitResult, BoxError> {
        let answer = ask(&request, context.is_likely_repeat(), self).await;
        answer.map_err(|failure| failure.message.into())
    }
}

/// Ctrl-D dismisses the request.
async fn ask(request: &ElicitRequest, is_repeat: bool, console: &Console) -> Result<ElicitResult> {
    let _turn = TURN.lock().await;
    let _asking = console.asking();
    let heading =
        if is_repeat { "The server asks again, with another URL: " } else { "The server asks: " };
    console.say(Text::of(YELLOW, heading).line(&request.message));
    let mut values = JsonObject::new();
    let mut confirmation = "Send? [Y/n] ";
    if let Some(url) = &request.url {
        console.say(Text::default().line(format!("\n    {url}\n\n")));
        confirmation = "Open that page if you agree. Go on? [Y/n] ";
    }
    for field in request.fields() {
        match ask_field(&field, console).await? {
            Answer::Value(value) => drop(values.insert(field.name, value)),
            Answer::Skipped => {}
            Answer::Dismissed => return Ok(ElicitResult::cancel()),
        }
    }
    loop {
        let Some(answer) = console.ask(&Text::of(PLAIN, confirmation)).await? else {
            return Ok(ElicitResult::cancel());
        };
        return Ok(match &*answer.trim().to_lowercase() {
            "" | "y" | "yes" if request.url.is_some() => ElicitResult::accept(()),
            "" | "y" | "yes" => ElicitResult::accept(values),
            "n" | "no" => ElicitResult::decline(),
            _ => continue,
        });
    }
}

enum Answer {
    Value(Value),
    Skipped,
    Dismissed,
}

async fn ask_field(field: &FormField, console: &Console) -> Result<Answer> {
    let (kind, choices) = match &field.kind {
        FieldKind::Text { format, .. } => (format.as_deref().unwrap_or("string"), &[][..]),
        FieldKind::Number { integer: true, .. } => ("integer", &[][..]),
        FieldKind::Number { .. } => ("number", &[][..]),
        FieldKind::Boolean => ("y/n", &[][..]),
        FieldKind::OneOf { choices, .. } => ("one of these", &choices[..]),
        FieldKind::ManyOf { choices, .. } => ("several, with commas", &choices[..]),
        _ => ("JSON or text", &[][..]),
    };
    let mut about = Text::default();
    if let Some(description) = &field.description {
        about.add(DIM, description).line("");
    }
    for (index, choice) in choices.iter().enumerate() {
        about.line(format!("  {}. {}", index + 1, choice.title));
    }
    console.say(&about);

    let can_be_cleared = !field.required && field.default.is_some();
    let need = match (field.required, can_be_cleared) {
        (true, _) => "",
        (false, true) => ", - for none",
        (false, false) => ", optional",
    };
    let default =
        field.default.as_ref().map(|json| json.parse().unwrap_or_else(|_| json.to_string()));
    let mut prompt = Text::of(BOLD, field.title.as_ref().unwrap_or(&field.name));
    prompt.add(PLAIN, format!(" ({kind}{need})"));
    prompt.add(PLAIN, default.map(|value| format!(" [{value}]")).unwrap_or_default() + ": ");
    loop {
        let Some(line) = console.ask(&prompt).await? else { return Ok(Answer::Dismissed) };
        let value = match line.trim() {
            // The client fills in a default.
            "" if field.default.is_some() || !field.required => return Ok(Answer::Skipped),
            "" => Err("This needs an answer. Ctrl-D dismisses the form.".into()),
            "-" if can_be_cleared => Ok(Value::Null),
            line => field.parse(line),
        };
        match value {
            Ok(value) => return Ok(Answer::Value(value)),
            Err(mistake) => console.say(Text::of(YELLOW, mistake).line("")),
        }
    }
}
