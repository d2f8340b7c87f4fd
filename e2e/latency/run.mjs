#!/usr/bin/env node
// Counts the network round trips that a caller waits for, on an HTTPS link of 100 ms on loopback.
// Usage: run.mjs DRIVER...   The driver is the fault lab's. Needs Node and openssl.
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import http2 from "node:http2";
import https from "node:https";
import { tmpdir } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";

import { ROUND_TRIP_MS, answer, certificates, connect, distant, listen } from "./rig.mjs";

const PAUSE_MS = 8000; // A model is thinking.

// Start: TCP, TLS, the probe, on a legacy server the handshake and its notification, and the call.
const CASES = [
  { name: "modern, HTTP/2", modern: true, h2: true, start: 4 },
  { name: "modern, HTTP/1.1", modern: true, h2: false, start: 4 },
  { name: "legacy, HTTP/2", modern: false, h2: true, start: 6 },
  { name: "legacy, HTTP/1.1", modern: false, h2: false, start: 8 }, // The GET stream needs a connection.
];

async function measure({ modern, h2 }, tls, ca, pause = PAUSE_MS) {
  const handler = (request, response) => answer(modern, request, response).catch(() => response.destroy());
  // The HTTP/1.1 server announces its patience, in `Keep-Alive: timeout=75`.
  const server = h2
    ? http2.createSecureServer({ ...tls, allowHTTP1: true }, handler)
    : https.createServer({ ...tls, keepAliveTimeout: 75_000 }, handler);
  const link = distant(await listen(server));
  const url = `https://127.0.0.1:${await listen(link)}/mcp`;
  const firstConnection = once(link, "connection").then(() => performance.now());
  const client = await connect({ url }, ca);
  const call = async (since) => {
    await client.call();
    return (performance.now() - since) / ROUND_TRIP_MS;
  };
  const start = await call(await firstConnection);
  await sleep(pause);
  const later = await call(performance.now());
  await client.close();
  return { start, later };
}

const folder = mkdtempSync(`${tmpdir()}/latency-`);
const tls = certificates(folder);
await measure(CASES[0], tls, `${folder}/ca.pem`, 0); // Warms the server up.
let met = 0;
for (const each of CASES) {
  let [start, later] = [Infinity, Infinity];
  const targetsMet = () => (start < each.start + 0.8) + (later < 1.8);
  // A busy machine only adds time, so a miss is measured again and the least count stands.
  for (let tries = 0; tries < 3 && targetsMet() < 2; tries++) {
    const counted = await measure(each, tls, `${folder}/ca.pem`);
    [start, later] = [Math.min(start, counted.start), Math.min(later, counted.later)];
  }
  met += targetsMet();
  const first = `first result ${start.toFixed(1)} (target ${each.start})`;
  console.log(`${each.name}: ${first}, a call after a pause ${later.toFixed(1)} (target 1)`);
}
rmSync(folder, { recursive: true });
console.log(`${met} passed, ${2 * CASES.length - met} failed`);
process.exit(met === 2 * CASES.length ? 0 : 1);
