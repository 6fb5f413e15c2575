// Runs the named suites or groups of suites, by default the quick ones.
import { main, say, Stop } from "./setup/commands.mjs";
import { installMeanwhile } from "./setup/meanwhile.mjs";
import { SUITES } from "./test/suites.js";

const ALL = Object.keys(SUITES);
/** These need no browser and no model. */
const QUICK = ["cargo", "wasm-node", "js"];
const GROUPS = new Map([
  ["slow", ALL.filter((suite) => !QUICK.includes(suite))],
  ["wasm", ALL.filter((suite) => suite.startsWith("wasm-"))],
]);
const IN_CI = !["", "0", "false"].includes(process.env.CI ?? "");

function named(name: string): string[] {
  if (ALL.includes(name)) return [name];
  const group = GROUPS.get(name);
  if (group) return group;
  const choices = [...ALL, ...GROUPS.keys()].join(", ");
  throw new Stop(`There is no suite "${name}". Choose from: ${choices}`);
}

async function outcomeOf(name: string): Promise<{ verdict: string; notes: string[] }> {
  try {
    const skips = await SUITES[name]();
    const notes = skips.map((reason) => `not run: ${reason}`);
    return { verdict: skips.length === 0 ? "passed" : IN_CI ? "FAILED" : "SKIPPED", notes };
  } catch (error) {
    if (!(error instanceof Stop)) throw error;
    return { verdict: "FAILED", notes: [error.message] };
  }
}

await main(async () => {
  const names = process.argv.slice(2);
  const summary: string[] = [];
  const suites = new Set(names.length > 0 ? names.flatMap(named) : QUICK);
  if ([...suites][0] === "cargo" && suites.has("wasm-node")) installMeanwhile("wasmTestEnv");
  for (const name of suites) {
    say(`Suite ${name}`);
    const start = performance.now();
    const { verdict, notes } = await outcomeOf(name);
    const seconds = Math.round((performance.now() - start) / 1000);
    summary.push(`${verdict.padEnd(8)}${name} (${seconds} s)`, ...notes.map((n) => `        ${n}`));
    if (verdict === "FAILED") process.exitCode = 1;
  }
  console.log(`\n${summary.join("\n")}`);
});
