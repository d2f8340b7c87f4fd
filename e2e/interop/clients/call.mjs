// Lists the tools and calls one with the official TypeScript client, and prints the result.
// Usage: call.mjs VERSION TOOL JSON URL|COMMAND...
import assert from "node:assert/strict";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [version, name, json, command, ...args] = process.argv.slice(2);
const mode = version === "2026-07-28" ? "auto" : "legacy";
const client = new Client({ name: "cli", version: "1" }, { versionNegotiation: { mode } });
await client.connect(
  command.startsWith("http:")
    ? new StreamableHTTPClientTransport(new URL(command))
    : new StdioClientTransport({ command, args }),
);
assert.equal(client.getNegotiatedProtocolVersion(), version);
assert((await client.listTools()).tools.some((tool) => tool.name === name));
console.log(JSON.stringify(await client.callTool({ name, arguments: JSON.parse(json) })));
await client.close();
