#!/usr/bin/env node
// Counts the round trips of OneShot, of a start with a stored token, and of calls through a gateway.
// Usage: features.mjs   After `cargo build --all-features --examples --bins`.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import http2 from "node:http2";
import { tmpdir } from "node:os";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

import { RESULT, ROUND_TRIP_MS, answer, certificates, connect, distant, listen } from "./rig.mjs";

const built = `${process.env.CARGO_TARGET_DIR ?? "target"}/debug`;
const folder = mkdtempSync(`${tmpdir()}/latency-`);
const tls = certificates(folder);
const env = { ...process.env, SSL_CERT_FILE: `${folder}/ca.pem`, MCP_DIAL_HOME: folder };
let failed = 0;

function report(name, since, target) {
  const trips = (performance.now() - since) / ROUND_TRIP_MS;
  failed += trips >= target + 0.8;
  console.log(`${name}: ${trips.toFixed(1)} (target ${target})`);
}

async function start(modern, token) {
  const server = http2.createSecureServer(tls, (request, response) => {
    if (token && request.headers.authorization !== `Bearer ${token}`) return response.writeHead(401).end();
    answer(modern, request, response).catch(() => response.destroy());
  });
  const link = distant(await listen(server));
  const reached = once(link, "connection").then(() => performance.now());
  return { url: `https://127.0.0.1:${await listen(link)}/mcp`, reached };
}

async function firstLine(program, ...args) {
  const child = spawn(`${built}/${program}`, args, { env, stdio: ["ignore", "pipe", "inherit"], timeout: 60_000 });
  for await (const line of createInterface({ input: child.stdout })) return { child, line };
  throw new Error(`${program} printed nothing`);
}

async function timeToResult(name, target, { reached }, expected, ...command) {
  const { line } = await firstLine(...command);
  if (!line.includes(expected)) throw new Error(`${name} gave: ${line}`);
  report(name, await reached, target);
}

// A new caller's connection lists the tools first, since filters and pins go by their definitions.
for (const [era, first, newCaller] of [["modern", 4, 5], ["legacy", 6, 6]]) {
  const modern = era === "modern";
  const open = await start(modern);
  await timeToResult(`${era}, OneShot`, first, open, RESULT, "examples/oneshot", open.url);

  const guarded = await start(modern, "stored");
  const key = { grant: "authorization_code", issuer: "https://127.0.0.1", resource: guarded.url };
  const credentials = [{ key, access_token: "stored", token_type: "Bearer", client_id: "a", obtained_at: 1 }];
  writeFileSync(`${folder}/tokens.json`, JSON.stringify({ version: 1, credentials }), { mode: 0o600 });
  await timeToResult(`${era}, a stored token`, first, guarded, "work", "mcp-dial", "tools", guarded.url);

  writeFileSync(`${folder}/mcp.json`, JSON.stringify({ mcpServers: { far: { url: (await start(modern)).url } } }));
  const gateway = await firstLine("examples/gateway", `${folder}/mcp.json`, "127.0.0.1:0", "--keep-names", "far");
  try {
    const caller = await connect({ url: gateway.line }, env.SSL_CERT_FILE, [`${built}/examples/driver`]);
    for (const [name, pause, target] of [["a new caller's first call", 0, newCaller], ["a call after a pause", 8000, 1]]) {
      await sleep(pause);
      const since = performance.now();
      await caller.call();
      report(`${era}, through a gateway, ${name}`, since, target);
    }
    await caller.close();
  } finally {
    gateway.child.kill();
  }
}
rmSync(folder, { recursive: true });
console.log(`${failed} failed`);
process.exit(failed ? 1 : 0);
