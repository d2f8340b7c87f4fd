"""Puts generated stacks of config files to Codex, to opencode and to mcp-dial, and compares what each makes of them.

Every program gets a scratch home and no variable of the caller's. Its servers are mocks, and its proxy and its npm
registry are a port on loopback that refuses everything.
"""

import argparse
import contextlib
import fnmatch
import json
import os
import random
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import probe

PROGRAMS, REMOTE = ("a", "b"), "h"
VARIABLES, HEADERS = ("V1", "V2", "V3"), ("x-1", "x-2")
FOLDERS = ("work/repo", "work/repo/mid", "work/repo/mid/leaf")
TIMEOUT = 120


class Mock(BaseHTTPRequestHandler):
    """Is the remote server at /mcp/..., and refuses all else."""

    def do_POST(self):
        if not self.path.startswith("/mcp/"):
            return self.refuse()
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        seen = {"url": URL + self.path, "headers": {it: self.headers[it] for it in HEADERS if it in self.headers}}
        body = probe.answer(message, seen).encode() if "id" in message else b""
        self.send_response(200 if body else 202)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        with contextlib.suppress(ConnectionError):  # The client may have closed already.
            self.wfile.write(body)

    def refuse(self):
        self.send_error(405)

    do_GET = do_CONNECT = refuse

    def log_message(self, *_):
        pass


MOCK = ThreadingHTTPServer(("127.0.0.1", 0), Mock)
URL = f"http://127.0.0.1:{MOCK.server_port}"


class Machine:
    """A scratch folder with a home, and with `work/repo/mid/leaf` beside it."""

    def __init__(self, root, folder, has_git):
        self.root, self.folder, self.files = root, root / folder, {}
        for name in ("home", "tmp", FOLDERS[-1]):
            (root / name).mkdir(parents=True)
        for name in ("one", "two"):
            self.write(f"bin/{name}", f'#!/bin/sh\nexec "{sys.executable}" -IS "{probe.__file__}" {name} "$@"\n')
            (root / "bin" / name).chmod(0o755)
        self.files.clear()
        self.env = {
            "HOME": f"{root}/home",
            "TMPDIR": f"{root}/tmp",
            "PATH": f"{root}/bin:{os.defpath}",
            "GIVEN": "from the shell",
            "OTHER_API_KEY": "for another server",
            "NO_PROXY": "127.0.0.1",
            **dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "npm_config_registry"), URL),
            **{f"OPENCODE_DISABLE_{it}": "1" for it in ("AUTOUPDATE", "DEFAULT_PLUGINS", "MODELS_FETCH")},
            "OPENCODE_PURE": "1",
        }
        if has_git:
            self.run("git", "init", "-q", root / FOLDERS[0], check=True)

    def write(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(text)
        self.files[name] = text

    def run(self, *words, check=False):
        pipes = {"input": "", "capture_output": True, "text": True}
        ended = subprocess.run(words, cwd=self.folder, env=self.env, timeout=TIMEOUT, check=False, **pipes)
        assert not (check and ended.returncode), f"{words}: {ended.stderr}"
        return ended

    def dial(self, program):
        """The servers whose tools mcp-dial lists, each with how it was started or reached."""
        servers = {}
        for tool in json.loads(self.run(program, "tools", "--json").stdout or "{}").get("tools", []):
            server, name = tool["name"].split("__")
            seen = json.loads(tool["description"])
            if "env" in seen:
                seen["env"] = {it: value for it, value in seen["env"].items() if it in (*VARIABLES, "GIVEN")}
            servers.setdefault(server, {**seen, "tools": []})["tools"].append(name)
        return servers


def some(rng, items, least=0):
    return rng.sample(items, rng.randint(least, len(items)))


def maybe(rng, **keys):
    return {key: value for key, value in keys.items() if rng.random() < 0.5}


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {toml(it)}" for key, it in value.items()) + "}"
    return json.dumps(value)


