#!/usr/bin/env python3
"""Puts nginx and MCP gateways in turn between wrk and the canned server, each on one thread."""
import argparse
import json
import os
import resource
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

HERE = Path(__file__).resolve().parent
CONNECTIONS, IDLE_CALLERS, NEW_CALLERS = 64, 1000, 30
# For each tool: how many calls are timed, and the least size of an answer.
WORKLOADS = {"small": (10_000, 64), "1m": (512, 1 << 20)}
CASES = [f"{tool}:{era}" for era in ("modern", "legacy") for tool in WORKLOADS]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--server", default=str(HERE / "target/release/server"))
parser.add_argument("--nginx", default="nginx")
parser.add_argument("--example", default=str(HERE.parent / "target/release/examples/gateway"))
parser.add_argument("--cli", default=str(HERE.parent / "target/release/mcp-dial"))
parser.add_argument("--tower", default=str(HERE / "gateway/tower/target/release/tower-proxy"))
parser.add_argument("--cases", nargs="+", default=CASES, choices=CASES, metavar="TOOL:UPSTREAM")
parser.add_argument("--rounds", type=int, default=7)
options = parser.parse_args()


@dataclass
class Endpoint:
    name: str
    pid: int
    port: int
    tool_prefix: str = ""

    @property
    def path(self) -> str:
        return "/" if self.name == "tower" else "/mcp"


@dataclass
class Run:
    cpu_us: float
    p99_ms: float


@contextmanager
def running(command: list[str]) -> Iterator["subprocess.Popen[str]"]:
    env = {**os.environ, "NO_PROXY": "127.0.0.1", "TOKIO_WORKER_THREADS": "1"}
    pipe = subprocess.PIPE
    log = subprocess.DEVNULL if command[0] == options.cli else None  # It logs a line for each call.
    with subprocess.Popen(command, env=env, stdin=pipe, stdout=pipe, stderr=log, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def upstream(era: str) -> Iterator[Endpoint]:
    flags = ["--legacy"] if era == "legacy" else []
    with running([options.server, "json", "--list-workloads", *flags]) as process:
        assert process.stdout
        yield Endpoint("direct", process.pid, urlsplit(process.stdout.readline()).port or 0)


@contextmanager
def proxy(name: str, server: Endpoint, as_child: bool = False) -> Iterator[Endpoint]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port: int = free.getsockname()[1]
    url, address = f"http://127.0.0.1:{server.port}/mcp", f"127.0.0.1:{port}"
    with TemporaryDirectory() as folder:
        config, nginx = Path(folder, "mcp.json"), Path(folder, "nginx.conf")
        entry = {"command": options.server, "args": ["stdio", "--list-workloads", "--legacy"]}
        config.write_text(json.dumps({"mcpServers": {"up": entry if as_child else {"url": url}}}))
        template = (HERE / "gateway/nginx.conf").read_text()
        nginx.write_text(template.replace("UPSTREAM", str(server.port)).replace("LISTEN", address))
        arguments = {
            "nginx": ["-p", folder, "-c", str(nginx), "-e", "stderr"],
            "example": [str(config), address],
            "cli": ["serve", "--config", str(config), "--http", address],
            "tower": [url, address],
        }
        with running([getattr(options, name), *arguments[name]]) as process:
            wait_for_port(name, port)
            yield Endpoint(name, process.pid, port, "" if name == "nginx" else "up__")


def wait_for_port(name: str, port: int) -> None:
    for _ in range(500):
        with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.02)
    sys.exit(f"{name} does not listen")


def request(endpoint: Endpoint, tool: str) -> tuple[str, dict[str, str]]:
    """The body and the headers of a call on 2026-07-28."""
    name, version = endpoint.tool_prefix + tool, "2026-07-28"
    meta = {
        "io.modelcontextprotocol/protocolVersion": version,
        "io.modelcontextprotocol/clientInfo": {"name": "wrk", "version": "4"},
        "io.modelcontextprotocol/clientCapabilities": {},
    }
    params = {"name": name, "arguments": {"query": "ledger"}, "_meta": meta}
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    return json.dumps(body, separators=(",", ":")), {
        "Content-Type": "application/json",
        "Accept": "application/json, text/event-stream",
        "MCP-Protocol-Version": version,
        "Mcp-Method": "tools/call",
        "Mcp-Name": name,
    }


def call(connection: HTTPConnection, endpoint: Endpoint, tool: str) -> object:
    """The content of one call's result."""
    connection.request("POST", endpoint.path, *request(endpoint, tool))
    response = connection.getresponse()
    body = response.read()
    if response.headers.get_content_type() == "text/event-stream":
        body = [line for line in body.splitlines() if line.startswith(b"data:")][-1][5:]
    if response.status != 200:
        sys.exit(f"{endpoint.name} answered {response.status} {body!r}")
    answer = json.loads(body)
    if "error" in answer or answer["result"].get("isError"):
        sys.exit(f"{endpoint.name} answered {answer}")
    return answer["result"]["content"]


def connect(endpoint: Endpoint) -> "closing[HTTPConnection]":
    return closing(HTTPConnection("127.0.0.1", endpoint.port, timeout=30))


def content(endpoint: Endpoint, tool: str) -> object:
    with connect(endpoint) as connection:
        return call(connection, endpoint, tool)


def cpu_us(pid: int) -> float:
    """In user space and in the kernel, on all threads."""
    files = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(file.read_text().split()[0]) for file in files) / 1000


def resident_mib(pid: int) -> float:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * resource.getpagesize() / 2**20


