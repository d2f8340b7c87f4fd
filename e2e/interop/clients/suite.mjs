// Runs the conformance suite's server scenarios, other than skills, in both eras. A scenario passes
// if it runs a check, and has no failure and no warning in either era.
// Usage: suite.mjs URL, with `conformance` on PATH.
import { spawnSync } from "node:child_process";
import { mkdtempSync, readFileSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

// These run no check: the first on a server that does not resume streams, the second on any.
const WITHOUT_CHECKS = ["server-sse-polling", "tasks-status-notifications"];

const conformance = (...args) => spawnSync("conformance", args, { encoding: "utf8", timeout: 600_000 });
const listed = [...conformance("list", "--server").stdout.matchAll(/- (\S+) \[(.*)\]/g)];
const checks = new Map(listed.filter(([, name]) => !name.includes("skills")).map(([, name]) => [name, []]));

// The scenarios of extensions belong to no revision, so they run only by name.
const runs = [
  ...["2025-11-25", "2026-07-28"].map((version) => ["--suite", "all", "--spec-version", version]),
  ...listed.filter(([, name, tags]) => tags === "extension" && checks.has(name)).map(([, name]) => ["--scenario", name]),
];
for (const run of runs) {
  const folder = mkdtempSync(join(tmpdir(), "conformance-"));
  conformance("server", "--url", process.argv[2], "--output-dir", folder, ...run);
  for (const entry of readdirSync(folder)) {
    const name = entry.replace(/^server-/, "").replace(/-\d{4}-\d\d-\d\dT.*/, "");
    const found = JSON.parse(readFileSync(join(folder, entry, "checks.json")));
    checks.get(name)?.push(...found.map((check) => ({ ...check, run: run.at(-1) })));
  }
  rmSync(folder, { recursive: true });
}

let [passed, failed] = [0, 0];
for (const [name, all] of checks) {
  const bad = all.filter(({ status }) => status === "FAILURE" || status === "WARNING");
  const good = all.filter(({ status }) => status === "SUCCESS").length;
  if (bad.length === 0 && WITHOUT_CHECKS.includes(name)) {
    console.log(`skip conformance ${name}`);
  } else if (bad.length === 0 && good > 0) {
    console.log(`ok   conformance ${name} (${good} checks)`);
    passed += 1;
  } else {
    console.log(`FAIL conformance ${name}`);
    bad.forEach((check) => console.log(`     ${check.run} ${check.id}: ${check.errorMessage}`));
    failed += 1;
  }
}
console.log(`${passed} scenarios passed, ${failed} failed`);
process.exitCode = failed > 0 || passed === 0 ? 1 : 0;