class Codex:
    users = ("home/.codex/config.toml",)
    projects = tuple(f"{folder}/.codex/config.toml" for folder in ("work", *FOLDERS))
    own_variables = ()
    masks_headers = False

    def __init__(self, program):
        self.program = program

    def file(self, rng, machine, tag, is_first):
        servers = {}
        for name in ["a", REMOTE] if is_first else some(rng, [*PROGRAMS, REMOTE], 1):
            entry = maybe(rng, enabled=rng.random() < 0.7, disabled_tools=some(rng, probe.TOOLS)[:2])
            entry |= maybe(rng, **maybe(rng, enabled_tools=some(rng, probe.TOOLS, 1)))
            if name == REMOTE:
                target = {"url": f"{URL}/mcp/{tag}"}
                entry |= maybe(rng, http_headers=dict.fromkeys(some(rng, HEADERS), tag))
            else:
                target = {"command": rng.choice(["one", "two"])}
                entry |= maybe(rng, args=[tag, "$GIVEN"], env=dict.fromkeys(some(rng, VARIABLES), tag))
                entry |= maybe(rng, env_vars=some(rng, ["GIVEN", "UNSET"]), cwd=f"{machine.root}/{rng.choice(FOLDERS)}")
            # Only `a` and the remote server are sure to have an earlier entry.
            servers[name] = entry | (target if is_first or name == "b" else maybe(rng, **target))
        return self.text(machine, servers, is_first)

    def text(self, machine, servers, is_users):
        own = {
            "projects": {f"{machine.root}/{it}": {"trust_level": "trusted"} for it in ("work", *FOLDERS)},
            "analytics": {"enabled": False},
            "features": {"plugins": False},
        }
        return "".join(f"{k} = {toml(v)}\n" for k, v in {"mcp_servers": servers, **(own if is_users else {})}.items())

    def servers(self, machine):
        servers = {}
        for name in (*PROGRAMS, REMOTE):
            ended = machine.run(self.program, "mcp", "get", name, "--json")
            if "No MCP server named" in ended.stderr:
                continue
            assert ended.returncode == 0, ended.stderr
            entry = json.loads(ended.stdout)
            way, allowed = entry["transport"], entry["enabled_tools"]
            tools = [it for it in probe.TOOLS if allowed is None or it in allowed]
            tools = [it for it in tools if it not in (entry["disabled_tools"] or []) and entry["enabled"]]
            if name == REMOTE:
                servers[name] = {"url": way["url"], "headers": way["http_headers"] or {}, "tools": tools}
                continue
            env = {it: machine.env[it] for it in way["env_vars"] if it in machine.env} | (way["env"] or {})
            cwd = way["cwd"] or str(machine.folder)
            servers[name] = {"command": [way["command"], *way["args"]], "cwd": cwd, "env": env, "tools": tools}
        return servers

    def start_child(self, machine, env):
        machine.write(self.users[0], self.text(machine, {"a": {"command": "one", "env": env}}, True))
        messages = [
            {"id": 1, "method": "initialize", "params": {"clientInfo": {"name": "compare", "version": "1"}}},
            {"method": "initialized"},
            {"id": 2, "method": "mcpServerStatus/list", "params": {}},
        ]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
        with subprocess.Popen([self.program, "app-server"], cwd=machine.folder, env=machine.env, **pipes) as server:
            limit = threading.Timer(TIMEOUT, server.kill)
            limit.start()
            print(*map(json.dumps, messages), sep="\n", file=server.stdin, flush=True)
            any(json.loads(line).get("id") == 2 for line in server.stdout)
            server.stdin.close()
            server.wait()
            limit.cancel()


class Opencode:
    users = (
        *(f"home/.config/opencode/{name}" for name in ("config.json", "opencode.json", "opencode.jsonc")),
        "home/.opencode/opencode.json",
    )
    projects = tuple(
        f"{folder}/{name}"
        for folder in ("work", *FOLDERS)
        for name in ("opencode.json", "opencode.jsonc", ".opencode/opencode.json")
    )
    own_variables = ("OPENCODE_PID",)
    masks_headers = True

    def __init__(self, program):
        self.program = program

    def file(self, rng, machine, tag, is_first):
        servers = {}
        for name in ["a", REMOTE] if is_first else some(rng, [*PROGRAMS, REMOTE]):
            values = [tag, "{env:GIVEN}", "{env:UNSET}!", "{file:./value}"]
            if name == REMOTE:
                target = {"type": "remote", "url": f"{URL}/mcp/{tag}"}
                entry = maybe(rng, headers={it: rng.choice(values) for it in some(rng, HEADERS)})
            else:
                target = {"type": "local", "command": [rng.choice(["one", "two"]), *some(rng, values)]}
                entry = maybe(rng, environment={it: rng.choice(values) for it in some(rng, VARIABLES)})
            switch = {"enabled": rng.random() < 0.7}
            servers[name] = entry | (target | maybe(rng, **switch) if is_first or rng.random() < 0.7 else switch)
        patterns = ["*", "a_*", "a_drop", "b_????", "h_write", "*_drop", "h*", "bash"]
        tools = {it: rng.random() < 0.5 for it in rng.sample(patterns, 2)}
        actions = ["allow", "ask", "deny", {"*": "deny"}]
        permission = {it: rng.choice(actions) for it in rng.sample(patterns, 2)}
        return json.dumps({"mcp": servers, **maybe(rng, tools=tools, permission=permission)})

    def servers(self, machine):
        config, servers = json.loads(machine.run(self.program, "debug", "config", check=True).stdout), {}

        def is_allowed(tool):
            actions = [it for key, it in config.get("permission", {}).items() if fnmatch.fnmatchcase(tool, key)]
            return not actions or actions[-1] not in ("deny", {"*": "deny"})

        for name, entry in config["mcp"].items():
            tools = [it for it in probe.TOOLS if is_allowed(f"{name}_{it}") and entry.get("enabled", True)]
            if entry.get("type") == "remote":
                servers[name] = {"url": entry["url"], "headers": entry.get("headers", {}), "tools": tools}
            elif entry.get("type") == "local":
                env = {"GIVEN": machine.env["GIVEN"], **entry.get("environment", {})}
                servers[name] = {"command": entry["command"], "cwd": str(machine.folder), "env": env, "tools": tools}
        return servers

    def start_child(self, machine, env):
        entry = {"type": "local", "command": ["one"], "environment": env}
        machine.write(self.users[0], json.dumps({"mcp": {"a": entry}}))
        machine.run(self.program, "mcp", "list", check=True)


