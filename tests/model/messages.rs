//! What a model is shown of a result.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use mcp_dial::model::Provider::{self, *};
use mcp_dial::model::{Toolbox, Turn};
use mcp_dial::{Client, InProcess, json};
use serde_json::Value;

use crate::support::{echoing, giving, message, told, tool};

/// The start of an image of 1 by 1 pixels, in each format.
pub const PNG: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\x0dIHDR\0\0\0\x01\0\0\0\x01";
const JPEG: &[u8] = b"\xff\xd8\xff\xc0\0\x0b\x08\0\x01\0\x01\x01\x01\x11\0";
const GIF: &[u8] = b"GIF89a\x01\0\x01\0\0\0\0";
const WEBP: &[u8] = b"RIFF\0\0\0\0WEBPVP8X\x0a\0\0\0\0\0\0\0\0\0\0\0\0\0";

pub fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

pub fn media(kind: &str, mime_type: &str, bytes: &[u8]) -> Value {
    json!({"type": kind, "mimeType": mime_type, "data": BASE64_STANDARD.encode(bytes)})
}

pub fn blob(mime_type: &str, bytes: &[u8]) -> Value {
    let resource =
        json!({"uri": "file:///a", "mimeType": mime_type, "blob": BASE64_STANDARD.encode(bytes)});
    json!({"type": "resource", "resource": resource})
}

/// Results of every kind, for the providers' SDKs to check.
pub fn samples() -> Vec<Value> {
    let blocks = [
        text("Hello"),
        text(" \n"),
        text(&"é".repeat(40_000)),
        media("image", "image/png", PNG),
        media("image", "image/png", JPEG),
        media("image", "image/gif", GIF),
        media("image", "image/webp", WEBP),
        media("image", "image/svg+xml", b"<svg/>"),
        media("image", "image/bmp", b"BM"),
        media("audio", "audio/wav", b"RIFF\0\0\0\0WAVE"),
        media("audio", "audio/mpeg", b"ID3"),
        media("audio", "audio/ogg", b"OggS"),
        json!({"type": "image", "mimeType": "image/png", "data": "?"}),
        blob("application/pdf", b"%PDF-1.7"),
        blob("application/zip", b"PK"),
        json!({"type": "resource_link", "uri": "file:///b", "name": "b"}),
        json!({"type": "hologram"}),
    ];
    let alone = blocks.iter().map(|block| json!({"content": [block]}));
    let structured = [json!({"a": 1}), json!({"$ref": "a"}), json!([1]), json!(null)];
    let structured = structured.map(|data| json!({"content": [], "structuredContent": data}));
    let mixed = [
        json!({"content": blocks[3..]}),
        json!({"content": blocks[3..], "isError": true}),
        json!({"content": [], "isError": true}),
        json!({"content": vec![&blocks[3]; 30]}),
        json!({"content": vec![&blocks[13]; 7]}),
    ];
    alone.chain(structured).chain(mixed).collect()
}

async fn run(toolbox: &Toolbox, provider: Provider, result: Value) -> Turn {
    toolbox.run(&message(provider, &[("give", result)])).await.unwrap()
}

async fn shown(provider: Provider, result: Value) -> Value {
    run(&giving(provider), provider, result).await.messages.into()
}

