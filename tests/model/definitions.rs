//! What each provider is given for a tool.

use mcp_dial::model::Provider::{self, *};
use mcp_dial::model::{Definition, Definitions, RepairKind};
use mcp_dial::protocol::{JsonObject, RawJson, Tool};
use mcp_dial::{ErrorKind, json};
use serde_json::Value;

use crate::support::{awkward_tools, define, for_apps_only, schema_of, tool};

fn object(properties: Value, required: &[&str]) -> Value {
    json!({"type": "object", "properties": properties, "required": required})
}

fn has(definition: &Definition, kind: RepairKind, path: &str) -> bool {
    definition.repairs().iter().any(|repair| repair.kind == kind && repair.path == path)
}

fn restored(definition: &Definition, arguments: Value) -> Value {
    definition.restore(arguments).unwrap().into()
}

#[test]
fn a_plain_tool_is_only_put_in_the_providers_envelope() {
    let schema = object(json!({"q": {"type": "string"}}), &["q"]);
    let tools = [tool("find", "Finds.", schema.clone())];
    let (name, description) = ("find", "Finds.");
    for (provider, expected) in [
        (
            OpenAiChat,
            json!({"type": "function", "function": {"name": name, "description": description, "parameters": schema}}),
        ),
        (
            OpenAiResponses,
            json!({"type": "function", "name": name, "description": description, "parameters": schema, "strict": false}),
        ),
        (Anthropic, json!({"name": name, "description": description, "input_schema": schema})),
        (
            Gemini,
            json!({"functionDeclarations": [{"name": name, "description": description, "parametersJsonSchema": schema}]}),
        ),
        (
            Bedrock,
            json!({"toolSpec": {"name": name, "description": description, "inputSchema": {"json": schema}}}),
        ),
    ] {
        let definitions = Definitions::new(provider, &tools);
        assert_eq!(json!(definitions), json!([expected]));
        assert_eq!(definitions.get("find").unwrap().repairs(), []);
        assert_eq!(json!(Definitions::new(provider, [])), json!([]));
    }
}

#[test]
fn a_provider_parses_from_its_name() {
    for provider in Provider::ALL {
        assert_eq!(provider.to_string().parse::<Provider>().unwrap(), *provider);
    }
    assert!("openai".parse::<Provider>().unwrap_err().to_string().contains("openai-chat, "));
}

#[test]
fn a_union_at_the_top_becomes_one_object_and_a_description() {
    let branch = |kind, field: &str| {
        object(json!({"kind": {"const": kind}, field: {"type": "string"}}), &["kind", field])
    };
    let definition =
        define(Anthropic, json!({"oneOf": [branch("file", "path"), branch("web", "url")]}));
    let mut schema = schema_of(&definition).clone();
    let description = schema.as_object_mut().unwrap().remove("description").unwrap();
    let kind = json!({"anyOf": [{"const": "file"}, {"const": "web"}]});
    let text = json!({"type": "string"});
    assert_eq!(schema, object(json!({"kind": kind, "path": text, "url": text}), &["kind"]));
    let second = r#"- {"properties":{"kind":{"const":"web"},"url":{}},"required":["kind","url"]}"#;
    let lines: Vec<_> = description.as_str().unwrap().lines().collect();
    assert_eq!([lines[0], lines[2]], ["It must match exactly one of these:", second]);
    assert!(has(&definition, RepairKind::Relaxed, ""));
}

#[test]
fn older_drafts_and_slips_become_valid_2020_12() {
    for (given, expected) in [
        (json!({"type": "array"}), json!({"type": "array", "items": {}})),
        (json!({"type": "String", "description": null}), json!({"type": "string"})),
        (json!({"type": "str"}), json!({"description": "type: \"str\""})),
        (
            json!({"type": "string", "required": true}),
            json!({"type": "string", "description": "required: true"}),
        ),
        (json!({"type": "string", "nullable": true}), json!({"type": ["string", "null"]})),
        (json!({"minimum": 1, "exclusiveMinimum": true}), json!({"exclusiveMinimum": 1})),
        (
            json!({"items": [{}], "additionalItems": false}),
            json!({"prefixItems": [{}], "maxItems": 1}),
        ),
        (json!({"dependencies": {"a": ["b"]}}), json!({"dependentRequired": {"a": ["b"]}})),
        (json!({"pattern": "(?=a)"}), json!({"description": "pattern: \"(?=a)\""})),
        (json!("string"), json!({"type": "string"})),
    ] {
        let definition = define(Anthropic, object(json!({"p": given}), &[]));
        assert_eq!(schema_of(&definition)["properties"]["p"], expected);
        assert!(!definition.repairs().is_empty(), "{given}");
    }
}

