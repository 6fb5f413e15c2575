// npm run bench:load: the resident memory and the time that loading distilgpt2's weights takes.
import { execFile } from "node:child_process";
import { rmSync, symlinkSync } from "node:fs";
import { cpus } from "node:os";
import { promisify } from "node:util";
import { Command, Option } from "commander";
import { build } from "esbuild";
import { fetchDistilgpt2 } from "../examples/generate/files.js";
import { at } from "../scripts/build/layout.js";
import { serve } from "../tests/support/server.mjs";
import { loadInChromium } from "./load/chromium.js";
import type { NodeWay, Run } from "./load/node.js";

const MIB = 2 ** 20;
const [PATH_TARGET_MIB, STREAM_TARGET_MIB, TIME_TARGET] = [16, 64, 1.2];
/** Times on a busy machine need many runs to show their least; memory does not. */
const [TIMED_RUNS, RUNS] = [9, 3];

const { only } = new Command("npm run bench:load --")
  .addOption(new Option("--only <part>", "run one part").choices(["path", "streams", "chromium"]))
  .parse()
  .opts<{ only?: string }>();

const { weightsPath } = await fetchDistilgpt2();
// The page may fetch only from its own server, which serves the repository.
const link = "build/distilgpt2.safetensors";
rmSync(at(link), { force: true });
symlinkSync(weightsPath, at(link));
const server = await serve();
const url = `${server.url}/${link}`;

// Compiled beforehand, so that no compiler's garbage is in the base that is subtracted.
const child = at("build/bench-load.mjs");
const bundling = { bundle: true, format: "esm", platform: "node", packages: "external" } as const;
await build({ ...bundling, entryPoints: [at("benches/load/node.ts")], outfile: child });

async function loadInNode(way: NodeWay, bytes = 0): Promise<Run> {
  const args = [child, way, weightsPath, url, `${bytes}`];
  return JSON.parse((await promisify(execFile)(process.execPath, args)).stdout);
}

async function repeat(run: () => Promise<Run>): Promise<Run[]> {
  const runs = [];
  while (runs.length < RUNS) runs.push(await run());
  return runs;
}

const bestMs = (runs: Run[]) => Math.min(...runs.map(({ ms }) => ms));
const bestCpuMs = (runs: Run[]) => Math.min(...runs.map(({ cpuMs }) => cpuMs!));
const verdict = (value: number, target: number) =>
  `target ${target}: ${value <= target ? "met" : "MISSED"}`;

function report(title: string, runs: Run[], targetMiB?: number): void {
  const overMiB = Math.max(...runs.map((run) => run.addedBytes - run.weightBytes)) / MIB;
  const figures = `${overMiB.toFixed(1).padStart(7)} MiB ${bestMs(runs).toFixed(0).padStart(6)} ms`;
  console.log(`${title.padEnd(26)}${figures}  ${targetMiB ? verdict(overMiB, targetMiB) : ""}`);
}

// This run also brings the file into the system's cache.
const { weightBytes } = await loadInNode("path");
console.log(`Node ${process.version}, ${cpus().length} x ${cpus()[0]?.model}`);
console.log(
  `Peak RSS above the base and ${(weightBytes / MIB).toFixed(1)} MiB of weights (worst run), and time (best run)\n`,
);

if (!only || only === "path") {
  const [ours, bare]: Run[][] = [[], []];
  while (ours.length < TIMED_RUNS) {
    bare.push(await loadInNode("bare read", weightBytes));
    ours.push(await loadInNode("path"));
  }
  report("Node, bare read", bare);
  report("Node, path", ours, PATH_TARGET_MIB);
  const ratio = bestMs(ours) / bestMs(bare);
  console.log(`  ${ratio.toFixed(2)}x the bare read's time, ${verdict(ratio, TIME_TARGET)}`);
  console.log(`  ${(bestCpuMs(ours) / bestCpuMs(bare)).toFixed(2)}x its CPU time`);
  report("Node, readFileSync first", await repeat(() => loadInNode("readFileSync first")));
}
if (!only || only === "streams") {
  for (const way of ["Node stream", "web stream", "fetch"] as const) {
    report(`Node, ${way}`, await repeat(() => loadInNode(way)), STREAM_TARGET_MIB);
  }
}
if (!only || only === "chromium") {
  for (const way of ["fetch", "stream", "Blob"] as const) {
    report(
      `Chromium, ${way}`,
      await repeat(() => loadInChromium(way, server.url, url)),
      STREAM_TARGET_MIB,
    );
  }
}
await server.close();
rmSync(at(link));
