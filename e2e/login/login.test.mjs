import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { chromium } from "playwright-core";
import { connectOfficialClient, newKey, startIssuer } from "./gateway.mjs";
import { listen, startServers } from "./servers.mjs";

const browser = await chromium.launch({
  executablePath: execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
  args: [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
  ],
});
after(() => browser.close());

async function until(what, condition) {
  for (let tries = 0; tries < 1200; tries++) {
    const found = condition();
    if (found) return found;
    await sleep(100);
  }
  assert.fail(`never happened: ${what()}`);
}

// Servers, a browser tab and a home folder of the test's own.
async function setUp(t, options) {
  const [servers, page] = [await startServers(options), await browser.newPage()];
  const home = mkdtempSync(join(tmpdir(), "mcp-dial-"));
  // The test opens the page itself, so the system's browser must not.
  writeFileSync(join(home, "xdg-open"), "#!/bin/sh\n", { mode: 0o755 });
  const env = {
    PATH: `${home}:${process.env.PATH}`,
    HOME: home,
    XDG_RUNTIME_DIR: home,
    DBUS_SESSION_BUS_ADDRESS: `unix:path=${home}/bus`,
  };
  const children = [];
  page.setDefaultTimeout(120_000);
  t.after(async () => {
    await Promise.all(children.map(stop));
    await page.close();
    servers.close();
    rmSync(home, { recursive: true, force: true });
  });

  function start(program, ...args) {
    const child = Object.assign(spawn(program, args, { env, timeout: 300_000 }), { output: "" });
    children.push(child);
    for (const stream of [child.stdout, child.stderr]) stream.on("data", (data) => (child.output += data));
    child.done = once(child, "close").then(() => child.output);
    child.says = (pattern) => until(() => `${pattern} in ${child.output}`, () => child.output.match(pattern));
    return child;
  }
  const example = (...args) => start(process.env.MCP_DIAL_EXAMPLE, ...args, servers.url);
  return { ...servers, page, home, start, example };
}

function stop(child) {
  child.kill();
  return child.done;
}

async function signIn(page, name) {
  await page.fill("[name=login]", name);
  await page.fill("[name=password]", "any");
  await page.click("text=Sign-in >> nth=-1");
  await page.click("button:text('Continue')");
}

async function logInByRedirect({ page }, client, name) {
  await page.goto((await client.says(/(http\S+\/auth\?\S+)\s/))[1]);
  await signIn(page, name);
  await page.getByText("You can close this page").waitFor();
  return client.done;
}

// After a first login: a restart, a refresh, and a logout with revocation.
async function checkTheRestOfALogin({ example, provider, seen }, name, ...flags) {
  const tools = new RegExp(`mine: a tool of ${name}`);
  const [logins, first] = [[...seen.grants], seen.tokens.at(-1)];
  seen.provider.length = seen.statuses.length = 0;
  assert.match(await example(...flags).done, tools);
  assert.deepEqual(seen.provider, [], "a restart needs no provider");
  assert.ok(!seen.statuses.includes(401), "a restart meets no 401");
  assert.match(await example("status", ...flags).done, /LoggedIn/);

  await (await provider.AccessToken.find(first.access_token)).destroy();
  assert.match(await example(...flags).done, tools);
  assert.deepEqual(seen.grants, [...logins, "refresh_token"]);

  const last = seen.tokens.at(-1);
  const areAlive = async () => [
    Boolean(await provider.AccessToken.find(last.access_token)),
    Boolean(await provider.RefreshToken.find(last.refresh_token)),
  ];
  assert.deepEqual(await areAlive(), [true, true]);
  assert.match(await example("logout", ...flags).done, /the tokens are revoked/);
  assert.deepEqual(await areAlive(), [false, false]);
  assert.match(await example("status", ...flags).done, /NeedsLogin/);
}

test("a login by redirect", async (t) => {
  const world = await setUp(t);
  assert.match(await logInByRedirect(world, world.example(), "ada"), /mine: a tool of ada/);
  assert.deepEqual(world.seen.grants, ["authorization_code"]);
  await checkTheRestOfALogin(world, "ada");
});

test("a login by device code", async (t) => {
  const world = await setUp(t);
  const [{ page }, client] = [world, world.example("login", "--headless")];
  const [, url, code] = await client.says(/open (\S+) on any device and enter the code (\S+)\n/);
  await page.goto(url);
  await page.fill("[name=user_code]", code);
  await page.click("button:text('Continue')");
  await page.getByText("Confirm Device").waitFor();
  await page.click("button:text('Continue')");
  await signIn(page, "alan");
  assert.match(await client.done, /Logged in to/);
  assert.deepEqual(world.seen.grants, ["device_code"]);
  await checkTheRestOfALogin(world, "alan");
});

