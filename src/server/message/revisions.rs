//! Changes a result no more than the caller's revision demands.

use std::borrow::Cow;

use memchr::memmem;
use serde_json::json;

use crate::protocol::{ProtocolVersion, keys, method};
use crate::wire::json::raw::{self, Object};

/// A result for 2026-07-28, which has a type and names its server.
pub struct Modern {
    pub json: String,
    pub is_complete: bool,
}

/// `server_info` is JSON. Each of `defaults` is added if the result is complete and lacks it.
pub fn to_modern(result: &str, server_info: &str, defaults: &[(&str, String)]) -> Modern {
    const COMPLETE: &str = r#""complete""#;
    let mut object = Object::with_capacity(result.len() + server_info.len() + 128);
    let (mut result_type, mut meta) = (COMPLETE, "{}");
    let mut missing = Vec::from_iter(defaults);
    raw::each_member(result, |name, value| match name {
        "resultType" => result_type = value,
        "_meta" => meta = value,
        _ => {
            missing.retain(|(default, _)| *default != name);
            object.push(name, value);
        }
    });
    let is_complete = result_type == COMPLETE;
    missing.iter().filter(|_| is_complete).for_each(|(name, value)| object.push(name, value));
    object.push("resultType", result_type);
    object.push("_meta", &raw::with_member(meta, keys::SERVER_INFO, server_info));
    Modern { json: object.finish(), is_complete }
}

/// `None` if the result is not complete, which the older revisions cannot express.
pub fn to_legacy(result: &str, method: &str, version: &ProtocolVersion) -> Option<String> {
    let (mut is_complete, mut unstructured) = (true, None);
    let json = raw::edit_members(result, |name, value| {
        Some(match (method, name) {
            (_, "resultType") => {
                is_complete = value == r#""complete""#;
                return None;
            }
            // A result that was passed on from a 2026-07-28 server names that server.
            (_, "_meta") => return raw::meta_without(value, keys::SERVER_INFO),
            (method::LIST_TOOLS, "tools") => raw::edit_items(value, legacy_tool).into(),
            // The older revisions know structured results only as objects.
            (method::CALL_TOOL, "structuredContent") if !value.starts_with('{') => {
                unstructured = Some(value);
                return None;
            }
            (method::CALL_TOOL, "content") if may_have_new_blocks(value, version) => {
                raw::edit_items(value, |block| legacy_block(block, version)).into()
            }
            (method::GET_PROMPT, "messages") if may_have_new_blocks(value, version) => {
                let block = |block: &str| legacy_block(block, version);
                raw::edit_items(value, |message| raw::edit_member(message, "content", block)).into()
            }
            _ => value.into(),
        })
    });
    let is_empty = |content: &str| serde_json::from_str::<[(); 0]>(content).is_ok();
    let json = match unstructured {
        Some(value) if raw::member(&json, "content").is_none_or(is_empty) => {
            raw::with_member(&json, "content", &format!("[{}]", text_block(value)))
        }
        _ => json,
    };
    is_complete.then_some(json)
}

pub fn describes_object(schema: &str) -> bool {
    raw::member(schema, "type") == Some(r#""object""#)
}

fn legacy_tool(tool: &str) -> String {
    raw::edit_members(tool, |name, value| match name {
        "outputSchema" if !describes_object(value) => None,
        "inputSchema" | "outputSchema" if value.contains("true") || value.contains("false") => {
            Some(raw::edit_member(value, "properties", properties_as_objects).into())
        }
        _ => Some(value.into()),
    })
}

/// The older revisions require each property's schema to be an object, and the TypeScript 1.x
/// client refuses a whole listing for one that is not. These objects mean the same.
fn properties_as_objects(properties: &str) -> String {
    raw::edit_members(properties, |_, schema| {
        Some(Cow::Borrowed(match schema {
            "true" => "{}",
            "false" => r#"{"not":{}}"#,
            _ => schema,
        }))
    })
}

fn may_have_new_blocks(json: &str, version: &ProtocolVersion) -> bool {
    let mentions = |word: &str| memmem::find(json.as_bytes(), word.as_bytes()).is_some();
    version.as_str() < ProtocolVersion::V2025_06_18.as_str()
        && (mentions(r#""audio""#) || mentions(r#""resource_link""#))
}

/// Puts text in place of a kind of block that `version`, which is before 2025-06-18, lacks.
fn legacy_block(block: &str, version: &ProtocolVersion) -> String {
    let text = |name| {
        let value =
            raw::member(block, name).and_then(|value| serde_json::from_str::<String>(value).ok());
        value.unwrap_or_default()
    };
    match text("type").as_str() {
        "resource_link" => text_block(&format!("[{}]({})", text("name"), text("uri"))),
        "audio" if *version == ProtocolVersion::V2024_11_05 => {
            text_block(&format!("[{} left out: MCP {version} has no audio]", text("mimeType")))
        }
        _ => block.to_owned(),
    }
}

fn text_block(text: &str) -> String {
    json!({"type": "text", "text": text}).to_string()
}
