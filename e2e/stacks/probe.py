"""A stdio server whose tools' descriptions say how it was started. It also writes that to the file in NOTE."""

import json
import os
import sys
from pathlib import Path

TOOLS = ("drop", "read", "write")


def answer(message, seen):
    results = {
        "initialize": {
            "protocolVersion": "2025-11-25",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "probe", "version": "1"},
        },
        "tools/list": {
            "tools": [{"name": it, "description": json.dumps(seen), "inputSchema": {"type": "object"}} for it in TOOLS]
        },
    }
    result = results.get(message["method"])
    body = {"result": result} if result else {"error": {"code": -32601, "message": "Method not found"}}
    return json.dumps({"jsonrpc": "2.0", "id": message["id"], **body})


if __name__ == "__main__":
    seen = {"command": sys.argv[1:], "cwd": os.getcwd(), "env": dict(os.environ)}
    if "NOTE" in os.environ:
        Path(os.environ["NOTE"]).write_text(json.dumps(seen))
    for line in sys.stdin:
        if "id" in (message := json.loads(line)):
            print(answer(message, seen), flush=True)