#[test]
fn a_constraint_that_a_provider_lacks_moves_into_the_description() {
    let schema =
        object(json!({"p": {"type": "string", "description": "A code.", "minLength": 2}}), &["p"]);
    for provider in [Gemini, OpenAiChatStrict] {
        let definition = define(provider, schema.clone());
        let expected = json!({"type": "string", "description": "A code.\nminLength: 2"});
        assert_eq!(schema_of(&definition)["properties"]["p"], expected);
        assert!(has(&definition, RepairKind::Relaxed, "/properties/p"));
    }
}

#[test]
fn a_recursive_reference_is_shown_once() {
    let node =
        object(json!({"children": {"type": "array", "items": {"$ref": "#/$defs/Node"}}}), &[]);
    let mut schema =
        object(json!({"tree": {"$ref": "#/$defs/Node"}, "far": {"$ref": "urn:other"}}), &[]);
    schema["$defs"] = json!({"Node": node});
    let definition = define(Anthropic, schema);
    let path = "/properties/tree/properties/children/items";
    let note = "Recursive: it has the same schema as /properties/tree.";
    assert_eq!(
        schema_of(&definition).pointer(path),
        Some(&json!({"type": "object", "description": note}))
    );
    assert!(has(&definition, RepairKind::Cut, path));
    assert!(has(&definition, RepairKind::Cut, "/properties/far"));
}

#[test]
fn exploding_references_lose_depth_and_no_parameter() {
    let level = |n: usize| {
        let next = json!({"$ref": format!("#/$defs/{}", n + 1)});
        object(('a'..='j').map(|name| (name, next.clone())).collect(), &[])
    };
    let mut schema = level(0);
    schema["$defs"] = (1..40).map(|n| (n.to_string(), level(n))).collect();
    for provider in Provider::ALL {
        let definition = define(*provider, schema.clone());
        assert!(definition.json().to_string().len() < 300_000, "{provider}");
        let properties = &schema_of(&definition)["properties"];
        assert_eq!(properties["a"], properties["j"]);
        assert!(properties["j"].to_string().contains("properties"));
    }
}

#[test]
fn any_schema_gives_a_definition_of_bounded_depth() {
    let nested = |levels| r#"{"properties":{"a":"#.repeat(levels) + "{}" + &"}}".repeat(levels);
    let cycle = r##"{"$ref": "#/$defs/a", "$defs": {"a": {"$ref": "#/$defs/b"}, "b": {"$ref": "#/$defs/a"}}}"##;
    for text in [&nested(60), &nested(5000), cycle, "7", "[]"] {
        let schema: RawJson = serde_json::from_str(text).unwrap();
        for provider in Provider::ALL {
            let definitions = Definitions::new(*provider, &[Tool::new("t", schema.clone())]);
            let definition = definitions.get("t").unwrap();
            assert!(definition.repairs().iter().any(|it| it.kind == RepairKind::Cut));
            assert_eq!(schema_of(definition)["type"], "object");
            serde_json::from_str::<Value>(&json!(definitions).to_string()).unwrap();
        }
    }
}

#[test]
fn names_are_mapped_only_where_they_are_refused() {
    let long = "n".repeat(70);
    let names = ["1password__get", "fs.read", "fs_read", &long, &format!("{long}2"), "天気", ""];
    let tools = names.map(|name| tool(name, "A tool.", json!({})));
    for (provider, kept) in [(Gemini, [1, 2, 3, 4].as_slice()), (Anthropic, &[0, 2])] {
        let definitions = Definitions::new(provider, &tools);
        assert_eq!(definitions.iter().map(Definition::tool_name).collect::<Vec<_>>(), names);
        for (n, definition) in definitions.iter().enumerate() {
            assert_eq!(definition.name() == names[n], kept.contains(&n), "{}", names[n]);
            assert_eq!(has(definition, RepairKind::Renamed, ""), !kept.contains(&n));
            // A name does not depend on the other tools.
            assert!(Definitions::new(provider, [&tools[n]]).get(definition.name()).is_some());
        }
    }
}

