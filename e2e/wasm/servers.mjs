// The servers of the tests: real ones, a proxy that adds CORS to them, and a mock for faults.
import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { createServer, request as forward } from "node:http";
import { connect } from "node:net";
import { pipeline } from "node:stream";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

const interop = (file) => `${import.meta.dirname}/../interop/${file}`;

export async function listen(handler) {
  const server = createServer(handler).listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  const stop = () => new Promise((resolve) => server.close(resolve).closeAllConnections());
  return { port, origin: `http://127.0.0.1:${port}`, stop };
}

export async function freePort() {
  const { port, stop } = await listen();
  await stop();
  return port;
}

export async function until(what, holds) {
  for (let tries = 0; tries < 2400; tries++) {
    if (await holds()) return;
    await sleep(50);
  }
  throw new Error(`gave up waiting until ${what}`);
}

const accepts = (port) =>
  new Promise((resolve) => {
    const socket = connect(port, "127.0.0.1", () => (socket.destroy(), resolve(true)));
    socket.on("error", () => resolve(false));
  });

// Starts a program that listens on `port`, and gives the function that stops it.
export async function start([command, ...args], port, stderr = "ignore") {
  const child = spawn(command, args, { env: { ...process.env, PORT: port }, stdio: ["ignore", "ignore", stderr] });
  const exited = once(child, "exit");
  const kill = () => child.kill("SIGKILL");
  process.once("exit", kill);
  await until(`${command} listens`, () => {
    if (child.exitCode !== null) throw new Error(`${command} exited with ${child.exitCode}`);
    return accepts(port);
  });
  return () => (process.off("exit", kill), kill(), exited);
}

// The rules that the manual gives.
const ALLOWED = "authorization, content-type, last-event-id, mcp-method, mcp-name, mcp-protocol-version, mcp-session-id";
const EXPOSED = "mcp-session-id, retry-after, www-authenticate";

// Sets the headers of CORS. Returns true if it has answered a preflight.
function cors(request, response, { allowed = ALLOWED, exposed = EXPOSED } = {}) {
  response.setHeader("access-control-allow-origin", request.headers.origin ?? "*");
  response.setHeader("access-control-expose-headers", exposed);
  if (request.method !== "OPTIONS") return false;
  response.setHeader("access-control-allow-methods", "GET, POST, DELETE");
  response.setHeader("access-control-allow-headers", allowed);
  response.writeHead(204).end();
  return true;
}

const corsProxy = (port) =>
  listen((request, response) => {
    if (cors(request, response, { allowed: `${ALLOWED}, mcp-param-region` })) return;
    const { method, url: path, headers } = request;
    const sent = forward({ host: "127.0.0.1", port, method, path, headers, agent: false }, (reply) => {
      response.writeHead(reply.statusCode, reply.headers).flushHeaders();
      pipeline(reply, response, () => {});
    });
    sent.on("error", () => response.destroy());
    response.on("close", () => sent.destroy());
    request.pipe(sent);
  });

async function real(command, path, hasCors) {
  const port = await freePort();
  let stop = await start(command, port);
  const proxy = hasCors ? undefined : await corsProxy(port);
  return {
    url: `http://127.0.0.1:${proxy?.port ?? port}${path}`,
    async restart() {
      await stop();
      stop = await start(command, port);
    },
    stop: () => Promise.all([stop(), proxy?.stop()]),
  };
}

export function everything(transport, path) {
  const script = interop("node_modules/@modelcontextprotocol/server-everything/dist/index.js");
  return real([process.execPath, "--import", interop("servers/loopback.mjs"), script, transport], path, true);
}
export const typescript = () => real([process.execPath, interop("servers/typescript.mjs"), "http"], "/mcp");
export const pythonSse = () => real([process.env.MCP_DIAL_PYTHON, interop("servers/python.py"), "sse"], "/sse");

export const SKILL = "---\nname: refunds\ndescription: Refunds an order.\n---\nAsk for the order's number.\n";
export const MARKUP = `<img src="x" onerror="document.title='broken'"><b>bold</b>`;

function skillFile(name, text) {
  const digest = `sha256:${createHash("sha256").update(text).digest("hex")}`;
  return { uri: `skill://refunds/${name}`, digest, size: text.length };
}

const text = (text) => ({ content: [{ type: "text", text }] });
const object = { type: "object" };
const outputSchema = { ...object, properties: { id: { type: "string", pattern: "^[a-z]+$" } } };

const RESULTS = {
  initialize: () => ({
    protocolVersion: "2025-11-25",
    capabilities: { tools: {}, resources: {}, extensions: { "io.modelcontextprotocol/skills": {} } },
    serverInfo: { name: "mock", version: "1" },
  }),
  ping: () => ({}),
  "tools/list": () => ({
    tools: [
      { name: MARKUP, description: MARKUP, inputSchema: object },
      { name: "fits", inputSchema: object, outputSchema },
      { name: "misfits", inputSchema: object, outputSchema },
    ],
  }),
  "tools/call": ({ name }) => ({ ...text(name), structuredContent: { id: name === "fits" ? "abc" : "ABC" } }),
  "skills/list": () => ({
    skills: [
      {
        uri: "skill://refunds/SKILL.md",
        frontmatter: { name: "refunds", description: "Refunds an order." },
        resources: [skillFile("SKILL.md", SKILL), skillFile("changed.md", "old")],
      },
    ],
  }),
  "resources/read": ({ uri }) => ({ contents: [{ uri, text: uri.endsWith("SKILL.md") ? SKILL : "new" }] }),
};

// A legacy server with a session. `fault` sees each request first, and returns true if it takes it.
export async function mock(t, { rules, fault } = {}) {
  const [requests, sockets] = [[], new Set()];
  const server = await listen(async (request, response) => {
    const reused = sockets.has(request.socket);
    sockets.add(request.socket);
    if (rules !== null && cors(request, response, rules)) return;
    const { method: verb, url, headers } = request;
    const message = verb === "POST" ? await json(request) : {};
    const { id, method, params } = message;
    const seen = { verb, url, headers, id, method, params, reused, closed: false };
    requests.push(seen);
    response.on("close", () => (seen.closed = true));
    if (fault?.(seen, response)) return;
    if (verb !== "POST") return response.writeHead(verb === "DELETE" ? 200 : 405).end();
    if (method === "initialize") response.setHeader("mcp-session-id", "session-secret-1");
    else if (!headers["mcp-session-id"]) return response.writeHead(400).end("no session");
    if (id === undefined) return response.writeHead(202).end();
    response.setHeader("content-type", "application/json");
    response.end(JSON.stringify({ jsonrpc: "2.0", id, result: RESULTS[method](params) }));
  });
  t.after(server.stop);
  const received = (method) => requests.filter((request) => request.method === method);
  return { ...server, url: `${server.origin}/mcp`, requests, received };
}
