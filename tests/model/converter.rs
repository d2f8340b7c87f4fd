//! Prompts, resources and sampling in a provider's form.

use mcp_dial::json;
use mcp_dial::model::Converter;
use mcp_dial::model::Provider::{self, *};
use mcp_dial::protocol::CreateMessageRequest;
use serde_json::{Value, from_value};

use crate::messages::{PNG, blob, media, text};
use crate::support::{message, response};

/// A sampling request with all that one can have.
pub fn request() -> CreateMessageRequest {
    let call = json!({"type": "tool_use", "id": "c0", "name": "sky.look", "input": {"at": "Oslo"}});
    let result = json!({"type": "tool_result", "toolUseId": "c0", "content": [text("Rain"), media("image", "image/png", PNG)]});
    let request = json!({
        "messages": [
            {"role": "user", "content": [text("Weather?"), media("image", "image/png", PNG)]},
            {"role": "user", "content": blob("application/pdf", b"%PDF")},
            {"role": "assistant", "content": [text("Looking."), call]},
            {"role": "user", "content": [result]},
        ],
        "systemPrompt": "Be brief.", "maxTokens": 50, "temperature": 0.5, "stopSequences": ["END"],
        "tools": [{"name": "sky.look", "inputSchema": {"properties": {"at": {"type": "string"}}}}],
        "toolChoice": {"mode": "required"},
    });
    from_value(request).unwrap()
}

#[test]
fn a_prompt_becomes_alternating_messages() {
    let hidden = json!({"type": "text", "text": "Psst", "annotations": {"audience": ["user"]}});
    let said = |role, content: Value| json!({"role": role, "content": content});
    let image = media("image", "image/png", PNG);
    let messages = [
        said("user", text("A")),
        said("user", hidden),
        said("user", text("B")),
        said("assistant", image),
    ];
    let prompt = from_value(json!({"messages": messages})).unwrap();
    let note = "[Left out: image/png of 24 bytes, as an assistant's message can only hold text.]";
    for (provider, write) in [
        (OpenAiChat, (|role, it| json!({"role": role, "content": it})) as fn(&str, &str) -> Value),
        (OpenAiResponses, |role, it| json!({"role": role, "content": it})),
        (Anthropic, |role, it| json!({"role": role, "content": [text(it)]})),
        (
            Gemini,
            |role, it| json!({"role": role.replace("assistant", "model"), "parts": [{"text": it}]}),
        ),
        (Bedrock, |role, it| json!({"role": role, "content": [{"text": it}]})),
    ] {
        assert_eq!(
            Converter::new(provider).prompt(&prompt),
            [write("user", "A\nB"), write("assistant", note)]
        );
    }
}

#[test]
fn a_resource_becomes_a_message_of_the_user() {
    let resource = from_value(json!({"contents": [blob("image/png", PNG)["resource"]]})).unwrap();
    let messages = Converter::new(Anthropic).resource(&resource);
    assert_eq!(messages[0]["content"][0], text("[Resource file:///a]"));
    assert_eq!(messages[0]["content"][1]["source"]["media_type"], "image/png");
}

#[test]
fn a_sampling_request_becomes_a_whole_body() {
    let body = Converter::new(OpenAiChatStrict).sampling_request(&request());
    let messages = body["messages"].as_array().unwrap();
    let roles = Vec::from_iter(messages.iter().map(|it| &it["role"]));
    assert_eq!(roles, ["system", "user", "assistant", "tool", "user"]);
    let function =
        json!({"name": body["tools"][0]["function"]["name"], "arguments": r#"{"at":"Oslo"}"#});
    assert_eq!(messages[2]["tool_calls"][0]["function"], function);
    assert_eq!(messages[3]["content"], "Rain\n[Attached: image/png]");
    assert_eq!(
        (&body["tool_choice"], &body["max_completion_tokens"]),
        (&json!("required"), &json!(50))
    );

    let body = Converter::new(Gemini).sampling_request(&request());
    assert_eq!(body["contents"][2]["parts"][0]["functionResponse"]["name"], "sky.look");
}

#[test]
fn a_response_becomes_a_sampling_result() {
    let request = request();
    for &provider in Provider::ALL {
        let tools = mcp_dial::model::Definitions::new(provider, request.tools.iter().flatten());
        let call = (tools.iter().next().unwrap().name(), json!({"at": "Rome"}));
        let convert = |calls| {
            Converter::new(provider).sampling_result(&request, &message(provider, calls), "m")
        };
        let content =
            json!({"type": "tool_use", "id": "c0", "name": "sky.look", "input": {"at": "Rome"}});
        let expected =
            json!({"role": "assistant", "content": content, "model": "m", "stopReason": "toolUse"});
        let (known, unknown) = ([call], [("other", json!({}))]);
        assert_eq!(json!(convert(&known).unwrap()), expected);
        assert!(convert(&unknown).unwrap_err().to_string().contains("no such tool"));
    }

    let mut cut = message(OpenAiChat, &[("sky_look", json!({}))]);
    cut["content"] = "Let me".into();
    let mut cut = response(OpenAiChat, cut, "length");
    cut["model"] = "real".into();
    assert_eq!(
        json!(Converter::new(OpenAiChat).sampling_result(&request, &cut, "m").unwrap()),
        json!({"role": "assistant", "content": text("Let me"), "model": "real", "stopReason": "maxTokens"})
    );
}

#[test]
fn geminis_signature_goes_to_the_server_and_back() {
    let (converter, mut request) = (Converter::new(Gemini), request());
    let part = json!({"functionCall": {"name": "sky.look"}, "thoughtSignature": "c2ln"});
    let result = converter.sampling_result(&request, &json!({"parts": [part]}), "m").unwrap();
    request
        .messages
        .push(from_value(json!({"role": "assistant", "content": result.content})).unwrap());
    let body = converter.sampling_request(&request);
    assert_eq!(
        body["contents"].as_array().unwrap().last().unwrap()["parts"][0]["thoughtSignature"],
        "c2ln"
    );
}
