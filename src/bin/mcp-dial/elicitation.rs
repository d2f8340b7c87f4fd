//! Puts a server's questions to the person at the terminal.

use mcp_dial::protocol::{ElicitRequest, ElicitResult, JsonObject};
use mcp_dial::{BoxError, Context, ElicitationHandler, async_trait};
use serde_json::Value;
use tokio::sync::Mutex;

use crate::console::Console;
use crate::failure::Result;
use crate::schema::Schema;
use crate::stdin;
use crate::text::{BOLD, DIM, PLAIN, Text, YELLOW};

/// A server may ask several things at once.
static TURN: Mutex<()> = Mutex::const_new(());

#[derive(Clone)]
pub struct Terminal(pub Console);

#[async_trait]
impl ElicitationHandler for Terminal {
    async fn elicit(
        &self,
        request: ElicitRequest,
        _: Context,
    ) -> std::result::Result<ElicitResult, BoxError> {
        Ok(ask(&request, &self.0).await.map_err(|failure| failure.message)?)
    }
}

/// Ctrl-D dismisses the question.
async fn ask(request: &ElicitRequest, console: &Console) -> Result<ElicitResult> {
    let _turn = TURN.lock().await;
    let _asking = console.asking();
    console.say(Text::of(YELLOW, "The server asks: ").line(&request.message));
    let mut values = JsonObject::new();
    let mut last_question = "Send? [Y/n] ";
    if let Some(url) = &request.url {
        console.say(Text::default().line(format!("\n    {url}\n\n")));
        last_question = "Open that page if you agree. Go on? [Y/n] ";
    }
    let form: Value =
        request.requested_schema.as_ref().and_then(|it| it.parse().ok()).unwrap_or_default();
    let parameters = Schema::new(&form).parameters();
    for (name, _) in request.fields() {
        let Some(field) = parameters.iter().find(|it| it.name == name) else { continue };
        match ask_field(&name, field.schema, field.is_required, console).await? {
            Answer::Value(value) => drop(values.insert(name, value)),
            Answer::Skipped => {}
            Answer::Dismissed => return Ok(ElicitResult::cancel()),
        }
    }
    loop {
        let Some(answer) = prompt(&Text::of(PLAIN, last_question), console).await? else {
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

async fn ask_field(
    name: &str,
    schema: Schema<'_>,
    is_required: bool,
    console: &Console,
) -> Result<Answer> {
    let is_list = schema.allows("array");
    let item = if is_list { schema.items() } else { schema };
    let mut about = Text::default();
    if let Some(description) = schema.text("description") {
        about.add(DIM, description).line("");
    }
    for (index, (value, title)) in item.choices().into_iter().enumerate() {
        about.line(format!("  {}. {}", index + 1, title.map_or_else(|| bare(value), String::from)));
    }
    console.say(&about);

    let kind = match (is_list, item.choices().is_empty()) {
        (true, _) => "several, with commas".into(),
        (false, false) => "one of these".into(),
        _ if schema.allows("boolean") => "y/n".into(),
        _ => schema.text("format").map_or_else(|| schema.type_name(), String::from),
    };
    let default = schema.get("default");
    let mut question = Text::of(BOLD, schema.text("title").unwrap_or(name));
    question.add(PLAIN, format!(" ({kind}{})", if is_required { "" } else { ", optional" }));
    question.add(PLAIN, default.map(|it| format!(" [{}]", bare(it))).unwrap_or_default() + ": ");
    loop {
        let Some(line) = prompt(&question, console).await? else { return Ok(Answer::Dismissed) };
        let value = match line.trim() {
            // The client fills in a default.
            "" if default.is_some() || !is_required => return Ok(Answer::Skipped),
            "" => Err("This needs an answer. Ctrl-D dismisses the form.".into()),
            line if is_list => line.split(',').map(|it| read(it.trim(), item)).collect(),
            line => read(line, item),
        };
        match value {
            Ok(value) => return Ok(Answer::Value(value)),
            Err(mistake) => console.say(Text::of(YELLOW, mistake).line("")),
        }
    }
}

fn read(text: &str, schema: Schema<'_>) -> std::result::Result<Value, String> {
    let choices = schema.choices();
    if !choices.is_empty() {
        let named =
            choices.iter().find(|(value, title)| bare(value) == text || *title == Some(text));
        let numbered = || choices.get(text.parse::<usize>().ok()?.checked_sub(1)?);
        let chosen = named.or_else(numbered).ok_or("That is not one of the choices.")?;
        return Ok(chosen.0.clone());
    }
    let value = schema.read(text).ok_or(format!("That is not of type {}.", schema.type_name()))?;
    let (size, [least, most], unit) = match value.as_f64() {
        Some(number) => (number, ["minimum", "maximum"], ""),
        None => (text.chars().count() as f64, ["minLength", "maxLength"], " characters"),
    };
    let bound = |keyword| schema.get(keyword).and_then(Value::as_f64);
    match (bound(least), bound(most)) {
        (Some(least), _) if size < least => Err(format!("The least is {least}{unit}.")),
        (_, Some(most)) if size > most => Err(format!("The most is {most}{unit}.")),
        _ => Ok(value),
    }
}

async fn prompt(question: &Text, console: &Console) -> Result<Option<String>> {
    console.say(question);
    let line = stdin::line().await?;
    if line.is_none() {
        console.say(Text::default().line(""));
    }
    Ok(line)
}

fn bare(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}
