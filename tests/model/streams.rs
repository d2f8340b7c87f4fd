//! Streamed responses. `sdks.rs` checks the samples against the providers' SDKs.

use mcp_dial::json;
use mcp_dial::model::Provider::{self, *};
use mcp_dial::model::{ResponseStream, Status, Toolbox};
use serde_json::Value;

use crate::support::{echoing, tool};

/// Events, and the response that they add up to. The model reasons, says "Blå sky", and calls `t`
/// twice: with `{"n":777}`, and with no arguments.
pub fn sample(provider: Provider) -> (Vec<Value>, Value) {
    match provider {
        OpenAiChat | OpenAiChatStrict => chat(),
        OpenAiResponses | OpenAiResponsesStrict => responses(),
        Anthropic => anthropic(),
        Gemini => gemini(),
        _ => bedrock(),
    }
}

fn chat() -> (Vec<Value>, Value) {
    let chunk = |choices: Value| json!({"id": "r", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": choices});
    let delta = |delta: Value| chunk(json!([{"index": 0, "delta": delta, "finish_reason": null}]));
    let call = |id, arguments| json!({"id": id, "type": "function", "function": {"name": "t", "arguments": arguments}});
    let piece = |index: u8, mut piece: Value| {
        piece["index"] = index.into();
        delta(json!({"tool_calls": [piece]}))
    };
    let usage = json!({"prompt_tokens": 1, "completion_tokens": 2, "total_tokens": 3});
    let mut events = vec![
        delta(json!({"role": "assistant", "content": null, "reasoning_content": "H"})),
        delta(json!({"role": "assistant", "reasoning_content": "m"})),
        delta(json!({"content": "Blå"})),
        delta(json!({"content": " sky"})),
        piece(0, call("a", "{\"n\"")),
        piece(1, call("b", "{}")),
        piece(0, json!({"function": {"arguments": ":777}"}})),
        chunk(json!([{"index": 0, "delta": {}, "finish_reason": "tool_calls"}])),
        chunk(json!([])),
    ];
    events[8]["usage"] = usage.clone();
    let calls = [call("a", r#"{"n":777}"#), call("b", "{}")];
    let message = json!({"role": "assistant", "content": "Blå sky", "reasoning_content": "Hm", "tool_calls": calls});
    let mut whole = chunk(json!([{"index": 0, "message": message, "finish_reason": "tool_calls"}]));
    (whole["object"], whole["usage"]) = ("chat.completion".into(), usage);
    (events, whole)
}

fn responses() -> (Vec<Value>, Value) {
    let call = |id, arguments| json!({"type": "function_call", "call_id": id, "name": "t", "arguments": arguments});
    let said = json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Blå sky"}]});
    let output = [
        json!({"type": "reasoning", "encrypted_content": "s"}),
        said,
        call("a", r#"{"n":777}"#),
        call("b", "{}"),
    ];
    let whole = json!({"status": "completed", "error": null, "output": output});
    let events = vec![
        json!({"type": "response.created", "response": {"status": "in_progress", "output": []}}),
        json!({"type": "response.reasoning_summary_text.delta", "delta": "Hm"}),
        json!({"type": "response.output_text.delta", "delta": "Blå"}),
        json!({"type": "response.output_text.delta", "delta": " sky"}),
        json!({"type": "response.function_call_arguments.delta", "delta": "{"}),
        json!({"type": "response.completed", "response": whole}),
    ];
    (events, whole)
}

fn anthropic() -> (Vec<Value>, Value) {
    let start = |index: u8, block: Value| json!({"type": "content_block_start", "index": index, "content_block": block});
    let delta = |index: u8, kind: &str, key: &str, text: &str| json!({"type": "content_block_delta", "index": index, "delta": {"type": kind, key: text}});
    let call =
        |id, input: Value| json!({"type": "tool_use", "id": id, "name": "t", "input": input});
    let message = |content: Value, reason: Value, tokens: u8| {
        json!({
            "id": "r", "type": "message", "role": "assistant", "model": "m", "content": content,
            "stop_reason": reason, "stop_sequence": null, "usage": {"input_tokens": 1, "output_tokens": tokens},
        })
    };
    let events = vec![
        json!({"type": "message_start", "message": message(json!([]), Value::Null, 1)}),
        start(0, json!({"type": "thinking", "thinking": "", "signature": ""})),
        delta(0, "thinking_delta", "thinking", "Hm"),
        delta(0, "signature_delta", "signature", "s"),
        json!({"type": "content_block_stop", "index": 0}),
        start(1, json!({"type": "text", "text": ""})),
        delta(1, "text_delta", "text", "Blå"),
        delta(1, "text_delta", "text", " sky"),
        start(2, call("a", json!({}))),
        delta(2, "input_json_delta", "partial_json", "{\"n\""),
        delta(2, "input_json_delta", "partial_json", ":777}"),
        start(3, call("b", json!({}))),
        delta(3, "input_json_delta", "partial_json", ""),
        json!({"type": "message_delta", "delta": {"stop_reason": "tool_use", "stop_sequence": null}, "usage": {"output_tokens": 9}}),
        json!({"type": "message_stop"}),
    ];
    let thinking = json!({"type": "thinking", "thinking": "Hm", "signature": "s"});
    let content = json!([thinking, {"type": "text", "text": "Blå sky"}, call("a", json!({"n": 777})), call("b", json!({}))]);
    (events, message(content, "tool_use".into(), 9))
}

fn gemini() -> (Vec<Value>, Value) {
    let chunk = |parts: Value| json!({"candidates": [{"content": {"role": "model", "parts": parts}, "index": 0}], "modelVersion": "m"});
    let last = |parts| {
        let mut last = chunk(parts);
        last["candidates"][0]["finishReason"] = "STOP".into();
        last["usageMetadata"] = json!({"totalTokenCount": 9});
        last
    };
    let signed =
        json!({"functionCall": {"name": "t", "args": {"n": 777}}, "thoughtSignature": "c2ln"});
    let (plain, trailing) =
        (json!({"functionCall": {"name": "t"}}), json!({"text": "", "thoughtSignature": "ZW5k"}));
    let events = vec![
        chunk(json!([{"text": "H", "thought": true}])),
        chunk(json!([{"text": "m", "thought": true}, {"text": "Blå"}])),
        chunk(json!([{"text": " sky"}])),
        chunk(json!([signed, plain, {"text": ""}])),
        last(json!([trailing])),
    ];
    (
        events,
        last(
            json!([{"text": "Hm", "thought": true}, {"text": "Blå sky"}, signed, plain, trailing]),
        ),
    )
}

fn bedrock() -> (Vec<Value>, Value) {
    let delta = |index: u8, delta: Value| json!({"contentBlockDelta": {"contentBlockIndex": index, "delta": delta}});
    let start = |index: u8, id| json!({"contentBlockStart": {"contentBlockIndex": index, "start": {"toolUse": {"toolUseId": id, "name": "t"}}}});
    let (usage, metrics) =
        (json!({"inputTokens": 1, "outputTokens": 2, "totalTokens": 3}), json!({"latencyMs": 1}));
    let events = vec![
        json!({"messageStart": {"role": "assistant"}}),
        delta(0, json!({"reasoningContent": {"text": "Hm"}})),
        delta(0, json!({"reasoningContent": {"signature": "s"}})),
        json!({"contentBlockStop": {"contentBlockIndex": 0}}),
        delta(1, json!({"reasoningContent": {"redactedContent": "YQ=="}})),
        delta(1, json!({"reasoningContent": {"redactedContent": "Yg=="}})),
        delta(2, json!({"text": "Blå"})),
        delta(2, json!({"text": " sky"})),
        start(3, "a"),
        delta(3, json!({"toolUse": {"input": "{\"n\""}})),
        delta(3, json!({"toolUse": {"input": ":777}"}})),
        start(4, "b"),
        json!({"messageStop": {"stopReason": "tool_use"}}),
        json!({"metadata": {"usage": usage, "metrics": metrics}}),
    ];
    let content = json!([
        {"reasoningContent": {"reasoningText": {"text": "Hm", "signature": "s"}}},
        {"reasoningContent": {"redactedContent": "YWI="}},
        {"text": "Blå sky"},
        {"toolUse": {"toolUseId": "a", "name": "t", "input": {"n": 777}}},
        {"toolUse": {"toolUseId": "b", "name": "t", "input": {}}},
    ]);
    let message = json!({"role": "assistant", "content": content});
    (
        events,
        json!({"output": {"message": message}, "stopReason": "tool_use", "usage": usage, "metrics": metrics}),
    )
}

/// The events with one text replaced, put together and run.
async fn run_with(provider: Provider, replacement: &str) -> mcp_dial::model::Turn {
    let mut stream = ResponseStream::new(provider);
    for event in sample(provider).0 {
        stream.push(&event.to_string().replace("777", replacement)).unwrap();
    }
    let tools = echoing([tool("t", "A tool.", json!({"properties": {"n": {"type": "number"}}}))]);
    Toolbox::new(tools, provider).run(&stream.finish().unwrap()).await.unwrap()
}

#[test]
fn events_add_up_to_the_response_without_streaming() {
    for &provider in Provider::ALL {
        let ((events, whole), mut stream) = (sample(provider), ResponseStream::new(provider));
        let mut texts = Vec::from_iter(events.iter().map(|event| stream.push(event).unwrap()));
        texts.retain(|text| !text.is_empty());
        assert_eq!(texts, ["Blå", " sky"], "{provider}");
        assert_eq!(stream.finish().unwrap(), whole, "{provider}");
    }
}

#[test]
fn a_body_may_be_cut_anywhere() {
    for (provider, end) in [(OpenAiChat, "\n"), (Anthropic, "\r\n"), (Gemini, "\r")] {
        let (events, whole) = sample(provider);
        let each = events.iter().map(|it| {
            format!(": hi\nevent: x\ndata: {it:#}\n\n")
                .replace("\n ", "\ndata: ")
                .replace("\n}", "\ndata:}")
        });
        let body = format!("\u{feff}{}data: [DONE]", String::from_iter(each)).replace('\n', end);
        for size in [1, 2, 7, body.len()] {
            let mut stream = ResponseStream::new(provider);
            let text = String::from_iter(
                body.as_bytes().chunks(size).map(|it| stream.push_bytes(it).unwrap()),
            );
            assert_eq!(text, "Blå sky");
            assert_eq!(stream.finish().unwrap(), whole);
        }
    }
}

#[tokio::test]
async fn streamed_arguments_keep_their_digits_and_broken_ones_are_not_run() {
    for &provider in Provider::ALL {
        let turn = run_with(provider, "100000000000000000001").await;
        assert_eq!(turn.reply.text, "Blå sky");
        let texts =
            Vec::from_iter(turn.outcomes.iter().map(|it| it.result.as_ref().unwrap().text()));
        assert_eq!(texts, [r#"t {"n":100000000000000000001}"#, "t {}"], "{provider}");
        if provider != Gemini {
            assert_eq!(run_with(provider, "[").await.outcomes[0].status(), Status::Failed);
        }
    }
}

#[test]
fn a_stream_that_breaks_off_or_reports_an_error_gives_no_response() {
    for &provider in Provider::ALL {
        let (events, mut stream) = (sample(provider).0, ResponseStream::new(provider));
        events[..events.len() - 2].iter().for_each(|event| drop(stream.push(event).unwrap()));
        assert!(stream.finish().unwrap_err().to_string().contains("ended before"));

        for error in [
            json!({"type": "error", "error": {"message": "busy"}}),
            json!({"type": "error", "message": "busy"}),
            json!({"throttlingException": {"message": "busy"}}),
        ] {
            let mut stream = ResponseStream::new(provider);
            assert!(stream.push(&error).is_err());
            events.iter().for_each(|event| drop(stream.push(event)));
            assert!(stream.finish().unwrap_err().to_string().ends_with("busy"));
        }
        let mut stream = ResponseStream::new(provider);
        stream.push_bytes(b"{\n\"error\": {\"message\": \"bad key\"}\n}").unwrap();
        assert!(stream.finish().unwrap_err().to_string().ends_with("bad key"));
    }
}

#[test]
fn calls_are_told_apart_where_an_endpoint_gives_them_one_index() {
    let mut stream = ResponseStream::new(OpenAiChat);
    for (id, arguments) in [("a", "{"), ("a", "}"), ("b", "{}")] {
        let call = json!({"index": 0, "id": id, "type": "function", "function": {"name": "t", "arguments": arguments}});
        stream
            .push(&json!({"choices": [{"delta": {"tool_calls": [call]}, "finish_reason": "stop"}]}))
            .unwrap();
    }
    let whole: Value = stream.finish().unwrap().parse().unwrap();
    let call =
        |id| json!({"id": id, "type": "function", "function": {"name": "t", "arguments": "{}"}});
    assert_eq!(whole["choices"][0]["message"]["tool_calls"], json!([call("a"), call("b")]));
}
