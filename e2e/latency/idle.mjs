#!/usr/bin/env node
// Calls a tool again just as a server or a proxy gives up the idle connection. No call may fail.
// Usage: idle.mjs DRIVER...   After `source e2e/interop/install`, for nginx and uvicorn.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import http from "node:http";
import http2 from "node:http2";
import net from "node:net";
import { tmpdir } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";

import { answer, certificates, connect, distant, listen } from "./rig.mjs";

const folder = mkdtempSync(`${tmpdir()}/idle-`);
const tls = certificates(folder);
const handler = (request, response) => answer(true, request, response).catch(() => response.destroy());
const node = (keepAliveTimeout) => listen(http.createServer({ keepAliveTimeout }, handler));
const children = [];

async function program(command) {
  const probe = net.createServer();
  const port = await listen(probe);
  await once(probe.close(), "close");
  const [name, ...args] = command(port);
  children.push(spawn(name, args, { stdio: "inherit" }));
  for (let tries = 0; tries < 300; tries++) {
    const socket = net.connect(port, "127.0.0.1");
    if (await once(socket, "connect").then(() => socket.destroy(), () => sleep(100))) return port;
  }
  throw new Error(`${name} did not start`);
}

const upstream = await node(75_000);
const nginx = (listening, keepalive) =>
  program((port) => {
    const temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((it) => `${it}_temp_path ${folder};`);
    writeFileSync(
      `${folder}/${port}.conf`,
      `daemon off; master_process off; pid ${folder}/${port}.pid; events {}
       http { access_log off; ${temporary.join(" ")} keepalive_timeout ${keepalive};
         ssl_certificate ${folder}/server.pem; ssl_certificate_key ${folder}/server.key;
         server { listen 127.0.0.1:${port} ${listening}; location / { proxy_pass http://127.0.0.1:${upstream}; } } }`,
    );
    return ["nginx", "-e", "stderr", "-c", `${folder}/${port}.conf`];
  });
const uvicorn = () =>
  program((port) => [process.env.MCP_DIAL_PYTHON, `${import.meta.dirname}/uvicorn_server.py`, `${port}`]);

// The request that meets the close leaves up to one round trip before it.
const around = (seconds) => [-1100, -900, -160, -120, -80, -40, 0, 100].map((ms) => 1000 * seconds + ms);
const FORGETFUL = { pauses: [45_000, 59_900, 61_000], forgetMs: 60_000 };
const liar = net.createServer((socket) => {
  const far = net.connect(upstream, "127.0.0.1").on("error", () => {});
  socket.on("error", () => {}).setTimeout(3000, () => socket.destroy()).pipe(far).pipe(socket);
});
const CASES = [
  { name: "Node, 5 s", port: await node(5000), pauses: [...around(5), ...around(6)] },
  { name: "Node, 2 s", port: await node(2000), pauses: [...around(2), ...around(3)] },
  { name: "uvicorn, 5 s", port: await uvicorn(), pauses: around(5) },
  { name: "nginx, 6 s", port: await nginx("", "6s"), pauses: around(6) },
  { name: "nginx, 8 s and announced", port: await nginx("", "8s 8s"), pauses: around(8) },
  { name: "nginx, 6 s on HTTP/2", port: await nginx("ssl http2", "6s"), pauses: around(6), secure: true },
  { name: "a forgetful proxy", port: upstream, ...FORGETFUL },
  { name: "the same on HTTP/2", port: await listen(http2.createSecureServer(tls, handler)), ...FORGETFUL, secure: true },
  // Shows that these pauses do meet the close.
  { name: "a server that announces 75 s and takes 3", port: await listen(liar), pauses: around(3), fails: true },
];

async function judge({ name, port, pauses, forgetMs, secure, fails = false }) {
  const url = `${secure ? "https" : "http"}://127.0.0.1:${await listen(distant(port, forgetMs))}/mcp`;
  const outcomes = pauses.map(async (pause, index) => {
    await sleep(150 * index);
    const client = await connect({ url, timeout_ms: 10_000 }, `${folder}/ca.pem`);
    await client.call();
    await sleep(pause);
    const failure = await client.call().then(() => [], (error) => [`after ${pause} ms, ${error.message}`]);
    await client.close();
    return failure;
  });
  const failures = (await Promise.all(outcomes)).flat();
  console.log(`${name}: ${failures.length} of ${pauses.length} calls failed`);
  if (!fails) failures.forEach((failure) => console.log(`  ${failure}`));
  return failures.length > 0 === fails;
}

let passed = 0;
try {
  const slow = CASES.filter((each) => each.forgetMs).map(judge);
  for (const each of CASES.filter((each) => !each.forgetMs)) passed += await judge(each);
  for (const verdict of slow) passed += await verdict;
} finally {
  children.forEach((child) => child.kill());
  rmSync(folder, { recursive: true });
}
console.log(`${passed} passed, ${CASES.length - passed} failed`);
process.exit(passed === CASES.length ? 0 : 1);
