#!/usr/bin/env python3
"""Times one tool call over HTTP, from start to exit, by mcp-dial and by the Inspector's CLI.

Run it from the project root, after `source e2e/interop/install`.
"""
import argparse
import os
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

INSPECTOR = "@modelcontextprotocol/inspector@2.19.0"


def install_inspector() -> Path:
    prefix = Path("target/inspector").resolve()
    program = prefix / "node_modules/.bin/mcp-inspector"
    if not program.exists():
        flags = ["--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"]
        subprocess.run(["npm", "install", "--prefix", str(prefix), *flags, INSPECTOR], check=True)
    return program


@contextmanager
def server_everything() -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    program = "e2e/interop/node_modules/.bin/mcp-server-everything"
    preload = "./e2e/interop/servers/loopback.mjs"
    command = ["node", "--import", preload, program, "streamableHttp"]
    env, null = {**os.environ, "PORT": str(port)}, subprocess.DEVNULL
    server = subprocess.Popen(command, env=env, stdout=null, stderr=null)
    try:
        for _ in range(300):
            with socket.socket() as client:
                if client.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}/mcp"
    finally:
        server.kill()
        server.wait()


def milliseconds(command: list[str], home: str) -> float:
    env = {"PATH": os.environ["PATH"], "HOME": home}
    start = time.perf_counter()
    output = subprocess.check_output(command, env=env, stdin=subprocess.DEVNULL)
    elapsed = time.perf_counter() - start
    if b"Echo: hello" not in output:
        raise SystemExit(f"{command[0]} printed {output!r}")
    return elapsed * 1000


def spread(values: list[float], digits: int) -> str:
    return f"{median(values):.{digits}f} ({min(values):.{digits}f}-{max(values):.{digits}f})"


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("binary", nargs="?", default="target/release/mcp-dial")
parser.add_argument("--rounds", type=int, default=21)
options = parser.parse_args()
inspector = install_inspector()

with server_everything() as url, TemporaryDirectory() as home:
    call = ["--method", "tools/call", "--tool-name", "echo", "--tool-arg", "message=hello"]
    commands = [
        [options.binary, "call", url, "echo", "message=hello"],
        [str(inspector), "--cli", url, "--transport", "http", *call],
    ]
    # Every other round runs backwards. The first two warm the server up, and do not count.
    steps = [-1 if number % 2 else 1 for number in range(options.rounds + 2)]
    rounds = [[milliseconds(it, home) for it in commands[::step]][::step] for step in steps][2:]

print(f"median (range) of {options.rounds} rounds")
print("mcp-dial, ms ", spread([ours for ours, _ in rounds], 1))
print("Inspector, ms", spread([theirs for _, theirs in rounds], 1))
print("ratio        ", spread([ours / theirs for ours, theirs in rounds], 3))
