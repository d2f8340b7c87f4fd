//! Tools that ask the client for input.

use mcp_dial::protocol::{
    Content, CreateMessageRequest, ElicitRequest, InputRequest, Role, SamplingMessage,
};
use mcp_dial::serde_json::Value;
use mcp_dial::server::{
    HandlerResult, JsonSchema, JsonSchemaProperty as Property, Request, Server, ToolCall,
    ToolResult, json_result, text_result,
};
use mcp_dial::{Result, json};

use crate::tools::add;

pub fn add_all(server: &Server) -> Result<()> {
    let round = |name| format!("test_input_required_result_{name}");
    for name in
        ["test_sampling", "test_missing_capability", &round("sampling"), &round("capabilities")]
    {
        add(server, name, |call| async move { Ok(text_result(sample(&call).await?)) })?;
    }
    for name in ["test_elicitation", "test_streaming_elicitation"] {
        let form = JsonSchema::new()
            .required("username", Property::string())
            .required("email", Property::string());
        add(server, name, move |call| show(call, json!(form)))?;
    }
    add(server, "test_elicitation_sep1034_defaults", |call| show(call, defaults()))?;
    add(server, "test_elicitation_sep1330_enums", |call| show(call, choices()))?;

    add(server, &round("elicitation"), |call| async move {
        Ok(text_result(format!("Hello, {}!", ask(&call.named("user_name"), "name").await?)))
    })?;
    add(server, &round("list_roots"), |call| async move {
        Ok(json_result(json!({"roots": call.roots().await?})))
    })?;
    for name in ["request_state", "tampered_state"] {
        add(server, &round(name), |call| async move {
            confirm(&call, "Go on?").await?;
            Ok(text_result("state-ok"))
        })?;
    }
    add(server, &round("multiple_inputs"), |call| async move {
        let roots = async { Ok(call.roots().await?.len()) };
        let all = tokio::try_join!(ask(&call, "name"), sample(&call), roots)?;
        Ok(text_result(format!("{all:?}")))
    })?;
    add(server, &round("multi_round"), |call| async move {
        let name = ask(&call, "name").await?;
        Ok(text_result(format!("{name} likes {}.", ask(&call, "color").await?)))
    })
}

/// Asks the user for one text.
pub async fn ask(request: &Request, field: &str) -> HandlerResult<String> {
    let form = JsonSchema::new().required(field, Property::string());
    let answer = request.elicit(ElicitRequest::form(format!("Which {field}?"), form)).await?;
    let text = answer.content.as_ref().and_then(|content| content[field].as_str());
    Ok(text.ok_or("the user gave no answer")?.to_owned())
}

pub async fn confirm(request: &Request, message: &str) -> HandlerResult<String> {
    let form = JsonSchema::new().optional("confirm", Property::boolean());
    Ok(request.elicit(ElicitRequest::form(message, form)).await?.action.to_string())
}

async fn sample(call: &ToolCall) -> HandlerResult<String> {
    let prompt = Content::text(call.arg_str("prompt").unwrap_or("Say something."));
    let request = CreateMessageRequest::new([SamplingMessage::new(Role::User, prompt)], 100);
    Ok(json!(call.sample(request).await?.content).to_string())
}

/// Shows a form, and returns the answer as it came.
async fn show(call: ToolCall, form: Value) -> ToolResult {
    let message = call.arg_str("message").unwrap_or("Please fill this in.");
    let mut question = InputRequest::new("elicitation/create");
    question.params = Some(json!({"message": message, "requestedSchema": form}).into());
    Ok(text_result(call.ask(question).await?.to_string()))
}

fn defaults() -> Value {
    let status = Property::string().enum_values(["active", "inactive", "pending"]);
    let form = JsonSchema::new()
        .optional("name", Property::string().default("John Doe"))
        .optional("age", Property::integer().default(30))
        .optional("score", Property::number().default(95.5))
        .optional("status", status.default("active"))
        .optional("verified", Property::boolean().default(true));
    json!(form)
}

fn choices() -> Value {
    let plain = |stem| Property::string().enum_values((1..=3).map(|n| format!("{stem}{n}")));
    let titled =
        (1..=3).map(|n| json!({"const": format!("value{n}"), "title": format!("No. {n}")}));
    let titled = Value::from_iter(titled);
    let any_titled = Property::array(Property::string()).keyword("items", json!({"anyOf": titled}));
    let form = JsonSchema::new()
        .optional("untitledSingle", plain("option"))
        .optional("titledSingle", Property::string().keyword("oneOf", titled))
        .optional("legacyEnum", plain("opt").keyword("enumNames", ["One", "Two", "Three"]))
        .optional("untitledMulti", Property::array(plain("option")))
        .optional("titledMulti", any_titled);
    json!(form)
}
