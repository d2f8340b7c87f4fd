// Lists and calls the tools of examples/server with the official TypeScript client.
// Usage: client.mjs stdio|http|sse PROGRAM_OR_URL VERSION
import assert from "node:assert/strict";
import { Client, SSEClientTransport, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [kind, target, version] = process.argv.slice(2);
const transports = {
  stdio: () => new StdioClientTransport({ command: target, args: ["--stdio"] }),
  http: () => new StreamableHTTPClientTransport(new URL(target)),
  sse: () => new SSEClientTransport(new URL(target)),
};
const mode = version === "2026-07-28" ? "auto" : "legacy";
const client = new Client({ name: "interop", version: "1" }, { versionNegotiation: { mode } });
await client.connect(transports[kind]());
assert.equal(client.getNegotiatedProtocolVersion(), version);

const { tools } = await client.listTools();
assert.deepEqual(tools.map((tool) => tool.name), ["echo", "word_count"]);

const text = "naïve\n世界 🦀";
const echoed = await client.callTool({ name: "echo", arguments: { text } });
assert.deepEqual(echoed.content, [{ type: "text", text }]);
const counted = await client.callTool({ name: "word_count", arguments: { text } });
assert.deepEqual(counted.structuredContent, { words: 3 });
const refused = await client.callTool({ name: "echo", arguments: { text: 1 } });
assert.equal(refused.isError, true);
await assert.rejects(client.callTool({ name: "absent" }), { code: -32602 });
await client.close();
