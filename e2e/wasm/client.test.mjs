// The same client in Chromium and in workerd. `.ci/wasm` builds it and runs this.
import assert from "node:assert/strict";
import { after, afterEach, beforeEach, describe, test } from "node:test";
import { gzipSync } from "node:zlib";
import { inChromium, inWorkerd } from "./runtimes.mjs";
import { SKILL, everything, freePort, listen, mock, pythonSse, typescript, until } from "./servers.mjs";

const [legacyHttp, legacySse, modernHttp, modernSse] = await Promise.all([
  everything("streamableHttp", "/mcp"),
  everything("sse", "/sse"),
  typescript(),
  pythonSse(),
]);
const legacy = Object.entries({ "legacy, Streamable HTTP": legacyHttp, "legacy, HTTP+SSE": legacySse });
const modern = Object.entries({ "modern, Streamable HTTP": modernHttp, "modern, HTTP+SSE": modernSse });

// What a test does when the client's side calls `interlude`.
let interlude;
const control = await listen(async (_, response) => response.end(void (await interlude())));
after(() => Promise.all([legacyHttp, legacySse, modernHttp, modernSse, control].map((it) => it.stop())));

const twenty = (result) => Array.from({ length: 20 }, (_, a) => result(a));
const onCall = (fault) => (request, response) => request.method === "tools/call" && (fault(response, request), true);
const startStream = (response) => response.writeHead(200, { "content-type": "text/event-stream" }).write(": open\n\n");
const kindOf = ({ kind, mayHaveRun, text }) => ({ kind, mayHaveRun, text });
const failure = (kind, mayHaveRun) => ({ kind, mayHaveRun, text: undefined });
const timeout = 120_000;

