"""Checks that the official Python client gets the same from server-everything through a gateway as
directly, in both eras.

Usage: everything_test.py SERVER_SCRIPT URL...
"""

import asyncio
import json
import re
import sys

from mcp import Client, StdioServerParameters, types

ONE_ERA_ONLY = {"ttlMs", "cacheScope", "resultType", "execution", "_meta"}
PROMPTS = {
    "simple-prompt": {},
    "args-prompt": {"city": "Oslo"},
    "resource-prompt": {"resourceType": "Text", "resourceId": "2"},
}
CALLS = {
    "echo": {"message": "naïve\n世界 🦀"},
    "get-sum": {"a": "not a number"},
    "get-annotated-message": {"messageType": "error", "includeImage": True},
    "get-resource-links": {"count": 2},
    "get-structured-content": {"location": "Chicago"},
    "trigger-elicitation-request": {},
    "trigger-url-elicitation": {"url": "https://example.com/", "elicitationId": "one"},
    "trigger-sampling-request": {"prompt": "Hi"},
}


def comparable(model):
    text = model.model_dump_json(by_alias=True, exclude_none=True)
    text = re.sub(r"\d+:\d\d:\d\d\s?[AP]M", "TIME", text)
    return json.loads(text, object_hook=lambda it: {k: it[k] for k in it.keys() - ONE_ERA_ONLY})


async def visit(target, mode):
    seen = {"questions": [], "progress": []}

    async def elicit(_context, params):
        seen["questions"].append(comparable(params))
        content = None if params.mode == "url" else {"name": "Ada"}
        return types.ElicitResult(action="accept", content=content)

    async def sample(_context, params):
        seen["questions"].append(comparable(params))
        content = types.TextContent(type="text", text="Hello.")
        return types.CreateMessageResult(role="assistant", model="greeter", content=content)

    async def roots(_context):
        return types.ListRootsResult(roots=[types.Root(uri="file:///project")])

    async def report(progress, total, _message):
        seen["progress"].append((progress, total))

    handlers = {
        "elicitation_callback": elicit,
        "sampling_callback": sample,
        "list_roots_callback": roots,
    }
    async with Client(target, mode=mode, **handlers) as client:
        assert client.protocol_version == ("2026-07-28" if mode == "auto" else "2025-11-25")
        seen["instructions"] = client.instructions
        for listing in ("tools", "prompts", "resources", "resource_templates"):
            seen[listing] = comparable(await getattr(client, f"list_{listing}")())
        listed = [resource["uri"] for resource in seen["resources"]["resources"]]
        for uri in [*listed, "demo://resource/dynamic/text/7"]:
            seen[uri] = comparable(await client.read_resource(uri))
        for name, arguments in PROMPTS.items():
            seen[name] = comparable(await client.get_prompt(name, arguments))
        prompt = types.PromptReference(type="ref/prompt", name="completable-prompt")
        typed = {"name": "department", "value": "S"}
        seen["completion"] = comparable(await client.complete(prompt, typed))
        for name, arguments in CALLS.items():
            seen[name] = comparable(await client.call_tool(name, arguments))
        steps = {"duration": 0.3, "steps": 3}
        long = client.call_tool("trigger-long-running-operation", steps, progress_callback=report)
        seen["long"] = comparable(await long)
    return seen


async def main(script, *urls):
    direct = await visit(StdioServerParameters(command="node", args=[script, "stdio"]), "legacy")
    assert len(direct["tools"]["tools"]) == 17, direct["tools"]
    assert len(direct["questions"]) == 3 and len(direct["progress"]) == 3, direct
    for url in urls:
        for mode in ("legacy", "auto"):
            seen = await visit(url, mode)
            for part, expected in direct.items():
                assert seen[part] == expected, (url, mode, part, seen[part], expected)


asyncio.run(main(*sys.argv[1:]))
