"""The Python SDK's server on uvicorn, with its default keep-alive. The argument is the port."""

import sys

import uvicorn
from mcp.server import MCPServer

server = MCPServer("idle", log_level="ERROR")


@server.tool()
def work() -> str:
    return "ok"


uvicorn.run(server.streamable_http_app(), host="127.0.0.1", port=int(sys.argv[1]), log_level="error")