test("a login by pasting, where there is no device grant", async (t) => {
  const world = await setUp(t, { deviceFlow: false });
  const [{ page }, client] = [world, world.example("--headless")];
  const [, url] = await client.says(/(http\S+\/auth\?\S+)\s/);
  // Nothing of ours listens at the redirect URI, so the browser stops short of it.
  let address;
  await page.route(`${world.issuer}/interaction/*`, async (route) => {
    if (!route.request().postData()?.includes("prompt=consent")) return route.fallback();
    const next = (await route.fetch({ maxRedirects: 0 })).headers().location;
    address = (await page.request.get(next, { maxRedirects: 0 })).headers().location;
    await route.fulfill({ body: "done" });
  });
  await page.goto(url);
  await signIn(page, "grace");
  await until(() => "the redirect", () => address);

  client.stdin.write(`${url}\n`);
  await client.says(/not this login's answer/);
  client.stdin.write(`\n  "${address}" \r\n`);
  assert.match(await client.done, /mine: a tool of grace/);
  await checkTheRestOfALogin(world, "grace");
});

test("the keyring store, on a Secret Service", async (t) => {
  const world = await setUp(t);
  const { start, example, home, seen } = world;
  const [file, service] = [join(home, ".mcp-dial/encrypted.json"), ["service", "mcp-dial example"]];

  // With no keychain, nothing is written.
  assert.match(await logInByRedirect(world, example("login", "--keyring"), "ada"), /keychain cannot be used/);
  assert.ok(!existsSync(file));
  await world.page.context().clearCookies();

  // A bus that starts no service by itself.
  const config = `<busconfig><type>session</type><listen>unix:path=${home}/bus</listen>
    <policy context="default"><allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/></policy></busconfig>`;
  writeFileSync(join(home, "bus.conf"), config);
  await start("dbus-daemon", `--config-file=${home}/bus.conf`, "--nofork", "--print-address").says(/guid=/);
  const startKeyring = async () => {
    const daemon = start("gnome-keyring-daemon", "--foreground", "--components=secrets", "--unlock");
    daemon.stdin.end("a password");
    for (let tries = 0; tries < 600; tries++) {
      if (!(await start("secret-tool", "search", "no", "such").done)) return daemon;
      await sleep(100);
    }
    assert.fail(`the Secret Service did not start: ${daemon.output}`);
  };
  const daemon = await startKeyring();

  assert.match(await logInByRedirect(world, example("--keyring"), "ada"), /mine: a tool of ada/);
  const { access_token, refresh_token } = seen.tokens.at(-1);
  const stored = readFileSync(file, "utf8");
  assert.ok(![access_token, refresh_token, world.url].some((text) => stored.includes(text)));
  const key = await start("secret-tool", "lookup", ...service).done;
  assert.equal(Buffer.from(key, "base64").length, 32);

  await stop(daemon);
  await startKeyring();
  await checkTheRestOfALogin(world, "ada", "--keyring");

  await start("secret-tool", "clear", ...service).done;
  const before = readFileSync(file, "utf8");
  assert.match(await example("--keyring").done, /the keychain has no key for this file/);
  assert.equal(readFileSync(file, "utf8"), before);
});

test("others log in to `mcp-dial serve`", async (t) => {
  const [world, issuer] = [await setUp(t), await startIssuer()];
  t.after(issuer.close);
  const { page } = world;
  const command = (...args) => world.start(process.env.MCP_DIAL_COMMAND, ...args);
  const [placeholder, origin] = await listen();
  await new Promise((closed) => placeholder.close(closed));
  const everything = "e2e/interop/node_modules/@modelcontextprotocol/server-everything/dist/index.js";
  const flags = ["--http", new URL(origin).port, "--issuer", issuer.url, "--require-scope", "tools"];
  const [url] = await command("serve", ...flags, "--", process.execPath, everything).says(/http\S+\/mcp/);

  await t.test("the official client", async () => {
    const client = await connectOfficialClient(url, async (address) => {
      await page.goto(address);
      await signIn(page, "ada");
    });
    const { content } = await client.callTool({ name: "echo", arguments: { message: "from Ada" } });
    assert.equal(content[0].text, "Echo: from Ada");
    await client.close();
  });

  await t.test("our own command", async () => {
    await page.context().clearCookies();
    const call = () => command("call", url, "echo", "message=from Alan").done;
    assert.match(await call(), /wants a login/);
    assert.match(await logInByRedirect(world, command("login", url), "alan"), /Logged in to/);
    assert.equal(await call(), "Echo: from Alan\n");
  });

  const knock = async (token) => {
    const response = await fetch(url, {
      method: "POST",
      headers: { authorization: `Bearer ${token}`, "content-type": "application/json" },
      body: JSON.stringify({ jsonrpc: "2.0", id: 1, method: "initialize", params: { protocolVersion: "2025-11-25" } }),
    });
    await response.text();
    return `${response.status} ${response.headers.get("www-authenticate")}`;
  };

  await t.test("tokens that must be refused", async () => {
    const good = await issuer.token(url);
    assert.match(await knock(good), /^200/);
    assert.match(await knock(await issuer.token(`${origin}/other`)), /^401 .*invalid_token.*another audience/);
    assert.match(await knock(await issuer.token(url, "other")), /^403 .*insufficient_scope.*scope="tools"/);
    const unsigned = Buffer.from('{"alg":"none","typ":"at+jwt"}').toString("base64url");
    assert.match(await knock(`${unsigned}.${good.split(".")[1]}.`), /^401 .*invalid_token/);
    issuer.lifetime = 1;
    const brief = await issuer.token(url);
    issuer.lifetime = 600;
    await sleep(2500);
    assert.match(await knock(brief), /^401 .*invalid_token.*expired/);
  });

  await t.test("a change of keys", async () => {
    const old = await issuer.token(url);
    issuer.restart([newKey("second")]);
    assert.match(await knock(await issuer.token(url)), /^200/);
    assert.match(await knock(old), /^401 .*none of the issuer's keys/);
  });
});