#[test]
fn parameters_are_renamed_there_and_back() {
    let definition =
        define(Anthropic, object(json!({"$top": {}, "a[]": {}, "a__": {}}), &["$top"]));
    let schema = schema_of(&definition);
    assert_eq!(schema["required"], json!(["_top"]));
    let offered = schema["properties"].as_object().unwrap().keys();
    let arguments = offered.zip(1..).map(|(name, n)| (name.clone(), json!(n))).collect();
    assert_eq!(restored(&definition, arguments), json!({"$top": 1, "a__": 2, "a[]": 3}));
}

#[test]
fn no_description_is_empty_and_none_is_lost() {
    let bare = Definitions::new(Bedrock, &[tool("ping", " ", json!({"description": "None."}))]);
    assert_eq!(json!(bare)[0]["toolSpec"]["description"], "ping\n\nAbout the arguments: None.");

    let long = "größe ".repeat(400);
    for provider in [OpenAiChat, OpenAiChatStrict] {
        let tools = [tool("t", &long, json!({"description": "None."}))];
        let function = json!(Definitions::new(provider, &tools))[0]["function"].take();
        assert_eq!(function["description"], format!("{long}\n\nAbout the arguments: None."));
        assert_eq!(function["parameters"].get("description"), None);
    }
}

#[test]
fn chat_completions_gets_only_keywords_that_ollama_passes_on() {
    let definitions = Definitions::new(OpenAiChat, &awkward_tools());
    let properties = &schema_of(definitions.get("one_of_const").unwrap())["properties"];
    assert_eq!(properties["mode"], json!({"type": "string", "enum": ["fast"]}));
    assert_eq!(properties["parent"]["anyOf"][1]["properties"]["kind"], json!({"enum": ["db"]}));
    assert_eq!(properties["limit"]["description"], "default: 10\nmaximum: 50\nminimum: 1");

    let parts = json!({"allOf": [{"type": "object"}, {"properties": {"a": {"type": "array"}}}]});
    let definition = define(OpenAiChat, object(json!({"p": parts}), &[]));
    let list = json!({"type": "array", "items": {"description": "Any value."}});
    let expected = json!({"type": "object", "properties": {"a": list}});
    assert_eq!(schema_of(&definition)["properties"]["p"], expected);
}

