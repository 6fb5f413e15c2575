// npm run bench:load: the resident memory and the time that loading distilgpt2's weights takes.
import { execFile } from "node:child_process";
import { mkdtempSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { build } from "esbuild";
import { fetchParts } from "../examples/generate/files.js";
import { at } from "../scripts/build/layout.js";
import { serve } from "../tests/support/server.mjs";
import { loadInChromium } from "./load/chromium.js";
import type { NodeWay, Run } from "./load/node.js";
import { record } from "./record.js";

const MIB = 2 ** 20;
/** Times on a busy machine need many runs to show their least; memory does not. */
const [TIMED_RUNS, RUNS] = [9, 3];

const { weights: weightsPath } = await fetchParts("distilgpt2");
// The page may fetch only from its own server, which serves the repository.
const link = "build/distilgpt2.safetensors";
rmSync(at(link), { force: true });
symlinkSync(weightsPath, at(link));
const server = await serve({ etag: true });
const url = `${server.url}/${link}`;

// Compiled beforehand, so that no compiler is in the process.
const child = at("build/bench-load.mjs");
const bundling = { bundle: true, format: "esm", platform: "node", packages: "external" } as const;
await build({ ...bundling, entryPoints: [at("benches/load/node.ts")], outfile: child });

const cacheHome = mkdtempSync(join(tmpdir(), "tensorheap-bench-"));

async function loadInNode(way: NodeWay, bytes = 0): Promise<Run> {
  const args = [child, way, weightsPath, url, `${bytes}`];
  const env = { ...process.env, XDG_CACHE_HOME: cacheHome };
  return JSON.parse((await promisify(execFile)(process.execPath, args, { env })).stdout);
}

async function repeat(run: () => Promise<Run>): Promise<Run[]> {
  const runs = [];
  while (runs.length < RUNS) runs.push(await run());
  return runs;
}

const bestMs = (runs: Run[]) => Math.min(...runs.map(({ ms }) => ms));
const rows: string[] = [];

function report(title: string, runs: Run[]): void {
  const worst = (of: (run: Run) => number) => (Math.max(...runs.map(of)) / MIB).toFixed(0);
  const overMiB = worst((run) => run.peakBytes - run.baseBytes - run.weightBytes);
  rows.push(
    `| ${title} | ${worst((run) => run.peakBytes)} | ${overMiB} | ${bestMs(runs).toFixed(0)} |`,
  );
  console.log(rows.at(-1));
}

// This run also brings the file into the system's cache.
const { weightBytes } = await loadInNode("path");
const [ours, bare]: Run[][] = [[], []];
while (ours.length < TIMED_RUNS) {
  bare.push(await loadInNode("bare read", weightBytes));
  ours.push(await loadInNode("path"));
}
report("Node, a bare `readSync`", bare);
report("Node, `readFileSync` first", await repeat(() => loadInNode("readFileSync first")));
report("Node, a path", ours);
report("Node, a stream", await repeat(() => loadInNode("stream")));
const firstVisit = () => {
  rmSync(join(cacheHome, "tensorheap"), { recursive: true, force: true });
  return loadInNode("fetch");
};
report("Node, a URL", await repeat(firstVisit));
report("Node, a cached URL", await repeat(() => loadInNode("fetch")));
for (const way of ["URL", "stream", "Blob"] as const) {
  report(`Chromium, a ${way}`, await repeat(() => loadInChromium(way, server.url, url)));
}
await server.close();
rmSync(at(link));
rmSync(cacheHome, { recursive: true });

record(
  "bench:load",
  `## Loading weights

\`loadSafetensors\` on distilgpt2's ${(weightBytes / MIB).toFixed(1)} MiB of weights, each time in a new process. Memory is the worst
of ${RUNS} runs or more, and time the best. In Chromium it is the renderer's; a \`Blob\` lies outside that.

| Source | Peak RSS | Above the weights and the idle process | ms |
| --- | --: | --: | --: |
${rows.join("\n")}`,
);
