// Checks that the official TypeScript client gets the same from server-everything through a gateway
// as directly, in both eras.
// Usage: everything.mjs SERVER_SCRIPT URL
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [script, gateway] = process.argv.slice(2);
const DOCUMENT = "demo://resource/static/document/features.md";

// Leaves out the time of day, and what only one era has.
function comparable(value) {
  const omitted = ["ttlMs", "cacheScope", "resultType", "execution", "io.modelcontextprotocol/serverInfo"];
  const omit = (key, it) => (omitted.includes(key) ? undefined : it);
  const text = JSON.stringify(value, omit).replace(/\d+:\d\d:\d\d\s?[AP]M/g, "TIME");
  return JSON.parse(text, (key, it) => (key === "_meta" && Object.keys(it).length === 0 ? undefined : it));
}

async function until(holds) {
  for (let tries = 0; tries < 500 && !holds(); tries++) await sleep(20);
  return holds();
}

async function visit(transport, mode) {
  const capabilities = { elicitation: { form: {}, url: {} }, sampling: {}, roots: {} };
  const client = new Client({ name: "interop", version: "1" }, { capabilities, versionNegotiation: { mode } });
  const [questions, progress, updated, logs] = [[], [], [], []];
  client.setRequestHandler("elicitation/create", ({ params: { message, requestedSchema, url } }) => {
    questions.push({ message, requestedSchema, url });
    return url ? { action: "accept" } : { action: "accept", content: { name: "Ada" } };
  });
  client.setRequestHandler("sampling/createMessage", ({ params: { messages, maxTokens, systemPrompt } }) => {
    questions.push({ messages, maxTokens, systemPrompt });
    return { role: "assistant", model: "greeter", content: { type: "text", text: "Hello." } };
  });
  client.setRequestHandler("roots/list", () => ({ roots: [{ uri: "file:///project", name: "project" }] }));
  client.setNotificationHandler("notifications/resources/updated", ({ params }) => updated.push(params.uri));
  client.setNotificationHandler("notifications/message", ({ params }) => logs.push(params.data));
  await client.connect(transport);
  assert.equal(client.getNegotiatedProtocolVersion(), mode === "auto" ? "2026-07-28" : "2025-11-25");

  const call = (name, args, options) => client.callTool({ name, arguments: args ?? {} }, options);
  const failure = (request) => request.then(assert.fail, ({ code, data }) => ({ code, data }));
  const seen = { instructions: client.getInstructions(), questions };
  seen.tools = await client.listTools();
  seen.prompts = await client.listPrompts();
  seen.resources = await client.listResources();
  seen.templates = await client.listResourceTemplates();
  for (const uri of [...seen.resources.resources.map((it) => it.uri), "demo://resource/dynamic/text/7"]) {
    seen[uri] = await client.readResource({ uri });
  }
  for (const [name, args] of Object.entries({
    "simple-prompt": {},
    "args-prompt": { city: "Oslo" },
    "completable-prompt": { department: "Sales", name: "Eve" },
    "resource-prompt": { resourceType: "Text", resourceId: "2" },
  })) {
    seen[name] = await client.getPrompt({ name, arguments: args });
  }
  seen.badPrompt = await failure(client.getPrompt({ name: "args-prompt", arguments: {} }));
  seen.promptCompletion = await client.complete({
    ref: { type: "ref/prompt", name: "completable-prompt" },
    argument: { name: "name", value: "" },
    context: { arguments: { department: "Sales" } },
  });
  seen.templateCompletion = await client.complete({
    ref: { type: "ref/resource", uri: "demo://resource/dynamic/text/{resourceId}" },
    argument: { name: "resourceId", value: "3" },
  });
  for (const [name, args] of Object.entries({
    echo: { message: "naïve\n世界 🦀" },
    "get-sum": { a: "not a number" },
    "get-annotated-message": { messageType: "error", includeImage: true },
    "get-resource-links": { count: 2 },
    "get-resource-reference": { resourceType: "Text", resourceId: 1 },
    "get-structured-content": { location: "Chicago" },
    "trigger-elicitation-request": {},
    "trigger-url-elicitation": { url: "https://example.com/", elicitationId: "one" },
    "trigger-sampling-request": { prompt: "Hi" },
  })) {
    seen[name] = await call(name, args);
  }
  const visitFirst = { url: `https://example.com/${mode}`, errorPath: true };
  if (mode === "legacy") {
    const { code, data } = await failure(call("trigger-url-elicitation", visitFirst));
    seen.visitFirst = { code, urls: data.elicitations.map((it) => it.url) };
  } else {
    assert.ok(!(await call("trigger-url-elicitation", visitFirst)).isError);
    assert.equal(questions.splice(3).length, 2);
  }

  // This client drops a report that it reads together with the result, as it may the last. It makes
  // one with no total for an input round, which the server's question for roots at its start can be.
  const onprogress = (report) => report.total && progress.push(report);
  seen.long = await call("trigger-long-running-operation", { duration: 0.6, steps: 3 }, { onprogress });
  seen.progress = progress.slice(0, 2);

  if (mode === "auto") await client.listen({ resourceSubscriptions: [DOCUMENT] });
  else await client.subscribeResource({ uri: DOCUMENT });
  await call("toggle-subscriber-updates");
  seen.updated = await until(() => updated.includes(DOCUMENT));
  await call("toggle-subscriber-updates");

  // The server keeps its roots, and logs between calls.
  const kept = mode === "legacy" && { roots: await call("get-roots-list") };
  if (kept) kept.logged = await until(() => logs.some((line) => line.includes("Roots updated: 1 root")));
  await transport.terminateSession?.();
  await client.close();
  return comparable({ seen, kept });
}

const stdio = new StdioClientTransport({ command: "node", args: [script, "stdio"], stderr: "ignore" });
const direct = await visit(stdio, "legacy");
assert.equal(direct.seen.tools.tools.length, 17);
assert.equal(direct.seen.questions.length, 3);
assert.ok(direct.seen.updated && direct.kept.logged);

for (const mode of ["legacy", "auto"]) {
  const { seen, kept } = await visit(new StreamableHTTPClientTransport(new URL(gateway)), mode);
  for (const part in direct.seen) {
    // On 2026-07-28 an input round stands for error -32042.
    if (part !== "visitFirst" || mode === "legacy") assert.deepEqual({ [part]: seen[part] }, { [part]: direct.seen[part] });
  }
  if (kept) assert.deepEqual(kept, direct.kept);
}