def load(endpoint: Endpoint, tool: str) -> Run:
    (calls, least_size), (body, headers) = WORKLOADS[tool], request(endpoint, tool)
    command = ["wrk", "-t1", f"-c{CONNECTIONS}", "-d30s", "--timeout", "30s"]
    command += ["-s", str(HERE / "gateway/calls.lua")]
    command += [f"http://127.0.0.1:{endpoint.port}{endpoint.path}"]
    command += ["--", str(calls), str(least_size), body, *sum(headers.items(), ())]
    before = cpu_us(endpoint.pid)
    with running(command) as wrk:
        assert wrk.stdout
        if "finished\n" not in wrk.stdout:
            sys.exit(f"{endpoint.name} did not answer {calls} calls in time")
        used = cpu_us(endpoint.pid) - before
        wrk.send_signal(signal.SIGINT)
        *_, wrong, figures = wrk.stdout.read().splitlines()
    answered, failed, p99_us = map(int, figures.split())
    if wrong or failed or answered != calls:
        sys.exit(f"{endpoint.name}: {answered} answers, {failed} socket errors. {wrong}")
    return Run(used / calls, p99_us / 1000)


def compare(case: str, names: list[str]) -> None:
    tool, era = case.split(":")
    with ExitStack() as stack:
        server = stack.enter_context(upstream(era))
        # tower-mcp's proxy opens its upstream with `initialize`.
        names = [name for name in names if name != "tower" or era == "legacy"]
        endpoints = [server, *(stack.enter_context(proxy(name, server)) for name in names)]
        for endpoint in endpoints:
            if content(endpoint, tool) != content(server, tool):
                sys.exit(f"{endpoint.name} changes the result")
            load(endpoint, tool)  # Opens the connections to the upstream.
        runs: dict[str, list[Run]] = {endpoint.name: [] for endpoint in endpoints}
        for number in range(options.rounds):
            for endpoint in endpoints[:: -1 if number % 2 else 1]:
                runs[endpoint.name].append(load(endpoint, tool))
    for name in names:
        ratios = [run.cpu_us / base.cpu_us for run, base in zip(runs[name], runs["nginx"])]
        added = [run.p99_ms - base.p99_ms for run, base in zip(runs[name], runs["direct"])]
        ratio = f"{median(ratios):.2f} ({min(ratios):.2f}-{max(ratios):.2f})"
        cpu = median(run.cpu_us for run in runs[name])
        print(f"{case:14}{name:9}{cpu:12.1f}{ratio:>22}{median(added):14.1f}", flush=True)


def idle(name: str) -> None:
    """Each caller makes one call to a new process, and keeps its connection."""
    with upstream("legacy") as server, proxy(name, server) as endpoint, ExitStack() as callers:
        content(endpoint, "small")
        before = resident_mib(endpoint.pid)
        for _ in range(IDLE_CALLERS):
            call(callers.enter_context(connect(endpoint)), endpoint, "small")
        after = resident_mib(endpoint.pid)
    print(f"{'idle':14}{name:9}{before:12.1f}{after:22.1f}{after - before:14.1f}", flush=True)


def first_call_ms(endpoint: Endpoint) -> float:
    """Opens a 2025-11-25 session, which the gateway takes for a new caller, and times its first call."""
    headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "a", "version": "1"}}
    with connect(endpoint) as connection:

        def post(message: dict[str, object]) -> bytes:
            connection.request("POST", endpoint.path, json.dumps({"jsonrpc": "2.0", **message}), headers)
            response = connection.getresponse()
            headers.setdefault("Mcp-Session-Id", response.headers["Mcp-Session-Id"])
            return response.read()

        post({"id": 1, "method": "initialize", "params": hello})
        post({"method": "notifications/initialized"})
        began = time.perf_counter()
        answer = post({"id": 2, "method": "tools/call", "params": {"name": endpoint.tool_prefix + "small"}})
        if b'"content"' not in answer or b'"isError":true' in answer:
            sys.exit(f"{endpoint.name} answered {answer!r}")
        return (time.perf_counter() - began) * 1000


def new_callers(name: str, as_child: bool) -> None:
    with upstream("legacy") as server, proxy(name, server, as_child) as endpoint:
        content(endpoint, "small")
        before = resident_mib(endpoint.pid)
        wait = median(first_call_ms(endpoint) for _ in range(NEW_CALLERS))
        each = (resident_mib(endpoint.pid) - before) * 1024 / NEW_CALLERS
    print(f"{'stdio' if as_child else 'http':14}{name:9}{wait:12.1f}{each:22.0f}", flush=True)


def main() -> None:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    for program in ("wrk", options.nginx, options.server):
        if not shutil.which(program):
            sys.exit(f"cannot find {program}")
    names = ["nginx"]
    for name in ("example", "cli", "tower"):
        if shutil.which(getattr(options, name)):
            names.append(name)
        else:
            print(f"leaving out {name}: cannot find {getattr(options, name)}", file=sys.stderr)
    print(f"{'case':14}{'proxy':9}{'cpu us/call':>12}{'ratio (range)':>22}{'added p99 ms':>14}")
    for case in options.cases:
        compare(case, names)
    print(f"\n{'':23}{'MiB before':>12}{f'with {IDLE_CALLERS} callers':>22}{'growth':>14}")
    for name in names:
        idle(name)
    print(f"\n{'a new caller':23}{'first ms':>12}{'KiB':>22}")
    for name in [name for name in names if name in ("example", "cli")]:
        for as_child in (False, True):
            new_callers(name, as_child)


main()
