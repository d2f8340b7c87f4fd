// Judges one run of the suite, more strictly than the suite does: a warning, a skipped check, a
// scenario with no check and a client that ended the wrong way all fail.
// Usage: node judge.mjs FOLDER, where FOLDER.log holds what the suite printed.
import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";

// Here the client must give up, and for the right reason. Everywhere else it must succeed.
const refusals = {
  "auth/iss-normalized": "`iss`",
  "auth/iss-supported-missing": "`iss`",
  "auth/iss-unexpected": "`iss`",
  "auth/iss-wrong-issuer": "`iss`",
  "auth/metadata-issuer-mismatch": "another issuer",
  "auth/resource-mismatch": "another resource",
  "auth/scope-retry-limit": "403",
  "sep-2640-client-verify-digest": "fails verification: its digest",
  "sep-2640-client-verify-frontmatter": "fails verification: `description` in its front matter",
  "sep-2640-client-verify-size": "fails verification: its size",
};

function problemsOf(scenario, folder) {
  if (!folder) return ["left no results"];
  const read = (name) => readFileSync(join(folder, name), "utf8").trim();
  const checks = JSON.parse(read("checks.json"));
  const problems = checks
    .filter(({ status }) => status !== "SUCCESS" && status !== "INFO")
    .map((check) => `${check.status} ${check.name}: ${check.errorMessage ?? check.description}`);
  if (!checks.some(({ status }) => status === "SUCCESS")) problems.push("ran no check");

  const [stdout, stderr, refusal] = [read("stdout.txt"), read("stderr.txt"), refusals[scenario]];
  if (refusal ? !stderr.includes(refusal) : stdout !== "done") {
    problems.push(`the client ended with: ${stderr || stdout || "no output"}`);
  }
  return problems;
}

const root = process.argv[2];
const log = readFileSync(`${root}.log`, "utf8");
const announced = Number(log.match(/\((\d+) scenarios\)/)?.[1]);
const started = [...log.matchAll(/^Starting scenario: (\S+)$/gm)].map((match) => match[1]);
if (started.length !== announced) {
  console.error(`${root}: ${started.length} of ${announced} scenarios started\n${log}`);
  process.exit(1);
}

const folders = new Map(
  readdirSync(root, { recursive: true })
    .filter((path) => path.endsWith("checks.json"))
    .map((path) => [dirname(path).replace(/-\d{4}-\d\d-\d\dT.*$/, ""), join(root, dirname(path))]),
);
let passed = 0;
for (const scenario of started) {
  const problems = problemsOf(scenario, folders.get(scenario));
  for (const problem of problems) console.error(`${scenario}: ${problem}`);
  if (problems.length === 0) passed += 1;
}
console.log(`${root}: ${passed} of ${started.length} scenarios passed`);
process.exit(passed > 0 && passed === started.length ? 0 : 1);
