//! Reading a response: stop reasons, errors, and the message that is kept.

use mcp_dial::model::Provider::{self, *};
use mcp_dial::model::{Status, Stop, Toolbox};
use mcp_dial::{ErrorKind, json};
use serde_json::Value;

use crate::support::{echoing, message, response, tool};

/// Each API's words for a finished response, a cut one, a filtered one and a failed one.
const REASONS: [(Provider, [&str; 4]); 5] = [
    (OpenAiChat, ["tool_calls", "length", "content_filter", "error"]),
    (OpenAiResponses, ["completed", "max_output_tokens", "content_filter", "failed"]),
    (Anthropic, ["tool_use", "max_tokens", "refusal", "error"]),
    (Gemini, ["STOP", "MAX_TOKENS", "SAFETY", "MALFORMED_FUNCTION_CALL"]),
    (Bedrock, ["tool_use", "max_tokens", "guardrail_intervened", "malformed_tool_use"]),
];

fn toolbox(provider: Provider) -> Toolbox {
    Toolbox::new(echoing([tool("write", "Writes.", json!({}))]), provider)
}

#[tokio::test]
async fn a_call_that_was_cut_off_or_filtered_is_answered_and_not_run() {
    use Status::*;
    for (provider, [finished, cut, filtered, _]) in REASONS {
        let calls = message(provider, &[("write", json!({"a": 1})), ("write", json!({}))]);
        for (reason, stop, statuses) in [
            (finished, Stop::Finished, [Succeeded, Succeeded]),
            (cut, Stop::Length, [Succeeded, Failed]),
            (filtered, Stop::Refused, [Failed, Failed]),
        ] {
            let turn =
                toolbox(provider).run(&response(provider, calls.clone(), reason)).await.unwrap();
            assert_eq!(Vec::from_iter(turn.outcomes.iter().map(|it| it.status())), statuses);
            let is_told = json!(turn.messages).to_string().contains("cut off by the token limit");
            assert_eq!((is_told, turn.reply.stop), (reason == cut, stop), "{provider}");
        }
    }
    for (key, value) in [("status", "incomplete"), ("arguments", "")] {
        let mut items = message(OpenAiResponses, &[("write", json!({}))]);
        items[0][key] = value.into();
        let whole = response(OpenAiResponses, items, "completed");
        assert_eq!(
            toolbox(OpenAiResponses).run(&whole).await.unwrap().outcomes[0].status(),
            Failed
        );
    }
}

#[tokio::test]
async fn an_error_or_a_malformed_response_is_never_a_final_answer() {
    for (provider, [_, cut, filtered, failed]) in REASONS {
        let empty = |reason| response(provider, message(provider, &[]), reason);
        for (wrong, words) in [
            (json!({"error": {"message": "quota"}}), "quota"),
            (json!({"type": "error", "error": {"type": "overloaded_error"}}), "overloaded"),
            (json!([{"error": {"message": "quota"}}]), "quota"),
            (json!({"message": "throttled"}), "throttled"),
            (json!({"promptFeedback": {"blockReason": "SAFETY"}}), "SAFETY"),
            (empty(cut), cut),
            (empty(filtered), filtered),
            (empty(failed), failed),
            (json!({}), "not a message"),
            (json!({"choices": []}), "not a message"),
            (json!({"choices": [{"delta": {"content": "a"}}]}), "not a message"),
            (json!({"candidates": [{}]}), "not a message"),
            (json!({"type": "ping"}), "not a message"),
            (
                json!({"role": "assistant", "tool_calls": 1, "output": 1, "content": 1, "parts": 1}),
                "not a message",
            ),
            (json!([1]), "not a message"),
            (json!("<html>"), "not JSON"),
            (json!("<h1>Bad Gateway</h1>"), "Bad Gateway"),
            (json!({"detail": "Not Found"}), "Not Found"),
        ] {
            let outcome = toolbox(provider).run(&wrong).await;
            assert!(
                outcome.as_ref().is_err_and(|it| it.to_string().contains(words)),
                "{provider}, {wrong}: {outcome:?}"
            );
        }
    }
    let announced =
        response(OpenAiChat, json!({"role": "assistant", "content": "a"}), "tool_calls");
    assert_eq!(
        toolbox(OpenAiChat).run(&announced).await.unwrap_err().kind(),
        ErrorKind::InvalidResponse
    );
}

#[tokio::test]
async fn an_answer_says_whether_it_is_whole() {
    let said = json!({"role": "assistant", "content": [{"type": "text", "text": "So"}]});
    for (reason, stop, is_final) in [
        ("end_turn", Stop::Finished, true),
        ("max_tokens", Stop::Length, true),
        ("pause_turn", Stop::Paused, false),
        ("tired", Stop::Other("tired".into()), true),
    ] {
        let turn =
            toolbox(Anthropic).run(&response(Anthropic, said.clone(), reason)).await.unwrap();
        assert_eq!((&*turn.reply.text, &turn.reply.stop, turn.is_final()), ("So", &stop, is_final));
        assert_eq!(json!(Vec::from_iter(turn.history())), json!([said]));
    }
    let refusal = json!({"role": "assistant", "content": null, "refusal": "No.", "tool_calls": []});
    let reply = toolbox(OpenAiChat).read(&response(OpenAiChat, refusal, "stop")).await.unwrap();
    assert_eq!((&*reply.text, reply.stop), ("No.", Stop::Refused));
    assert_eq!(reply.messages, [json!({"role": "assistant", "content": "No.", "refusal": "No."})]);
}

#[tokio::test]
async fn the_kept_message_has_whole_json_and_its_reasoning_untouched() {
    let chat = |arguments: &str| {
        let function = json!({"name": "write", "arguments": arguments});
        let call = json!({"id": "a", "function": function, "extra_content": {"signature": "s"}});
        json!({"role": "assistant", "reasoning_content": "Hm", "tool_calls": [call]})
    };
    let items = |arguments: &str| {
        let call = json!({"type": "function_call", "call_id": "a", "name": "write", "arguments": arguments});
        json!([{"type": "reasoning", "id": "r", "encrypted_content": "s"}, call])
    };
    let anthropic = |input: Value| {
        let call = json!({"type": "tool_use", "id": "a", "name": "write", "input": input});
        json!({"role": "assistant", "content": [{"type": "thinking", "thinking": "", "signature": "s"}, call]})
    };
    let gemini = |args: Value| json!({"role": "model", "parts": [{"functionCall": {"name": "write", "args": args}, "thoughtSignature": "s"}]});
    let broken = r#"{"a": "b"#;
    for (provider, written, kept) in [
        (OpenAiChat, chat(broken), json!([chat("{}")])),
        (OpenAiResponses, items(broken), items("{}")),
        (Anthropic, anthropic(broken.into()), json!([anthropic(json!({}))])),
        (Gemini, gemini(json!([1])), json!([gemini(json!({}))])),
    ] {
        let turn = toolbox(provider).run(&written).await.unwrap();
        assert_eq!(json!(turn.reply.messages), kept);
        assert_eq!(turn.outcomes[0].status(), Status::Failed);
    }

    let mut odd = message(Bedrock, &[("no such/tool", json!({}))]);
    odd["content"].as_array_mut().unwrap().insert(0, json!({"text": "\n"}));
    let kept = toolbox(Bedrock).read(&odd).await.unwrap().messages;
    assert!(
        kept[0]["content"][0]["toolUse"]["name"].as_str().unwrap().starts_with("no_such_tool_")
    );
}
