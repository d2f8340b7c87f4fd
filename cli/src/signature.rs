//! Tools and prompts as a person reads them.

use mcp_dial::json;
use mcp_dial::protocol::{JsonObject, Prompt, Tool};
use serde_json::Value;

use crate::schema::{Parameter, Schema};
use crate::text::{BOLD, DIM, PLAIN, Text, summary};

/// A longer signature gives its types only where the tool is shown alone.
const WIDTH: usize = 100;
/// How many levels of objects within objects are shown.
const MAX_DEPTH: usize = 3;
/// Objects that refer to one another multiply at each level, so nesting stops at this many.
const MAX_NESTED: usize = 500;

pub fn schema_of(tool: &Tool) -> Value {
    tool.input_schema.parse().unwrap_or_default()
}

/// A prompt's arguments are all text.
pub fn schema_of_prompt(prompt: &Prompt) -> Value {
    let arguments = || prompt.arguments.iter().flatten();
    let properties = arguments().map(|it| (it.name.clone(), json!({"type": "string"})));
    let required = arguments().filter(|it| it.required == Some(true)).map(|it| &it.name);
    json!({"properties": JsonObject::from_iter(properties), "required": Vec::from_iter(required)})
}

/// Such as `(query: string, limit?: integer)`.
pub fn parameter_list(schema: &Value) -> String {
    let parameters = Schema::new(schema).parameters();
    let typed = parameters.iter().map(|it| format!("{}: {}", marked(it), it.schema.type_name()));
    let mut list = Vec::from_iter(typed).join(", ");
    if list.len() > WIDTH {
        list = Vec::from_iter(parameters.iter().map(marked)).join(", ");
    }
    format!("({list})")
}

/// Adds one item of a listing.
pub fn add_item(text: &mut Text, name: &str, rest: &str, description: Option<&str>) {
    text.add(BOLD, name).line(rest).indented(4, &summary(description.unwrap_or_default()));
}

pub fn in_full(tool: &Tool) -> Text {
    let input = schema_of(tool);
    let mut text = Text::of(BOLD, &tool.name);
    text.line(parameter_list(&input));
    text.indented(4, tool.description.as_ref().or(tool.title.as_ref()).map_or("", |it| it));
    if let Some(hints) = &tool.annotations {
        let claims = [
            (hints.read_only_hint, "read-only"),
            (hints.destructive_hint, "destructive"),
            (hints.idempotent_hint, "idempotent"),
        ];
        let claims = Vec::from_iter(claims.iter().filter(|it| it.0 == Some(true)).map(|it| it.1));
        if !claims.is_empty() {
            text.add(DIM, format!("    Marked as {}.", claims.join(", "))).line("");
        }
    }
    let output = tool.output_schema.as_ref().and_then(|it| it.parse().ok()).unwrap_or_default();
    for (title, schema) in [("Arguments", &input), ("Result", &output)] {
        if !Schema::new(schema).parameters().is_empty() {
            text.add(PLAIN, format!("\n{title}:\n"));
            add_members(&mut text, Schema::new(schema), 1, &mut 0);
        }
    }
    text
}

fn add_members(text: &mut Text, object: Schema<'_>, depth: usize, shown: &mut usize) {
    for parameter in object.parameters() {
        let (schema, indent) = (parameter.schema, 4 * depth - 2);
        text.add(BOLD, format!("{:indent$}{}", "", marked(&parameter)));
        text.add(PLAIN, format!(": {}", schema.type_name()));
        text.line(schema.get("default").map(|it| format!(" = {it}")).unwrap_or_default());
        text.indented(indent + 4, schema.text("description").unwrap_or_default());
        *shown += 1;
        if depth < MAX_DEPTH && *shown < MAX_NESTED {
            let inner = if schema.allows("array") { schema.items() } else { schema };
            add_members(text, inner, depth + 1, shown);
        }
    }
}

fn marked(parameter: &Parameter<'_>) -> String {
    format!("{}{}", parameter.name, if parameter.is_required { "" } else { "?" })
}
