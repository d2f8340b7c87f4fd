"""Lists and calls the tools of examples/server with the official Python client.

Usage: client_test.py stdio|http|sse PROGRAM_OR_URL VERSION
"""

import asyncio
import sys

from mcp import Client, StdioServerParameters
from mcp.client.sse import sse_client


async def main(kind, target, version):
    transports = {
        "stdio": lambda: StdioServerParameters(command=target, args=["--stdio"]),
        "http": lambda: target,
        "sse": lambda: sse_client(target),
    }
    mode = "auto" if version == "2026-07-28" else "legacy"
    async with Client(transports[kind](), mode=mode) as client:
        assert client.protocol_version == version, client.protocol_version

        listed = await client.list_tools()
        assert [tool.name for tool in listed.tools] == ["echo", "word_count"], listed

        text = "naïve\n世界 🦀"
        echoed = await client.call_tool("echo", {"text": text})
        assert [block.text for block in echoed.content] == [text], echoed
        counted = await client.call_tool("word_count", {"text": text})
        assert counted.structured_content == {"words": 3}, counted
        refused = await client.call_tool("echo", {"text": 1})
        assert refused.is_error, refused


asyncio.run(main(*sys.argv[1:]))