#[tokio::test]
async fn structured_content_is_shown_once() {
    let toolbox = giving(OpenAiChat);
    for (content, data, expected) in [
        (json!([]), json!({"a": 1}), r#"{"a":1}"#),
        (json!([text(r#"{ "a": 1 }"#)]), json!({"a": 1}), r#"{ "a": 1 }"#),
        (json!([text("Found one.")]), json!({"a": 1}), "Found one.\n{\"a\":1}"),
        (json!([text("sunny")]), json!({"result": "sunny"}), "sunny"),
        (json!([text("1"), text("b")]), json!({"result": [1, "b"]}), "1\nb"),
        (json!([]), json!({"result": []}), r#"{"result":[]}"#),
        (json!([text(" ")]), json!(null), "The tool ran, and returned nothing."),
    ] {
        let result = json!({"content": content, "structuredContent": data});
        assert_eq!(told(&toolbox, "give", result).await, expected);
    }
    let result = json!({"structuredContent": {"a": 1}});
    assert_eq!(
        shown(Bedrock, result.clone()).await[0]["content"][0]["toolResult"]["content"],
        json!([{"json": {"a": 1}}])
    );
    assert_eq!(
        shown(Gemini, result).await[0]["parts"][0]["functionResponse"]["response"],
        json!({"output": {"a": 1}})
    );
}

#[tokio::test]
async fn an_image_takes_each_providers_form_under_its_true_type() {
    let data = BASE64_STANDARD.encode(PNG);
    let url = format!("data:image/png;base64,{data}");
    for (provider, place, expected) in [
        (OpenAiChat, "/1/content/1", json!({"type": "image_url", "image_url": {"url": url}})),
        (
            OpenAiResponses,
            "/0/output/1",
            json!({"type": "input_image", "image_url": url, "detail": "auto"}),
        ),
        (
            Anthropic,
            "/0/content/0/content/1",
            json!({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}),
        ),
        (Gemini, "/1/parts/1", json!({"inlineData": {"mimeType": "image/png", "data": data}})),
        (
            Bedrock,
            "/0/content/0/toolResult/content/1",
            json!({"image": {"format": "png", "source": {"bytes": data}}}),
        ),
    ] {
        let result = json!({"content": [text("A chart:"), media("image", "image/jpeg", PNG)]});
        assert_eq!(shown(provider, result).await.pointer(place), Some(&expected), "{provider}");
    }
}

#[tokio::test]
async fn audio_goes_only_where_it_is_heard() {
    let result = json!({"content": [media("audio", "audio/x-wav", b"RIFF")]});
    let placeholder = "[Left out: audio/x-wav of 4 bytes, as this format cannot be shown.]";
    for provider in Provider::ALL {
        let shown = shown(*provider, result.clone()).await.to_string();
        assert_eq!(shown.contains(placeholder), *provider != Gemini, "{shown}");
    }
    let turn = run(&giving(OpenAiChat).allow_media(|_| true), OpenAiChat, result).await;
    assert_eq!(
        turn.messages[1]["content"][1]["input_audio"],
        json!({"data": "UklGRg==", "format": "wav"})
    );
}

#[tokio::test]
async fn links_resources_and_what_is_left_out_are_put_in_words() {
    let toolbox = giving(OpenAiChat).max_media_size(8);
    for (block, expected, is_partial) in [
        (
            json!({"type": "resource_link", "uri": "file:///b", "name": "b", "size": 3}),
            "[Link to the resource file:///b; b; 3 bytes]",
            false,
        ),
        (
            json!({"type": "resource", "resource": {"uri": "file:///a", "text": "Hi"}}),
            "[Resource file:///a]\nHi",
            false,
        ),
        (blob("text/csv; charset=utf-8", b"a,b"), "[Resource file:///a]\na,b", false),
        (
            blob("application/zip", b"PK"),
            "[Resource file:///a]\n[Left out: application/zip of 2 bytes, as this format cannot be shown.]",
            true,
        ),
        (
            media("image", "image/png", PNG),
            "[Left out: image/png of 24 bytes, as it is too large.]",
            true,
        ),
        (
            json!({"type": "image", "mimeType": "image/png", "data": "?"}),
            "[Left out: image/png, as it is not valid base64.]",
            true,
        ),
        (
            media("image", "image/png", &PNG[..8]),
            "[Left out: image/png of 8 bytes, as it is damaged.]",
            true,
        ),
        (
            blob("application/pdf", b"%PDF"),
            "[Resource file:///a]\n[Left out: application/pdf of 4 bytes, as this format cannot be shown.]",
            true,
        ),
        (json!({"type": "hologram"}), "[Left out: a block, as its type is not known.]", true),
    ] {
        let turn = run(&toolbox, OpenAiChat, json!({"content": [block]})).await;
        assert_eq!(
            json!(turn.messages),
            json!([{"role": "tool", "tool_call_id": "c0", "content": expected}])
        );
        assert_eq!(turn.outcomes[0].is_partial, is_partial);
    }
}

#[tokio::test]
async fn text_is_cut_at_a_character_and_the_caller_keeps_it_all() {
    let result = json!({"content": [text("a€€"), text("more")]});
    for (budget, start, cut) in
        [(0, "", 11), (3, "a\n", 10), (4, "a€\n", 7), (7, "a€€\n", 4), (10, "a€€\nmo\n", 2)]
    {
        let turn = run(&giving(OpenAiChat).max_text_size(budget), OpenAiChat, result.clone()).await;
        let notice =
            format!("[Left out: the last {cut} bytes of text, as the result is too long.]");
        assert_eq!(turn.messages[0]["content"], format!("{start}{notice}"));
        assert!(turn.outcomes[0].is_partial);
        assert_eq!(turn.outcomes[0].result.as_ref().unwrap().text(), "a€€\nmore");
    }
    assert_eq!(told(&giving(OpenAiChat).max_text_size(12), "give", result).await, "a€€\nmore");

    let large = json!({"structuredContent": {"file": "x".repeat(3_000_000)}});
    assert!(shown(Bedrock, large).await.to_string().len() < 50_500);
}

/// What a model is shown of a result that a server wrote like this.
async fn shown_of_text(provider: Provider, result: &'static str) -> Turn {
    let server =
        mcp_dial::server::Server::from_registry("a", "1", &echoing([tool("t", "T.", json!({}))]));
    let client = Client::builder().intercept(move |request, next| async move {
        match request.method() {
            "tools/call" => Ok(serde_json::from_str(result)?),
            _ => Ok(next.run(request).await?),
        }
    });
    let toolbox = Toolbox::new(client.build(InProcess::new(server)), provider);
    toolbox.run(&message(provider, &[("t", json!({}))])).await.unwrap()
}

#[tokio::test]
async fn numbers_keep_their_digits_and_an_unreadable_block_its_place() {
    for &provider in Provider::ALL {
        // The second has a text that says nearly the same.
        for result in [
            r#"{"structuredContent":{"id":100000000000000000001}}"#,
            r#"{"content":[{"type":"text","text":"{\"id\":1e20}"}],"structuredContent":{"id":100000000000000000001}}"#,
        ] {
            let shown = json!(shown_of_text(provider, result).await.messages).to_string();
            assert!(shown.contains(r#"{\"id\":100000000000000000001}"#), "{shown}");
        }
    }
    let result = r#"{"content":["a",{"type":"image","data":"AA=="},"b"]}"#;
    let turn = shown_of_text(OpenAiChat, result).await;
    assert_eq!(turn.messages[0]["content"], "a\n[Left out: a block, as it cannot be read.]\nb");
    assert!(turn.outcomes[0].is_partial);
}

#[tokio::test]
async fn media_in_structured_content_is_not_shown_again_as_text() {
    let image = media("image", "image/png", PNG);
    let url = format!("data:image/png;base64,{}", image["data"].as_str().unwrap());
    for (data, expected) in [
        (json!({"content": [image]}), ""),
        (
            json!({"n": 1, "url": url}),
            "\n{\"n\":1,\"url\":\"[Left out: a copy, as a block has it.]\"}",
        ),
    ] {
        let result = json!({"content": [image], "structuredContent": data});
        let expected = format!("[Attached: image/png]{expected}");
        assert_eq!(told(&giving(OpenAiChat), "give", result).await, expected);
    }
}

#[tokio::test]
async fn an_image_with_too_many_pixels_is_left_out() {
    for (height, is_sent) in [(8000u32, true), (8001, false)] {
        let tall = media("image", "image/png", &[&PNG[..20], &height.to_be_bytes()].concat());
        for provider in [Anthropic, Bedrock, OpenAiChat] {
            let shown = shown(provider, json!({"content": [tall]})).await.to_string();
            assert_eq!(shown.contains(tall["data"].as_str().unwrap()), is_sent);
            assert_eq!(shown.contains("1 by 8001 pixels, and a side may have 8000"), !is_sent);
        }
    }
    let all = [PNG, JPEG, GIF, WEBP].map(|bytes| media("image", "image/png", bytes));
    let turn = run(&giving(Anthropic), Anthropic, json!({"content": all})).await;
    assert!(!turn.outcomes[0].is_partial, "{:?}", turn.messages);
}

#[tokio::test]
async fn a_block_for_the_user_alone_is_not_shown() {
    let only = |audience: &[&str], words| json!({"type": "text", "text": words, "annotations": {"audience": audience}});
    let code = only(&["user"], "code 1234");
    for (result, expected) in [
        (
            json!({"content": [code, only(&["user", "assistant"], "Sent."), only(&[], "Bye.")]}),
            "Sent.\nBye.",
        ),
        (
            json!({"content": [code], "structuredContent": {"result": "code 1234"}}),
            "The tool ran, and its result is only for the user.",
        ),
        (
            json!({"content": [code], "structuredContent": {"a": "code 1234", "b": 1}}),
            r#"{"a":"[Left out: a copy, as a block has it.]","b":1}"#,
        ),
    ] {
        assert_eq!(told(&giving(OpenAiChat), "give", result).await, expected);
    }
}
