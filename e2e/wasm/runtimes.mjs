// Chromium and workerd. Each can `run` an export of the test crate, and reaches only 127.0.0.1.
import { execFileSync } from "node:child_process";
import { copyFileSync, writeFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { extname } from "node:path";
import { chromium } from "playwright-core";
import workerd from "workerd";
import { freePort, listen, start } from "./servers.mjs";

// The folder with the output of wasm-bindgen.
const built = process.env.MCP_DIAL_WASM;
for (const file of ["host.js", "worker.js", "config.capnp"]) {
  copyFileSync(`${import.meta.dirname}/host/${file}`, `${built}/${file}`);
}

const TYPES = { ".css": "text/css", ".html": "text/html", ".js": "text/javascript", ".wasm": "application/wasm" };

export const serveFolder = (folder) =>
  listen(async (request, response) => {
    const { pathname } = new URL(request.url, "http://127.0.0.1");
    const file = await readFile(folder + pathname).catch(() => undefined);
    response.writeHead(file ? 200 : 404, { "content-type": TYPES[extname(pathname)] ?? "text/plain" }).end(file);
  });

export const launchChromium = () =>
  chromium.launch({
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

export async function inChromium() {
  writeFileSync(`${built}/index.html`, "<!doctype html>");
  const [site, browser] = await Promise.all([serveFolder(built), launchChromium()]);
  const page = await browser.newPage();
  await page.goto(`${site.origin}/index.html`, { timeout: 0 });
  const run = (job) =>
    page.evaluate(async (job) => {
      const [{ run }, exports] = await Promise.all([import("./host.js"), import("./wasm_tests.js")]);
      await exports.default();
      return run(exports, job);
    }, job);
  return { run, origin: site.origin, stop: () => Promise.all([browser.close(), site.stop()]) };
}

export async function inWorkerd() {
  const port = await freePort();
  const command = [workerd.default, "serve", `${built}/config.capnp`, `--socket-addr=http=127.0.0.1:${port}`];
  const stop = await start(command, port);
  async function run(job) {
    const response = await fetch(`http://127.0.0.1:${port}`, { method: "POST", body: JSON.stringify(job) });
    if (!response.ok) throw new Error(await response.text());
    return (await response.json()).result;
  }
  return { run, stop };
}
