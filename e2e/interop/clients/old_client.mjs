// Lists e2e/programs/conformance_server with the TypeScript 1.x client, which refuses a whole listing
// for one property whose schema is `true`.
// Usage: old_client.mjs URL
import assert from "node:assert/strict";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const client = new Client({ name: "interop", version: "1" });
await client.connect(new StreamableHTTPClientTransport(new URL(process.argv[2])));
const { tools } = await client.listTools();
const open = tools.find((tool) => tool.name === "test_any_value");
assert.deepEqual(open.inputSchema.properties, { anything: {} });

const { contents } = await client.readResource({ uri: "test://template/a%20b/data" });
assert.deepEqual(JSON.parse(contents[0].text), { id: "a b" });
const { completion } = await client.complete({
  ref: { type: "ref/prompt", name: "test_prompt_with_arguments" },
  argument: { name: "arg1", value: "par" },
});
assert.deepEqual(completion.values, ["paris", "parma"]);
await client.close();
