// A server at the end of a slow link on loopback, and a client that follows the fault lab's contract.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import net from "node:net";
import { createInterface } from "node:readline";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

export const ROUND_TRIP_MS = 100;
export const RESULT = "from afar";
const MODERN = "2026-07-28";

export function certificates(folder) {
  const request = (name, ...more) => {
    const key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", `${name}.key`];
    const options = { cwd: folder, stdio: "ignore" };
    execFileSync("openssl", ["req", "-x509", ...key, "-out", `${name}.pem`, "-subj", `/CN=${name}`, ...more], options);
  };
  request("ca");
  const leaf = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"];
  request("server", "-CA", "ca.pem", "-CAkey", "ca.key", ...leaf);
  return { key: readFileSync(`${folder}/server.key`), cert: readFileSync(`${folder}/server.pem`) };
}

export async function answer(modern, request, response) {
  if (request.method === "GET") return response.writeHead(200, { "content-type": "text/event-stream" }).write(":\n\n");
  if (request.method !== "POST") return response.writeHead(200).end();
  const { id, method } = await json(request);
  if (id === undefined) return response.writeHead(202).end();
  const capabilities = { tools: {} };
  const results = {
    "tools/call": { content: [{ type: "text", text: JSON.stringify({ text: RESULT }) }] },
    "tools/list": { tools: [{ name: "work", inputSchema: { type: "object" } }], ttlMs: 0, cacheScope: "public" },
    ...(modern
      ? { "server/discover": { supportedVersions: [MODERN], capabilities, ttlMs: 0, cacheScope: "public" } }
      : { initialize: { protocolVersion: "2025-11-25", capabilities, serverInfo: { name: "far", version: "1" } } }),
  };
  const result = results[method] && { ...results[method], ...(modern && { resultType: "complete" }) };
  const body = result ? { result } : { error: { code: -32601, message: "Method not found" } };
  const session = method === "initialize" && { "mcp-session-id": "session-1" };
  response.writeHead(200, { "content-type": "application/json", ...session });
  response.end(JSON.stringify({ jsonrpc: "2.0", id, ...body }));
}

// Delays each direction by half a round trip, and a new connection by a whole one, as TCP would.
// It forgets a connection that has been silent for `forgetMs`, and tells neither side.
export function distant(port, forgetMs = Infinity) {
  return net.createServer({ noDelay: true }, async (near) => {
    near.on("error", () => {});
    await sleep(ROUND_TRIP_MS);
    const far = net.connect({ port, host: "127.0.0.1", noDelay: true }).on("error", () => {});
    let heard = performance.now();
    for (const [from, to] of [[near, far], [far, near]]) {
      from.on("data", (chunk) => {
        if (performance.now() - heard > forgetMs) return;
        heard = performance.now();
        setTimeout(() => to.write(chunk), ROUND_TRIP_MS / 2);
      });
      from.on("close", () => setTimeout(() => to.destroy(), ROUND_TRIP_MS / 2 + 1));
    }
  });
}

export async function listen(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return server.address().port;
}

// Starts the driver that the command line names, and waits until it has connected.
export async function connect(target, ca, [program, ...args] = process.argv.slice(2)) {
  const env = { ...process.env, SSL_CERT_FILE: ca, NODE_EXTRA_CA_CERTS: ca };
  const options = { env, stdio: ["pipe", "pipe", "inherit"], timeout: 120_000 };
  const driver = spawn(program, [...args, JSON.stringify(target)], options);
  const lines = createInterface({ input: driver.stdout })[Symbol.asyncIterator]();
  const reply = async () => {
    const { value } = await lines.next();
    if (!value?.startsWith('{"ok"')) throw new Error(`the driver said: ${value}`);
  };
  await reply();
  return {
    call() {
      driver.stdin.write('{"op":"call_tool","name":"work","arguments":{}}\n');
      return reply();
    },
    close() {
      driver.stdin.end();
      return once(driver, "exit");
    },
  };
}