for (const [name, startRuntime] of Object.entries({ Chromium: inChromium, workerd: inWorkerd })) {
  describe(name, () => {
    const isBrowser = name === "Chromium";
    const it = (title, body) => test(title, { timeout }, body);
    let runtime;
    beforeEach(async () => (runtime ??= await startRuntime()));
    // A panic or a call that hangs would spoil the tests after it.
    afterEach(async (t) => {
      if (t.passed) return;
      await runtime?.stop();
      runtime = undefined;
    });
    after(() => runtime?.stop());

    const run = (name, ...args) => runtime.run({ name, args, interlude: control.origin });
    const attempt = async (url, options = {}, tool = "hello") =>
      JSON.parse(await run("attempt", url, tool, JSON.stringify(options)));
    const withInput = (url, tool, input = {}) => run("call_with_input", url, tool, JSON.stringify(input));
    const progress = async (url, tool, input = {}) => JSON.parse(await run("progress", url, tool, JSON.stringify(input)));

    for (const [label, { url, restart }] of legacy) {
      it(`${label}: lists tools, and makes 20 calls at once`, async () => {
        assert.ok((await run("tool_names", url)).includes("get-sum"));
        const sums = twenty((a) => `The sum of ${a} and 100 is ${a + 100}.`);
        assert.deepEqual(await run("call_many", url, "get-sum"), ["2025-11-25", ...sums]);
      });
      it(`${label}: hears progress while the call runs`, async () => {
        const seen = await progress(url, "trigger-long-running-operation", { duration: 600, steps: 3000 });
        assert.deepEqual(seen, { steps: [1, 2, 3], running: true });
      });
      it(`${label}: a handler awaits JavaScript`, async () => {
        assert.match(await withInput(url, "trigger-elicitation-request"), /"name": "Zoë 北"/);
      });
      it(`${label}: waits for a task that asks for input`, async () => {
        const report = await withInput(url, "simulate-research-query", { topic: "python", ambiguous: true });
        assert.match(report, /^# Research Report: python \(snake\)/);
      });
      it(`${label}: a watch goes on after the server restarts`, async () => {
        interlude = restart;
        await run("watch_and_reconnect", url, "demo://resource/static/document/features.md", "toggle-subscriber-updates");
      });
    }

    for (const [label, { url, restart }] of modern) {
      it(`${label}: lists tools, and makes 20 calls at once`, async () => {
        assert.ok((await run("tool_names", url)).includes("add"));
        const [version, ...sums] = await run("call_many", url, "add");
        assert.equal(version, "2026-07-28");
        assert.deepEqual(sums.map((sum) => Number(sum.match(/\d+/))), twenty((a) => a + 100));
      });
      it(`${label}: hears progress`, async () => {
        assert.deepEqual((await progress(url, "count", { to: 50 })).steps, [1, 2, 3]);
      });
      it(`${label}: a handler awaits JavaScript, in one of three rounds`, async () => {
        assert.equal(await withInput(url, "interview"), "Hello, Zoë 北 in file:///project");
      });
      it(`${label}: a watch goes on after the server restarts`, async () => {
        interlude = restart;
        await run("watch_and_reconnect", url, "note://today", "touch");
      });
      it(`${label}: dropping a call stops its work`, () => run("drop_a_call", url, "work", false));
    }
    it("legacy: dropping a call stops its work", () => run("drop_a_call", modernSse.url, "work", true));
    it("modern: dropping a call cancels its task", () => run("drop_a_call", modernHttp.url, "work_as_task", false));
    it("modern: waits for a task that asks for input", async () => {
      assert.equal(await withInput(modernHttp.url, "greet_as_task"), "Hello, Zoë 北");
    });
    it("modern: mirrors an argument into a header", async () => {
      assert.equal(await withInput(modernHttp.url, "locate", { region: "Zürich 北" }), "Zürich 北");
    });

    it("several clients share one instance of the module", async () => {
      const results = await Promise.all([
        ...legacy.map(([, { url }]) => withInput(url, "trigger-elicitation-request")),
        ...modern.map(([, { url }]) => withInput(url, "interview")),
      ]);
      for (const result of results) assert.match(result, /Zoë 北/);
    });

    it("a model searches for a tool and calls it", async () => {
      const { definitions, answers } = JSON.parse(await run("model", legacyHttp.url));
      assert.deepEqual(definitions.map(({ name }) => name), ["search_tools", "call_tool"]);
      assert.match(JSON.stringify(answers[0].content), /get-sum/);
      assert.match(JSON.stringify(answers[1].content), /The sum of 2 and 3 is 5/);
    });
    it("a skill is loaded, and a changed file is refused", async (t) => {
      const [instructions, refusal] = await run("skills", (await mock(t)).url);
      assert.equal(instructions, SKILL);
      assert.match(refusal, /digest/);
    });
    it("a result is validated", async (t) => {
      const { url } = await mock(t);
      assert.deepEqual(await attempt(url, { validate: true }, "fits"), { text: "fits" });
      const { kind, message } = await attempt(url, { validate: true }, "misfits");
      assert.equal(kind, "InvalidResponse");
      assert.match(message, /at \/id/);
    });
    it("the trace context is sent", async (t) => {
      const server = await mock(t);
      await run("traced", server.url);
      assert.equal(server.received("tools/call")[0].params._meta.baggage, "tenant=acme");
    });

    for (const limit of ["timeout", "requestTimeout"]) {
      it(`a call that passes its ${limit} is cancelled, and its request is ended`, async (t) => {
        const server = await mock(t, { fault: onCall(startStream) });
        const call = () => server.received("tools/call")[0];
        const cancelled = () => server.received("notifications/cancelled")[0]?.params.requestId === call().id;
        let ended = false;
        interlude = async () => (await until("the call is ended", () => cancelled() && call().closed), (ended = true));
        assert.deepEqual(kindOf(await attempt(server.url, { [limit]: 3000, pause: true })), failure("Timeout", true));
        assert.ok(ended);
      });
    }
    it("a limit that is too long for setTimeout does not pass at once", async (t) => {
      const answer = (response, { id }) => {
        const reply = JSON.stringify({ jsonrpc: "2.0", id, result: { content: [{ type: "text", text: "late" }] } });
        setTimeout(() => response.writeHead(200, { "content-type": "application/json" }).end(reply), 300);
      };
      const { url } = await mock(t, { fault: onCall(answer) });
      assert.deepEqual(await attempt(url, { timeout: 2 ** 32, requestTimeout: 2 ** 31 + 5 }), { text: "late" });
    });
    it("a compressed response is read", async (t) => {
      const answer = (response, { id }) => {
        const reply = JSON.stringify({ jsonrpc: "2.0", id, result: { content: [{ type: "text", text: "small" }] } });
        response.writeHead(200, { "content-type": "application/json", "content-encoding": "gzip" }).end(gzipSync(reply));
      };
      assert.deepEqual(await attempt((await mock(t, { fault: onCall(answer) })).url), { text: "small" });
    });
    it("a date in Retry-After is read", async (t) => {
      const inAnHour = new Date(Date.now() + 3_600_000).toUTCString();
      const { url } = await mock(t, { fault: onCall((it) => it.writeHead(429, { "retry-after": inAnHour }).end()) });
      const { retryAfter } = await attempt(url);
      assert.ok(retryAfter > 3400 && retryAfter <= 3600, `${retryAfter}`);
    });

    for (const [source, options, token] of [
      ["bearer_token", { token: "fixed" }, "fixed"],
      ["header_fn", { headerFn: true }, "computed"],
      ["an Authorizer, after a challenge", { authorizer: true }, "renewed"],
    ]) {
      it(`a token comes from ${source}`, async (t) => {
        const fault = ({ headers }, response) =>
          headers.authorization !== `Bearer ${token}` && response.writeHead(401, { "www-authenticate": "Bearer" }).end();
        const server = await mock(t, { fault });
        assert.equal((await attempt(server.url)).kind, "Unauthorized");
        assert.deepEqual(await attempt(server.url, options), { text: "hello" });
        assert.equal(server.requests.filter(({ verb }) => verb === "DELETE").length, 1);
      });
    }

    for (const status of [302, 307, 308]) {
      it(`nothing follows a ${status} to another origin`, async (t) => {
        const other = await mock(t, { rules: null });
        const fault = onCall((response) => response.writeHead(status, { location: other.url }).end());
        const server = await mock(t, { fault, rules: { allowed: "*, authorization" } });
        const { message } = await attempt(server.url, { token: "token-secret-1", key: "key-secret-1" });
        assert.match(message, isBrowser ? /redirects, and a browser hides where to/ : /redirect is not followed|points to another origin/);
        assert.equal(server.received("tools/call")[0].headers["x-api-key"], "key-secret-1");
        assert.deepEqual(other.requests, []);
      });
    }
    it(`a redirect within the origin is ${isBrowser ? "an error" : "followed"}`, async (t) => {
      const fault = ({ url }, response) => url === "/mcp" && response.writeHead(307, { location: "/mcp/" }).end();
      const { text, message } = await attempt((await mock(t, { fault })).url);
      if (isBrowser) assert.match(message, /connect to the final URL/);
      else assert.equal(text, "hello");
    });

    it("a refused connection is Connect, and nothing has run", async () => {
      const error = await attempt(`http://127.0.0.1:${await freePort()}/mcp`);
      assert.deepEqual(kindOf(error), failure("Connect", false));
      assert.equal(error.message.includes("CORS"), isBrowser, error.message);
    });
    it("a call to a server that has gone may have run, since fetch does not tell", async (t) => {
      const server = await mock(t);
      interlude = server.stop;
      assert.deepEqual(kindOf(await attempt(server.url, { interlude: true })), failure("ConnectionLost", true));
    });
    it("a call whose response breaks off may have run, and is not sent again", async (t) => {
      const server = await mock(t, { fault: onCall((it) => (startStream(it), it.write("", () => it.destroy()))) });
      assert.deepEqual(kindOf(await attempt(server.url)), failure("ConnectionLost", true));
      assert.equal(server.received("tools/call").length, 1);
    });
    it("a call that is the first request may have run, though its error is Connect", async (t) => {
      const server = await mock(t, { fault: (_, response) => response.destroy() });
      assert.deepEqual(kindOf(await attempt(server.url, { session: "joined" })), failure("Connect", true));
      assert.equal(new Set(server.received("tools/call").map(({ id }) => id)).size, 1);
    });
    it(`a call with no answer on a reused connection is ${isBrowser ? "sent again by the browser" : "sent once"}`, async (t) => {
      const server = await mock(t, { fault: onCall((response) => response.destroy()) });
      assert.deepEqual(kindOf(await attempt(server.url)), failure("ConnectionLost", true));
      const calls = server.received("tools/call");
      t.diagnostic(`the server got the call ${calls.length} times`);
      assert.ok(calls[0].reused);
      assert.equal(calls.length > 1, isBrowser);
      // The client gives each request an id of its own, so these repeats are the browser's.
      assert.equal(new Set(calls.map(({ id }) => id)).size, 1);
    });

    it("errors hold no secret", async (t) => {
      const options = { token: "token-secret-1", key: "key-secret-1" };
      const rules = { allowed: "*, authorization" };
      const echo = onCall((response, { url, headers }) => response.writeHead(500).end(`echo ${url} ${JSON.stringify(
        [headers.authorization, headers["x-api-key"], headers["mcp-session-id"]])}`));
      const cases = [
        [`http://127.0.0.1:${await freePort()}/mcp`, /cannot connect/],
        [`http://ada:password-secret-1@127.0.0.1:${await freePort()}/mcp`, /cannot connect/],
        [(await mock(t, { rules, fault: echo })).url, /echo/],
        [(await mock(t, { rules, fault: onCall((response) => response.destroy()) })).url, /broke/],
      ];
      for (const [url, expected] of cases) {
        const { message, debug } = await attempt(`${url}?api_key=query-secret-1`, options);
        assert.match(message, expected);
        assert.doesNotMatch(message + debug, /secret-1/);
      }
    });

    if (isBrowser) {
      it("without CORS, the error says what the server must allow and expose", async (t) => {
        const { kind, message } = await attempt((await mock(t, { rules: null })).url, { key: "key-secret-1" });
        t.diagnostic(message);
        assert.equal(kind, "Connect");
        const [, origin, allowed, exposed] = message.match(/CORS.* origin (\S+), .* headers (.*), and expose ([a-z, -]+)/);
        assert.equal(origin, runtime.origin);
        // Doing as it says is enough.
        const { url } = await mock(t, { rules: { allowed, exposed } });
        assert.deepEqual(await attempt(url, { key: "key-secret-1" }), { text: "hello" });
      });
      it("if the session's id is not exposed, the error says so", async (t) => {
        const { message } = await attempt((await mock(t, { rules: { exposed: "" } })).url);
        assert.match(message, /if CORS hides the session's id, the server must expose mcp-session-id/);
      });
      it("a legacy server whose CORS rules refuse the probe's headers is still reached", async (t) => {
        const server = await mock(t, { rules: { allowed: "content-type, mcp-protocol-version, mcp-session-id" } });
        assert.deepEqual(await attempt(server.url), { text: "hello" });
        assert.deepEqual(server.received("server/discover"), []);
      });
    } else {
      it("cookies go back to the server, and the client names itself", async (t) => {
        const cookies = ["node=7; Max-Age=600", "zone=b; Expires=Fri, 01 Jan 2100 00:00:00 GMT"];
        const fault = ({ method }, response) => void (method === "initialize" && response.setHeader("set-cookie", cookies));
        const server = await mock(t, { fault });
        assert.deepEqual(await attempt(server.url), { text: "hello" });
        const { headers } = server.received("tools/call")[0];
        assert.deepEqual(headers.cookie.split("; ").sort(), ["node=7", "zone=b"]);
        assert.match(headers["user-agent"], /^mcp-dial\//);
      });
    }
  });
}
