//! The streams of Anthropic and Bedrock, whose events add to numbered blocks of content.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::{Assembler, append, malformed, text_of, update};
use crate::error::Result;
use crate::model::json::{self, take_object, with};
use crate::protocol::{JsonObject, RawJson};

#[derive(Default)]
struct Block {
    members: JsonObject,
    /// A call's arguments, as far as they have come.
    input: String,
}

impl Block {
    /// Broken JSON stays a string, so that the call is refused and not run without its arguments.
    fn input(&self) -> Option<RawJson> {
        let text = Some(&self.input).filter(|text| !text.trim().is_empty())?;
        Some(serde_json::from_str(text).unwrap_or_else(|_| json::encode(text)))
    }
}

fn index(event: &JsonObject, key: &str) -> Result<u64> {
    event.get(key).and_then(Value::as_u64).ok_or_else(|| malformed(key))
}

#[derive(Default)]
pub(super) struct Anthropic {
    message: JsonObject,
    blocks: BTreeMap<u64, Block>,
}

impl Assembler for Anthropic {
    fn push(&mut self, mut event: JsonObject, _: &RawJson) -> Result<String> {
        match text_of(&event, "type").as_str() {
            "message_start" => self.message = take_object(&mut event, "message"),
            "content_block_start" => {
                let members = take_object(&mut event, "content_block");
                let text = text_of(&members, "text");
                self.blocks.insert(index(&event, "index")?, Block { members, ..Block::default() });
                return Ok(text);
            }
            "content_block_delta" => {
                let block = self.blocks.get_mut(&index(&event, "index")?);
                let block = block.ok_or_else(|| malformed("index"))?;
                let mut delta = take_object(&mut event, "delta");
                let text = text_of(&delta, "text");
                block.input += &text_of(&delta, "partial_json");
                delta.retain(|key, _| key != "type" && key != "partial_json");
                let citation = delta.remove("citation");
                delta.extend(citation.map(|citation| ("citations".into(), json!([citation]))));
                append(&mut block.members, delta);
                return Ok(text);
            }
            "message_delta" => {
                let mut usage = take_object(&mut self.message, "usage");
                update(&mut usage, take_object(&mut event, "usage"));
                update(&mut self.message, take_object(&mut event, "delta"));
                self.message.insert("usage".into(), usage.into());
            }
            _ => {}
        }
        Ok(String::new())
    }

    fn finish(self: Box<Self>) -> Option<RawJson> {
        self.message.get("stop_reason")?.as_str()?;
        let content = self.blocks.into_values().map(|block| match block.input() {
            Some(input) => with(&block.members.into(), "input", &input),
            None => json::encode(&block.members),
        });
        Some(with(&self.message.into(), "content", &Vec::from_iter(content)))
    }
}

#[derive(Default)]
pub(super) struct Bedrock {
    response: JsonObject,
    blocks: BTreeMap<u64, Block>,
}

impl Assembler for Bedrock {
    fn push(&mut self, mut event: JsonObject, _: &RawJson) -> Result<String> {
        update(&mut self.response, take_object(&mut event, "messageStop"));
        update(&mut self.response, take_object(&mut event, "metadata"));
        // Events are padded with this member, to hide their length.
        self.response.remove("p");
        let places = [("contentBlockStart", "start"), ("contentBlockDelta", "delta")];
        let Some((kind, key)) = places.into_iter().find(|(kind, _)| event.contains_key(*kind))
        else {
            return Ok(String::new());
        };
        let mut event = take_object(&mut event, kind);
        let block = self.blocks.entry(index(&event, "contentBlockIndex")?).or_default();
        let mut piece = take_object(&mut event, key);
        let text = text_of(&piece, "text");
        if key == "delta" {
            block.input += &text_of(&take_object(&mut piece, "toolUse"), "input");
            add_reasoning(block, take_object(&mut piece, "reasoningContent"))?;
            let citation = piece.remove("citation");
            piece.extend(citation.map(|citation| ("citations".into(), json!([citation]))));
            // The result of a tool that Bedrock runs itself.
            let content = piece.remove("toolResult");
            piece.extend(content.map(|content| ("toolResult".into(), json!({"content": content}))));
        }
        append(&mut block.members, piece);
        Ok(text)
    }

    fn finish(self: Box<Self>) -> Option<RawJson> {
        self.response.get("stopReason")?;
        let blocks = self.blocks.into_values().filter(|block| !block.members.is_empty());
        let content = blocks.map(|mut block| {
            if let Some(call) = block.members.get("toolUse") {
                let input = block.input().unwrap_or_else(|| json!({}).into());
                return with(&json!({}), "toolUse", &with(call, "input", &input));
            }
            match block.members.remove("citations") {
                Some(all) => {
                    json!({"citationsContent": {"content": [block.members], "citations": all}})
                        .into()
                }
                None => json::encode(&block.members),
            }
        });
        let message = with(&json!({"role": "assistant"}), "content", &Vec::from_iter(content));
        Some(with(&self.response.into(), "output", &with(&json!({}), "message", &message)))
    }
}

/// A whole response nests the text and signature one level deeper than a delta does.
fn add_reasoning(block: &mut Block, delta: JsonObject) -> Result<()> {
    if delta.is_empty() {
        return Ok(());
    }
    let mut reasoning = take_object(&mut block.members, "reasoningContent");
    if delta.contains_key("redactedContent") {
        // Two texts in base64 cannot simply be joined.
        let bytes = |of| BASE64_STANDARD.decode(text_of(of, "redactedContent"));
        let both = bytes(&reasoning).and_then(|earlier| Ok([earlier, bytes(&delta)?].concat()));
        let both = both.map_err(|_| malformed("redactedContent"))?;
        reasoning.insert("redactedContent".into(), BASE64_STANDARD.encode(both).into());
    } else {
        let mut text = take_object(&mut reasoning, "reasoningText");
        text.entry("text").or_insert("".into());
        append(&mut text, delta);
        reasoning.insert("reasoningText".into(), text.into());
    }
    block.members.insert("reasoningContent".into(), reasoning.into());
    Ok(())
}