#[test]
fn what_an_endpoint_cannot_compile_is_said_in_words() {
    for (member, is_kept) in [
        (r#""maximum":9007199254740991"#, true),
        (r#""maximum":9223372036854775807"#, false),
        (r#""minimum":-1e+300"#, false),
        (r#""maxLength":100"#, true),
        (r#""maxLength":10000"#, false),
        (r#""pattern":"^[a-z0-9_-]+(\\.[a-z]{2,8}|x)?$""#, true),
        (r#""pattern":"[a-z]""#, false),
        (r#""pattern":"^a|b$""#, false),
        (r#""pattern":"^\\d+$""#, false),
        (r#""pattern":"^[\\w]$""#, false),
        (r#""pattern":"^.*$""#, false),
        (r#""pattern":"^(a{50}){50}$""#, false),
    ] {
        let schema = format!(r#"{{"properties":{{"p":{{{member}}}}}}}"#);
        let tools = [Tool::new("t", serde_json::from_str::<RawJson>(&schema).unwrap())];
        let definitions = Definitions::new(Anthropic, &tools);
        let offered = &schema_of(definitions.get("t").unwrap())["properties"]["p"];
        let words = json!({"description": member[1..].replacen("\":", ": ", 1)});
        let kept: Value = format!("{{{member}}}").parse().unwrap();
        assert_eq!(*offered, if is_kept { kept } else { words });
    }
}

#[test]
fn a_long_number_in_a_schema_keeps_its_digits() {
    let schema = r#"{"properties":{"p":{"type":"integer","enum":[100000000000000000001]}}}"#;
    let tools = [Tool::new("t", serde_json::from_str::<RawJson>(schema).unwrap())];
    let definitions = Definitions::new(Anthropic, &tools);
    let expected = json!({"type": "integer", "description": r#"enum: ["100000000000000000001"]"#});
    assert_eq!(schema_of(definitions.get("t").unwrap())["properties"]["p"], expected);
}

#[test]
fn tools_for_apps_and_repeated_names_are_left_out() {
    let plain = |name| tool(name, "A tool.", json!({}));
    let mut both = plain("both");
    both.meta =
        json!({"ui": {"visibility": ["app", "model"]}}).as_object().cloned().map(Into::into);
    let tools = [plain("a"), for_apps_only(plain("refresh")), both, plain("a")];
    let definitions = Definitions::new(OpenAiChat, &tools);
    assert_eq!(definitions.iter().map(Definition::name).collect::<Vec<_>>(), ["a", "both"]);
}

#[test]
fn strict_mode_tells_absent_from_null() {
    let nullable = json!({"type": ["string", "null"]});
    let properties =
        json!({"limit": {"type": "integer"}, "assignee": nullable, "parent": nullable});
    let definition = define(OpenAiChatStrict, object(properties, &["parent"]));
    let schema = schema_of(&definition);
    assert_eq!(definition.json()["function"]["strict"], true);
    assert_eq!(schema["required"], json!(["assignee", "limit", "parent"]));
    assert_eq!(schema["properties"]["limit"], json!({"type": ["integer", "null"]}));

    let nulls = json!({"limit": null, "assignee": null, "parent": null});
    assert_eq!(restored(&definition, nulls), json!({"parent": null}));
    let clearing = json!({"limit": 1, "assignee": {"send_null": true}, "parent": "p"});
    assert_eq!(
        restored(&definition, clearing),
        json!({"limit": 1, "assignee": null, "parent": "p"})
    );
}

#[test]
fn strict_mode_takes_a_free_form_value_as_json_text() {
    let properties =
        json!({"headers": {"type": "object", "additionalProperties": {"type": "string"}}});
    let definition = define(OpenAiResponsesStrict, object(properties, &["headers"]));
    assert_eq!(schema_of(&definition)["properties"]["headers"]["type"], "string");
    assert!(has(&definition, RepairKind::Encoded, "/properties/headers"));
    assert_eq!(
        restored(&definition, json!({"headers": r#"{"a": "b"}"#})),
        json!({"headers": {"a": "b"}})
    );

    let error = definition.restore(json!({"headers": "{a"})).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
    assert!(error.to_string().starts_with("arguments/headers must be a string of JSON text"));
}

#[test]
fn strict_mode_tells_the_branches_of_a_union_apart() {
    let branch =
        |kind, value| object(json!({"kind": {"const": kind}, "value": value}), &["kind", "value"]);
    let union =
        json!({"oneOf": [branch("text", json!({"type": "string"})), branch("data", json!({}))]});
    let definition = define(OpenAiChatStrict, object(json!({"p": union}), &["p"]));
    let back = |kind| {
        restored(&definition, json!({"p": {"kind": kind, "value": "[1]"}}))["p"]["value"].take()
    };
    assert_eq!([back("text"), back("data")], [json!("[1]"), json!([1])]);
}

#[test]
fn what_strict_mode_cannot_express_is_offered_without_it() {
    let many: JsonObject =
        (0..5001).map(|n| (format!("p{n}"), json!({"type": "string"}))).collect();
    for schema in [
        json!({"type": "object", "additionalProperties": {"type": "string"}}),
        object(json!({"p": {"enum": (0..1001).collect::<Vec<_>>()}}), &[]),
        object(many.into(), &[]),
    ] {
        let definition = define(OpenAiResponsesStrict, schema.clone());
        assert!(has(&definition, RepairKind::NotStrict, ""));
        assert_eq!(definition.json(), define(OpenAiResponses, schema).json());
    }
    assert_eq!(define(OpenAiResponsesStrict, json!({"type": "object"})).json()["strict"], true);
}
