"""Checks the cases that sdks.rs wrote against the providers' SDK types and rules. It is offline.

Usage: sdks_test.py CASES.json
"""

import base64
import functools
import json
import re
import sys
from collections.abc import Iterator

import anthropic.types
import botocore.session
import botocore.validate
import openai.types.chat
import openai.types.responses
import pydantic
import rules
from google.genai import types as genai

NAME = r"[a-zA-Z0-9_-]{1,64}"
BEDROCK = botocore.session.get_session().get_service_model("bedrock-runtime")
CONVERSE = BEDROCK.operation_model("Converse")
adapter = functools.cache(pydantic.TypeAdapter)


def conforms(kind, value):
    """Validates against a TypedDict. Pydantic checks iterables lazily and drops unknown keys."""

    def drain(it):
        if isinstance(it, dict):
            return {key: drain(member) for key, member in it.items()}
        return [drain(item) for item in it] if isinstance(it, list | Iterator) else it

    assert drain(adapter(kind).validate_python(value)) == value, "a key is unknown to the SDK"


def check_function(function):
    assert re.fullmatch(NAME, function["name"])
    rules.common(function["parameters"])
    if function.get("strict"):
        rules.openai_strict(function["parameters"])


def chat_tool(tool):
    conforms(openai.types.chat.ChatCompletionFunctionToolParam, tool)
    check_function(tool["function"])
    rules.compatible(tool["function"]["parameters"], tool["function"].get("strict"))
    return tool["function"]["name"]


def chat_turn(message, replies):
    openai.types.chat.ChatCompletionMessage.model_validate(message)
    ids = [call["id"] for call in message["tool_calls"]]
    assert [reply["tool_call_id"] for reply in replies[: len(ids)]] == ids
    for reply in replies[: len(ids)]:
        conforms(openai.types.chat.ChatCompletionToolMessageParam, reply)
    for reply in replies[len(ids) :]:
        conforms(openai.types.chat.ChatCompletionUserMessageParam, reply)


def responses_tool(tool):
    conforms(openai.types.responses.FunctionToolParam, tool)
    check_function(tool)
    return tool["name"]


def responses_turn(items, replies):
    for item, reply in zip(items, replies, strict=True):
        call = openai.types.responses.ResponseFunctionToolCall.model_validate(item)
        conforms(openai.types.responses.response_input_param.FunctionCallOutput, reply)
        assert reply["call_id"] == call.call_id


def anthropic_tool(tool):
    conforms(anthropic.types.ToolParam, tool)
    assert re.fullmatch(NAME, tool["name"])
    rules.common(tool["input_schema"])
    rules.anthropic(tool["input_schema"])
    return tool["name"]


def anthropic_turn(message, replies):
    [reply] = replies
    assert set(reply) == {"role", "content"} and reply["role"] == "user"
    for use, result in zip(message["content"], reply["content"], strict=True):
        conforms(anthropic.types.ToolResultBlockParam, result)
        assert result["tool_use_id"] == anthropic.types.ToolUseBlock.model_validate(use).id
        assert result["content"]
        for block in result["content"]:
            assert block["text"].strip() if block["type"] == "text" else not result["is_error"]


def gemini_tool(declaration):
    genai.Tool.model_validate({"functionDeclarations": [declaration]})
    genai.JSONSchema.model_validate(declaration["parametersJsonSchema"])
    assert re.fullmatch(r"[a-zA-Z_][a-zA-Z0-9_.:-]{0,127}", declaration["name"])
    rules.common(declaration["parametersJsonSchema"])
    rules.gemini(declaration["parametersJsonSchema"])
    return declaration["name"]


def gemini_turn(message, replies):
    asked, answered, *attached = (
        genai.Content.model_validate_json(json.dumps(m)) for m in [message, *replies]
    )
    calls = [part.function_call for part in asked.parts]
    responses = [part.function_response for part in answered.parts]
    for call, response in zip(calls, responses, strict=True):
        assert (response.id, response.name) == (call.id, call.name)
        assert set(response.response) in ({"output"}, {"error"})
        assert '"$ref":' not in json.dumps(response.response)
        assert not response.parts
    for part in (part for content in attached for part in content.parts if not part.text):
        assert re.fullmatch(
            "image/(png|jpeg|webp)|application/pdf|audio/.*", part.inline_data.mime_type
        )


def converse(**request):
    botocore.validate.validate_parameters({"modelId": "m", **request}, CONVERSE.input_shape)
    fits_shape(CONVERSE.input_shape, request)


