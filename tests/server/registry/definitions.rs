//! Definitions, from code and from JSON.

use mcp_dial::server::{JsonSchema, JsonSchemaProperty as Property, Registry, ToolDefinition};
use mcp_dial::{ErrorKind, json};

use crate::support::ok;

#[test]
fn the_builder_writes_the_common_schema_in_order() {
    let schema = JsonSchema::new()
        .required("unit", Property::string().enum_values(["C"]).default("C").description("Scale"))
        .optional("days", Property::array(Property::integer()));
    let definition = ToolDefinition::new("weather", "Forecasts.", schema);
    definition.validate().unwrap();
    let expected = concat!(
        r#"{"type":"object","properties":{"#,
        r#""unit":{"default":"C","description":"Scale","enum":["C"],"type":"string"},"#,
        r#""days":{"items":{"type":"integer"},"type":"array"}},"required":["unit"]}"#,
    );
    assert_eq!(str::from_utf8(definition.schema_bytes()).unwrap(), expected);
}

#[test]
fn any_other_schema_and_member_passes_through_whole() {
    let schema = r##"{"type":"object", "anyOf":[{"$ref":"#/$defs/a"}],"$defs":{"a":{}},"x-y":1}"##;
    for key in ["schema", "inputSchema"] {
        let members = r#""name":"a","description":"A.","annotations":{"readOnlyHint":true},"x":2"#;
        let json = format!("\u{feff}{{\r\n{members},\"{key}\":{schema}}}\r\n");
        let definition = ToolDefinition::parse(json).unwrap();
        assert_eq!(definition.schema_bytes(), schema.as_bytes());
        assert_eq!(definition.tool().annotations.as_ref().unwrap().read_only_hint, Some(true));
        assert_eq!(json!(definition.tool().extra), json!({"x": 2}));
    }
}

#[test]
fn a_bad_or_duplicate_file_is_named_with_its_field() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("tool.json");
    let registry = Registry::new();
    registry.add_tool_fn("taken", "Is there.", JsonSchema::new(), ok).unwrap();

    let with = |field: &str, value| {
        let mut good = json!({"name": "a", "description": "A.", "schema": {"type": "object"}});
        good[field] = value;
        good.to_string()
    };
    let mirrored = json!({"type": "object", "properties": {"a": {"x-mcp-header": "no good"}}});
    for (json, named) in [
        (with("name", json!("taken")), "`name` is taken"),
        (with("name", json!("two words")), "`name` must be"),
        (with("name", json!(7)), "`name`: invalid type"),
        (with("description", json!(" ")), "`description` is missing or empty"),
        (with("schema", json!({"type": "array"})), "`schema` must be"),
        (with("schema", json!({"type": "object", "required": 1})), "`schema` is not valid"),
        (with("schema", json!({"type": "object", "$ref": "other.json"})), "`schema` is not valid"),
        (with("schema", mirrored), "`schema` is not valid: x-mcp-header"),
        (with("inputSchema", json!({"type": "object"})), "duplicate field `schema`"),
        (with("outputSchema", json!({"type": 1})), "`outputSchema` is not valid"),
        (with("annotations", json!({"readOnlyHint": "yes"})), "`readOnlyHint`: invalid type"),
        (r#"{"name": "a", "description": "A."}"#.into(), "missing field `schema`"),
        ("{\n\"name\": \"a\",\n}".into(), "line 3"),
    ] {
        std::fs::write(&path, json).unwrap();
        let error = registry.add_tool_from_file(&path, ok).unwrap_err();
        let message = error.to_string();
        assert!(message.contains("tool.json") && message.contains(named), "{message}");
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
    }
    assert_eq!(registry.tools().len(), 1);

    let absent = registry.add_tool_from_file(folder.path().join("absent.json"), ok).unwrap_err();
    assert!(absent.kind() == ErrorKind::Io && absent.to_string().contains("absent.json"));
}
