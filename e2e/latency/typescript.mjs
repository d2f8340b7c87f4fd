#!/usr/bin/env node
// The official TypeScript client as a driver for run.mjs, to compare with.
import { createRequire } from "node:module";
import { createInterface } from "node:readline";

const require = createRequire(new URL("../interop/", import.meta.url));
const { Client, StreamableHTTPClientTransport } = require("@modelcontextprotocol/client");

const client = new Client({ name: "driver", version: "1" }, { versionNegotiation: { mode: "auto" } });
await client.connect(new StreamableHTTPClientTransport(new URL(JSON.parse(process.argv[2]).url)));
console.log('{"ok":{}}');
for await (const line of createInterface({ input: process.stdin })) {
  console.log(JSON.stringify({ ok: await client.callTool({ name: JSON.parse(line).name, arguments: {} }) }));
}
await client.close();