def fits_shape(shape, value):
    """Checks what botocore leaves to the service: patterns, enums and upper bounds."""
    if shape.type_name == "structure" and not shape.is_document_type:
        for key, member in value.items():
            fits_shape(shape.members[key], member)
    elif shape.type_name == "list":
        for item in value:
            fits_shape(shape.member, item)
    elif shape.type_name == "string":
        assert re.fullmatch(shape.metadata.get("pattern", "(?s).*"), value)
        assert len(value) <= shape.metadata.get("max", len(value))
        assert not shape.enum or value in shape.enum
    elif shape.type_name == "blob":
        base64.b64decode(value, validate=True)


def bedrock_tool(tool):
    converse(toolConfig={"tools": [tool]})
    rules.common(tool["toolSpec"]["inputSchema"]["json"])
    rules.bedrock(tool["toolSpec"]["inputSchema"]["json"])
    return tool["toolSpec"]["name"]


def bedrock_turn(message, replies):
    converse(messages=[message, *replies])
    [reply] = replies
    results = [block["toolResult"] for block in reply["content"]]
    for use, result in zip(message["content"], results, strict=True):
        assert result["toolUseId"] == use["toolUse"]["toolUseId"]
        assert "status" not in result or all("text" in block for block in result["content"])
    blocks = [block for result in results for block in result["content"]]
    assert all(block.get("text", "x").strip() for block in blocks)
    assert all(isinstance(block.get("json", {}), dict) for block in blocks)
    assert sum("image" in block for block in blocks) <= 20
    names = [block["document"]["name"] for block in blocks if "document" in block]
    assert len(set(names)) == len(names) <= 5
    assert all(re.fullmatch(r"[\w()\[\]-]+( [\w()\[\]-]+)*", name) for name in names)


def chat_exchange(request, events, response):
    params = openai.types.chat.completion_create_params.CompletionCreateParamsNonStreaming
    conforms(params, {"model": "m", **request})
    for event in events:
        openai.types.chat.ChatCompletionChunk.model_validate(event)
    openai.types.chat.ChatCompletion.model_validate(response)


def responses_exchange(request, _events, _response):
    params = openai.types.responses.response_create_params.ResponseCreateParamsNonStreaming
    conforms(params, {"model": "m", **request})


def anthropic_exchange(request, events, response):
    params = anthropic.types.message_create_params.MessageCreateParamsNonStreaming
    conforms(params, {"model": "m", **request})
    for event in events:
        adapter(anthropic.types.RawMessageStreamEvent).validate_python(event)
    anthropic.types.Message.model_validate(response)


def gemini_exchange(request, events, response):
    for content in request.pop("contents"):
        genai.Content.model_validate_json(json.dumps(content))
    config = request.pop("generationConfig") | request
    genai.GenerateContentConfig.model_validate_json(json.dumps(config))
    for event in [*events, response]:
        genai.GenerateContentResponse.model_validate_json(json.dumps(event))


def bedrock_exchange(request, events, response):
    converse(**request)
    stream = BEDROCK.operation_model("ConverseStream").output_shape.members["stream"]
    for shape, value in [*((stream, event) for event in events), (CONVERSE.output_shape, response)]:
        botocore.validate.validate_parameters(value, shape)
        fits_shape(shape, value)


EXCHANGES = {
    "openai-chat": chat_exchange,
    "openai-responses": responses_exchange,
    "anthropic": anthropic_exchange,
    "gemini": gemini_exchange,
    "bedrock": bedrock_exchange,
}
CHECKS = {
    "openai-chat": (chat_tool, chat_turn),
    "openai-responses": (responses_tool, responses_turn),
    "anthropic": (anthropic_tool, anthropic_turn),
    "gemini": (gemini_tool, gemini_turn),
    "bedrock": (bedrock_tool, bedrock_turn),
}


def main():
    with open(sys.argv[1], encoding="utf-8") as file:
        cases = json.load(file)
    definitions = turns = exchanges = 0
    for case in cases:
        if "request" in case:
            check = EXCHANGES[case["provider"].removesuffix("-strict")]
            check(case["request"], case["events"], case["response"])
            exchanges += 1
            continue
        provider, tools = case["provider"], case["tools"]
        check_tool, check_turn = CHECKS[provider.removesuffix("-strict")]
        if provider == "gemini":
            [wrapper] = tools
            tools = wrapper["functionDeclarations"]
        names = set()
        for tool in tools:
            try:
                names.add(check_tool(tool))
            except Exception:
                print(f"{provider} would refuse {json.dumps(tool)}", file=sys.stderr)
                raise
        assert len(names) == len(tools) > 0
        definitions += len(tools)
        if case["message"]:
            check_turn(case["message"], case["replies"])
            turns += 1
    assert definitions or exchanges
    print(f"{definitions} definitions, {turns} turns and {exchanges} exchanges fit the SDKs")


main()
