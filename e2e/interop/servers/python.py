"""A server on the Python SDK. It offers what typescript.mjs does, except for tasks.

Usage: python python.py stdio|streamable-http|sse, with the port in PORT.
"""

import os
import sys
from typing import Annotated

import anyio
from mcp.server.mcpserver import (
    Context,
    Elicit,
    ListRoots,
    MCPServer,
    RequestStateSecurity,
    Resolve,
    Sample,
)
from mcp.server.mcpserver.exceptions import ToolError
from mcp_types import Completion, CreateMessageResult, ListRootsResult, SamplingMessage, TextContent
from pydantic import BaseModel, Field

NOTE = "note://today"

# With one key for all, any instance behind a load balancer can continue another's input round.
security = RequestStateSecurity(keys=["a key for tests, which guards nothing"])
server = MCPServer("python", version="1.0.0", log_level="WARNING", request_state_security=security)
workers: set[object] = set()


class Sum(BaseModel):
    sum: int


class Person(BaseModel):
    name: str


@server.tool()
def add(a: int, b: int) -> Sum:
    return Sum(sum=a + b)


@server.tool()
def fail() -> str:
    raise ToolError("out of order")


@server.tool()
def locate(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]) -> str:
    return region


@server.tool()
async def count(to: int, context: Context) -> int:
    for step in range(1, to + 1):
        await context.report_progress(step, to)
    return os.getpid()


@server.tool()
async def log(context: Context) -> str:
    await context.log("info", "routine")
    await context.log("error", "trouble")
    return "logged"


def ask_name() -> Elicit[Person]:
    return Elicit("Who are you?", Person)


def ask_greeting(person: Annotated[Person, Resolve(ask_name)]) -> Sample:
    message = SamplingMessage(role="user", content=TextContent(type="text", text=person.name))
    return Sample([message], max_tokens=10)


def ask_roots() -> ListRoots:
    return ListRoots()


@server.tool()
def interview(
    greeting: Annotated[CreateMessageResult, Resolve(ask_greeting)],
    roots: Annotated[ListRootsResult, Resolve(ask_roots)],
) -> str:
    return f"{greeting.content.text} in {roots.roots[0].uri}"


@server.tool()
async def work() -> None:
    worker = object()
    workers.add(worker)
    try:
        await anyio.sleep_forever()
    finally:
        workers.remove(worker)


@server.tool()
def running() -> int:
    return len(workers)


@server.tool()
async def touch(context: Context) -> str:
    await context.notify_tools_changed()
    await context.notify_resource_updated(NOTE)
    return "touched"


@server.resource(NOTE)
def today() -> str:
    return "Water the plants"


@server.resource("note://people/{name}")
def person(name: str) -> str:
    return f"About {name}"


@server.prompt()
def greet(name: str) -> str:
    return f"Greet {name}"


@server.completion()
async def complete(_reference, argument, _context) -> Completion:
    return Completion(values=[n for n in ("Ada", "Alan", "Grace") if n.startswith(argument.value)])


if sys.argv[1] == "stdio":
    server.run("stdio")
else:
    server.run(sys.argv[1], host="127.0.0.1", port=int(os.environ["PORT"]))