def compare_stack(host, dial, root, rng):
    machine = Machine(root, rng.choice(FOLDERS), has_git=rng.random() < 0.75)

    def write(names):
        for name in names:
            tag = f"file{len(machine.files)}"
            machine.write(name, host.file(rng, machine, tag, name == host.users[0]))
            (root / name).with_name("value").write_text(f"beside {Path(name).parent}\n")

    write([host.users[0], *some(rng, host.users[1:])])
    users = machine.dial(dial)
    write(rng.sample(host.projects, rng.randint(2, 4)))
    for name, server in machine.dial(dial).items():
        before = users.get(name, {"tools": []})
        if {**before, "tools": [it for it in before["tools"] if it in server["tools"]]} != server:
            return f"untrusted files changed {before} to {server}, in {machine.files}"
    machine.run(dial, "trust")
    ours = machine.dial(dial)
    if host.masks_headers and REMOTE in ours:
        ours[REMOTE]["headers"] = dict.fromkeys(ours[REMOTE]["headers"], "***")
    theirs = {name: server for name, server in host.servers(machine).items() if server["tools"]}
    return None if ours == theirs else f"in {machine.folder}\n  {theirs=}\n  {ours=}\n  files={machine.files}"


def compare_environment(host, dial, root):
    machine, note = Machine(root, FOLDERS[0], has_git=True), root / "note"
    machine.env |= {"LANG": "C.UTF-8", "TZ": "UTC", "DISPLAY": ":0", "SSL_CERT_DIR": f"{root}/tmp"}
    host.start_child(machine, {"NOTE": str(note)})
    theirs = json.loads(note.read_text())["env"]
    note.unlink()
    machine.dial(dial)
    ours = json.loads(note.read_text())["env"]
    # The shell sets PWD, and a host may put its own helpers on the PATH.
    names = (ours.keys() | theirs.keys()) - {"PWD", "OLDPWD", "PATH", *host.own_variables}
    different = {it: (theirs.get(it), ours.get(it)) for it in names if theirs.get(it) != ours.get(it)}
    return f"the host's and ours: {different}" if different else None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("dial", "codex", "opencode"):
        parser.add_argument(name, type=lambda it: Path(it).resolve())
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--codex-stacks", type=int, default=40)
    parser.add_argument("--opencode-stacks", type=int, default=12)
    options, failed = parser.parse_args(), 0
    threading.Thread(target=MOCK.serve_forever, daemon=True).start()
    for host, count in (Codex(options.codex), options.codex_stacks), (Opencode(options.opencode), options.opencode_stacks):
        name, agreed = type(host).__name__, 0
        for case in ["environment", *range(options.seed, options.seed + count)]:
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
                root = Path(folder).resolve()
                if case == "environment":
                    fault = compare_environment(host, options.dial, root)
                else:
                    fault = compare_stack(host, options.dial, root, random.Random(case))
            if fault:
                print(f"FAIL {name} {case}: {fault}", flush=True)
            agreed += not fault
        print(f"{name}: {agreed} of {count + 1} agree", flush=True)
        failed += count + 1 - agreed
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
