"""The providers' rules for schemas that their SDKs' types do not hold. Each function asserts."""

import re

from jsonschema import Draft202012Validator

SINGLE = [
    "additionalProperties",
    "contains",
    "else",
    "if",
    "items",
    "not",
    "propertyNames",
    "then",
    "unevaluatedItems",
    "unevaluatedProperties",
]
STRICT_KEYWORDS = {
    "string": {"enum", "format", "pattern"},
    "number": {"enum", "multipleOf", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"},
    "boolean": {"enum"},
    "null": set(),
    "array": {"items", "minItems", "maxItems"},
    "object": {"properties", "required", "additionalProperties"},
}
STRICT_KEYWORDS["integer"] = STRICT_KEYWORDS["number"]
STRICT_FORMATS = [
    "date-time",
    "time",
    "date",
    "duration",
    "email",
    "hostname",
    "ipv4",
    "ipv6",
    "uuid",
]
GEMINI_KEYWORDS = {
    "type",
    "format",
    "title",
    "description",
    "enum",
    "items",
    "prefixItems",
    "minItems",
    "maxItems",
    "minimum",
    "maximum",
    "anyOf",
    "oneOf",
    "properties",
    "additionalProperties",
    "required",
}
META = Draft202012Validator(
    Draft202012Validator.META_SCHEMA, format_checker=Draft202012Validator.FORMAT_CHECKER
)


def types(schema):
    named = schema.get("type", [])
    return [named] if isinstance(named, str) else named


def walk(schema, level=0):
    """Yields each subschema, with the number of objects and arrays that it is or is in."""
    level += bool({"object", "array"} & set(types(schema)))
    yield schema, level
    children = [schema.get(keyword) for keyword in SINGLE]
    for keyword in ("allOf", "anyOf", "oneOf", "prefixItems"):
        children += schema.get(keyword, [])
    for keyword in ("properties", "patternProperties", "dependentSchemas"):
        children += schema.get(keyword, {}).values()
    for child in children:
        if isinstance(child, dict):
            yield from walk(child, level)


def common(schema):
    META.validate(schema)
    assert schema["type"] == "object" and "properties" in schema
    assert not {"anyOf", "oneOf", "allOf", "enum", "const", "not"} & set(schema)
    for node, _ in walk(schema):
        assert "$ref" not in node
        assert "array" not in types(node) or isinstance(node.get("items"), dict)


def compatible(schema, is_strict):
    """Ollama drops a description at the top, and every keyword but these."""
    assert "description" not in schema
    kept = {"anyOf", "description", "enum", "items", "properties", "required", "type"}
    for node, _ in walk(schema):
        assert is_strict or set(node) <= kept | {"additionalProperties"}


def openai_strict(schema):
    names, values = [], []
    for node, level in walk(schema):
        assert level <= 10
        assert bool(types(node)) != ("anyOf" in node)
        allowed = {"type", "description", "anyOf"}.union(*map(STRICT_KEYWORDS.get, types(node)))
        assert set(node) <= allowed
        assert node.get("format", "date") in STRICT_FORMATS
        assert not re.search(r"\(\?<?[=!]", node.get("pattern", ""))
        if "object" in types(node):
            assert node["additionalProperties"] is False
            assert sorted(node["required"]) == sorted(node["properties"])
            names += node["properties"]
        own = [str(value) for value in node.get("enum", [])]
        assert len(own) <= 250 or len("".join(own)) <= 15_000
        values += own
    assert len(names) <= 5000 and len(values) <= 1000
    assert len("".join(names + values)) <= 120_000
    assert not re.search('["\n]', "".join(names + values))


def anthropic(schema):
    assert all(re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", name) for name in schema["properties"])


def gemini(schema):
    assert all(re.fullmatch(r"[a-zA-Z_][a-zA-Z0-9_]{0,63}", name) for name in schema["properties"])
    for node, _ in walk(schema):
        assert set(node) <= GEMINI_KEYWORDS
        assert all(type(value) in (str, int, float) for value in node.get("enum", []))
        assert set(node.get("required", [])) <= set(node.get("properties", {}))


def bedrock(schema):
    anthropic(schema)
    assert set(schema) <= {"type", "properties", "required"}
