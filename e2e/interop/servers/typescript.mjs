// A server on the TypeScript SDK. It offers what python.py does, and two tools that run as tasks.
// Usage: node typescript.mjs stdio|http, with the port in PORT.
import { createServer } from "node:http";
import { toNodeHandler } from "@modelcontextprotocol/node";
import {
  McpServer,
  ResourceTemplate,
  acceptedContent,
  completable,
  createMcpHandler,
  inputRequired,
} from "@modelcontextprotocol/server";
import { InMemoryTaskStore, TasksExtension } from "@modelcontextprotocol/server/ext/tasks";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { z } from "zod";

const NOTE = "note://today";
const store = new InMemoryTaskStore();
let running = 0;

const text = (value) => ({ content: [{ type: "text", text: String(value) }] });

const askName = () =>
  inputRequired.elicit({ message: "Who are you?", requestedSchema: z.object({ name: z.string() }) });

const report = ({ mcpReq }, progress, total) =>
  mcpReq.notify({
    method: "notifications/progress",
    params: { progressToken: mcpReq._meta.progressToken, progress, total },
  });

async function workUntil(signal) {
  if (signal.aborted) return;
  running += 1;
  await new Promise((resolve) => signal.addEventListener("abort", resolve));
  running -= 1;
}

// Three rounds: a name, then a greeting for that name, then the roots.
function interview({ mcpReq }) {
  const known = JSON.parse(mcpReq.requestState() ?? "{}");
  const answers = mcpReq.inputResponses ?? {};
  known.name ??= acceptedContent(answers, "name")?.name;
  known.greeting ??= answers.greeting?.content.text;
  const ask = (inputRequests) => inputRequired({ inputRequests, requestState: JSON.stringify(known) });

  if (!known.name) return ask({ name: askName() });
  if (!known.greeting) {
    const messages = [{ role: "user", content: { type: "text", text: known.name } }];
    return ask({ greeting: inputRequired.createMessage({ messages, maxTokens: 10 }) });
  }
  if (!answers.roots) return ask({ roots: inputRequired.listRoots() });
  return text(`${known.greeting} in ${answers.roots.roots[0].uri}`);
}

function build(announce) {
  const tasks = new TasksExtension(store, { defaultPollIntervalMs: 50 });
  const server = new McpServer(
    { name: "typescript", version: "1.0.0" },
    { capabilities: { logging: {}, resources: { subscribe: true } }, extensions: [tasks] },
  );
  const tool = (name, input, run) => server.registerTool(name, { inputSchema: z.object(input) }, run);
  const task = (name, work) =>
    tool(name, {}, async (_, context) => {
      const created = await tasks.create(context);
      work(store.handle(created.taskId)).catch(console.error);
      return created;
    });

  server.registerTool(
    "add",
    { inputSchema: z.object({ a: z.int(), b: z.int() }), outputSchema: z.object({ sum: z.int() }) },
    ({ a, b }) => ({ ...text(a + b), structuredContent: { sum: a + b } }),
  );
  tool("fail", {}, () => ({ ...text("out of order"), isError: true }));
  tool("locate", { region: z.string().meta({ "x-mcp-header": "Region" }) }, ({ region }) => text(region));
  tool("count", { to: z.int() }, async ({ to }, context) => {
    for (let step = 1; step <= to; step++) await report(context, step, to);
    return text(process.pid);
  });
  tool("log", {}, async (_, { mcpReq }) => {
    await mcpReq.log("info", "routine");
    await mcpReq.log("error", "trouble");
    return text("logged");
  });
  tool("interview", {}, (_, context) => interview(context));
  tool("work", {}, (_, { mcpReq }) => workUntil(mcpReq.signal).then(() => text("stopped")));
  tool("running", {}, () => text(running));
  tool("touch", {}, async () => {
    await announce(server);
    return text("touched");
  });
  task("work_as_task", (handle) => workUntil(handle.signal));
  task("greet_as_task", async (handle) => {
    const answers = await handle.requireInput({ name: askName() });
    await handle.complete(text(`Hello, ${acceptedContent(answers, "name").name}`));
  });

  const contents = (uri, text) => ({ contents: [{ uri: uri.href, text }] });
  server.registerResource("today", NOTE, {}, (uri) => contents(uri, "Water the plants"));
  const people = new ResourceTemplate("note://people/{name}", { list: undefined });
  server.registerResource("person", people, {}, (uri, { name }) => contents(uri, `About ${name}`));

  const name = completable(z.string(), (typed) => ["Ada", "Alan", "Grace"].filter((n) => n.startsWith(typed)));
  server.registerPrompt("greet", { argsSchema: z.object({ name }) }, ({ name }) => ({
    messages: [{ role: "user", content: { type: "text", text: `Greet ${name}` } }],
  }));
  return server;
}

if (process.argv[2] === "stdio") {
  serveStdio(() =>
    build(async ({ server }) => {
      await server.sendToolListChanged();
      await server.sendResourceUpdated({ uri: NOTE });
    }),
  );
} else {
  const handler = createMcpHandler(() =>
    build(() => {
      handler.notify.toolsChanged();
      handler.notify.resourceUpdated(NOTE);
    }),
  );
  createServer(toNodeHandler(handler)).listen(Number(process.env.PORT), "127.0.0.1");
}
