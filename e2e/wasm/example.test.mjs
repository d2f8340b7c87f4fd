// The example page as a user sees it, and the manual's page. Screenshots go to MCP_DIAL_WASM.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, test } from "node:test";
import { launchChromium, serveFolder } from "./runtimes.mjs";
import { MARKUP, everything, freePort, mock } from "./servers.mjs";

const root = `${import.meta.dirname}/../..`;
const [browser, site, server] = await Promise.all([
  launchChromium(),
  serveFolder(`${root}/examples/browser`),
  everything("streamableHttp", "/mcp"),
]);
after(() => Promise.all([browser.close(), site.stop(), server.stop()]));

async function open(t, url) {
  const page = await browser.newPage({ viewport: { width: 1000, height: 760 } });
  const errors = [];
  page.on("pageerror", (error) => errors.push(error));
  t.after(() => page.close().then(() => assert.deepEqual(errors, [])));
  page.setDefaultTimeout(120_000);
  await page.goto(`${site.origin}/index.html`);
  await page.fill("#url", url);
  await page.click("#connect button");
  return page;
}

async function call(page, tool, input) {
  await page.selectOption("#tools", tool);
  await page.fill("#arguments", JSON.stringify(input));
  await page.click("#call button");
}

const screenshot = (page, name) => page.screenshot({ path: `${process.env.MCP_DIAL_WASM}/${name}.png` });

test("the page lists tools, calls one and shows its progress", async (t) => {
  const page = await open(t, server.url);
  await call(page, "trigger-long-running-operation", { duration: 5, steps: 20 });
  await page.waitForFunction(() => document.querySelector("progress").matches(":not([hidden])[value^='0.']"));
  await page.waitForSelector("#result:has-text('Long running operation completed')");
  assert.equal(await page.getAttribute("progress", "value"), "1");
  await screenshot(page, "progress");
});

test("a handler awaits the dialog", async (t) => {
  const page = await open(t, server.url);
  await call(page, "trigger-elicitation-request", {});
  await page.locator("dialog input").first().fill("Ada");
  await screenshot(page, "dialog");
  await page.click("dialog button[value=accept]");
  await page.waitForSelector(`#result:has-text('"name": "Ada"')`);

  await page.click("#call button");
  await page.click("dialog button.plain");
  await page.waitForSelector("#result:has-text('cancelled')");
});

test("a server's markup stays text", async (t) => {
  const page = await open(t, (await mock(t)).url);
  await call(page, MARKUP, {});
  await page.waitForSelector("#result:has-text('bold')");
  for (const place of ["option", "#name", "#description", "#result"]) {
    assert.equal(await page.textContent(place), MARKUP);
  }
  assert.equal(await page.locator("img, b").count(), 0);
  await screenshot(page, "markup");
});

test("the page shows why it cannot connect", async (t) => {
  const page = await open(t, `http://127.0.0.1:${await freePort()}/mcp`);
  assert.match(await page.textContent("#status.error"), /cannot connect.*CORS/);
});

test("each block of Rust in the manual is code that these tests run", () => {
  const read = (file) => readFileSync(`${root}/${file}`, "utf8");
  const sources = read("examples/browser/src/lib.rs") + read("e2e/wasm/src/lib.rs");
  const blocks = [...read("docs/wasm.md").matchAll(/^```rust,ignore\n(.*?)^```/gms)];
  assert.ok(blocks.length > 0);
  for (const [, code] of blocks) assert.ok(sources.includes(code), code);
});
