//! Protocol data that is decoded and encoded again loses nothing, known or unknown.

use std::fmt::Debug;

use mcp_dial::protocol::*;
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::select;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{json, text};

type Shape = BoxedStrategy<Value>;

/// An object with these members, less some whose names end in `?`, and with unknown ones.
macro_rules! object {
    ($($name:literal: $shape:expr),* $(,)?) => { object(vec![$(($name, $shape)),*]) };
}

fn object(members: Vec<(&'static str, Shape)>) -> Shape {
    let member = |(name, shape): (&'static str, Shape)| {
        (shape, any::<bool>()).prop_map(move |(value, present)| {
            (present || !name.ends_with('?')).then(|| (name.trim_end_matches('?').into(), value))
        })
    };
    let unknown = btree_map(text().prop_map(|name| format!("x-{name}")), json(), 0..2);
    (members.into_iter().map(member).collect::<Vec<_>>(), unknown)
        .prop_map(|(known, unknown)| known.into_iter().flatten().chain(unknown).collect())
        .boxed()
}

fn string() -> Shape {
    text().prop_map(Value::from).boxed()
}

fn flag() -> Shape {
    any::<bool>().prop_map(Value::from).boxed()
}

fn count() -> Shape {
    any::<u32>().prop_map(Value::from).boxed()
}

fn number() -> Shape {
    prop_oneof![count(), any::<i16>().prop_map(|whole| (f64::from(whole) + 0.25).into())].boxed()
}

fn one_of(words: &[&'static str]) -> Shape {
    select(words.to_vec()).prop_map(Value::from).boxed()
}

fn list(item: Shape) -> Shape {
    vec(item, 0..3).prop_map(Value::from).boxed()
}

fn role() -> Shape {
    one_of(&["user", "assistant", "narrator"])
}

fn contents() -> Shape {
    object! {"uri": string(), "mimeType?": string(), "text?": string(), "blob?": string()}
}

fn content() -> Shape {
    let annotations = object! {"audience?": list(role()), "priority?": number()};
    prop_oneof![
        object! {
            "type": one_of(&["text"]), "text": string(),
            "annotations?": annotations, "_meta?": object! {},
        },
        object! {"type": one_of(&["image", "audio"]), "data": string(), "mimeType": string()},
        object! {
            "type": one_of(&["resource_link"]), "uri": string(), "name": string(), "size?": count(),
        },
        object! {"type": one_of(&["resource"]), "resource": contents()},
        object! {"type": one_of(&["tool_use"]), "id": string(), "name": string(), "input": object! {}},
        object! {"type": one_of(&["hologram"]), "text?": json()},
    ]
    .boxed()
}

fn tool() -> Shape {
    object! {
        "name": string(), "inputSchema": object! {}, "outputSchema?": object! {},
        "description?": string(), "annotations?": object! {"readOnlyHint?": flag()},
        "execution?": object! {"taskSupport?": one_of(&["optional", "required", "someday"])},
        "icons?": list(object! {"src": string(), "sizes?": list(string())}),
    }
}

fn check<T: Serialize + DeserializeOwned + PartialEq + Debug>(original: &Value) {
    let decoded: T = serde_json::from_str(&format!("{original:#}")).unwrap();
    let encoded = serde_json::to_string(&decoded).unwrap();
    assert_eq!(serde_json::from_str::<Value>(&encoded).unwrap(), *original);
    assert_eq!(serde_json::from_value::<T>(original.clone()).unwrap(), decoded);
}

macro_rules! round_trips {
    ($($name:ident: $type:ty = $shape:expr;)*) => {
        proptest! {
            #![proptest_config(super::config(64))]
            $(#[test] fn $name(value in $shape) { check::<$type>(&value) })*
        }
    };
}

round_trips! {
    tool_result: CallToolResult = object! {
        "content": list(content()), "structuredContent?": object! {}, "isError?": flag(),
    };
    tool_listing: ListToolsResult = object! {
        "tools": list(tool()), "nextCursor?": string(), "ttlMs?": count(),
        "cacheScope?": one_of(&["public", "private", "team"]),
    };
    resource: ReadResourceResult = object! {"contents": list(contents()), "ttlMs?": count()};
    prompt: GetPromptResult = object! {
        "messages": list(object! {"role": role(), "content": content()}), "description?": string(),
    };
    initialization: InitializeResult = object! {
        "protocolVersion": one_of(&["2025-11-25", "2031-01-01"]),
        "capabilities": object! {"tools?": object! {"listChanged?": flag()}, "logging?": object! {}},
        "serverInfo": object! {"name": string(), "version": string(), "title?": string()},
    };
    task: Task = object! {
        "taskId": string(), "status": one_of(&["working", "input_required", "paused"]),
        "ttl?": count(), "ttlMs?": count(), "pollIntervalMs?": number(), "result?": object! {},
        "error?": object! {"code": count(), "message": string(), "data?": list(json())},
    };
    progress: Progress = object! {
        "progressToken": prop_oneof![count(), string()].boxed(),
        "progress": number(), "total?": number(),
    };
    elicitation: ElicitRequest = object! {
        "message": string(), "mode?": one_of(&["form", "url", "voice"]),
        "requestedSchema?": object! {}, "url?": string(),
    };
    sampling: CreateMessageRequest = object! {
        "messages": list(object! {
            "role": role(), "content": prop_oneof![content(), list(content())].boxed(),
        }),
        "maxTokens": count(), "temperature?": number(), "tools?": list(tool()),
    };
}
