// npm run bench:onnxruntime: the lean load beside stock ORT and transformers.js. Linux only.
import { mkdtempSync, rmSync, symlinkSync } from "node:fs";
import { cpus, loadavg, tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import { Command, Option } from "commander";
import { build } from "esbuild";
import { fetchModel } from "../examples/shared/hub.js";
import { at } from "../scripts/build/layout.js";
import { cacheFolder } from "../scripts/setup/cache.mjs";
import { serve } from "../tests/support/server.mjs";
import { installExample } from "../tests/support/toolchain.mjs";
import {
  cpuMs,
  resetPeaks,
  startChromium,
  startNode,
  statusBytes,
  type Host,
} from "./onnxruntime/hosts.js";
import { printReleases, printTable, type Row } from "./onnxruntime/report.js";
import type { Job, Way } from "./onnxruntime/subject.js";
import { MINILM, WORKLOADS, type ModelName } from "./onnxruntime/workloads.js";

const MODELS = Object.keys(WORKLOADS) as ModelName[];
const PARTS = ["node", "chromium", "transformers", "release"];

const options = new Command()
  .addOption(new Option("--parts <part...>").choices(PARTS).default(PARTS))
  .addOption(new Option("--models <model...>").choices(MODELS).default(MODELS))
  .addOption(
    new Option("--ort <package>")
      .choices(["onnxruntime-web", "onnxruntime-web-1.22"])
      .default("onnxruntime-web"),
  )
  .addOption(
    new Option("--rounds <count>", "new processes for each row")
      .choices(["1", "3", "5", "7"])
      .default("3"),
  )
  .parse()
  .opts<{ parts: string[]; models: ModelName[]; ort: string; rounds: string }>();

for (const { repository, file } of options.models.map((name) => WORKLOADS[name]))
  await fetchModel(repository, [file]);
await fetchModel(MINILM, [
  WORKLOADS.minilm.file,
  "config.json",
  "tokenizer.json",
  "tokenizer_config.json",
]);

const folder = mkdtempSync(join(tmpdir(), "tensorheap-"));
symlinkSync(at("pkg"), join(folder, "pkg"));
symlinkSync(join(installExample("examples/onnxruntime"), "node_modules"), join(folder, "packages"));
symlinkSync(join(cacheFolder(), "models"), join(folder, "models"));
await build({
  entryPoints: [at("benches/onnxruntime/subject.ts")],
  outfile: join(folder, "subject.mjs"),
  bundle: true,
  format: "esm",
});
const server = await serve({ folder });

/** Starts a host for the job, and closes it after `use`. A profile is a browser's, by its name. */
async function hosting<T>(
  way: Way,
  model: ModelName,
  profile: string | undefined,
  use: (host: Host) => Promise<T>,
): Promise<T> {
  const root = profile ? server.url : pathToFileURL(folder).href;
  const entry = (name: string) => `${root}/pkg/${profile ? `esm/${name}.js` : `node/${name}.mjs`}`;
  const job: Job = {
    way,
    model,
    ort: `${options.ort}/dist/ort.${profile ? "wasm" : "node"}.min.mjs`,
    urls: {
      onnxruntime: entry("onnxruntime"),
      transformers: entry("transformers"),
      packages: `${root}/packages`,
      models: `${root}/models`,
    },
  };
  const host = profile
    ? await startChromium(root, "/subject.mjs", join(folder, profile))
    : startNode(join(folder, "subject.mjs"));
  try {
    await host.call("start", job);
    return await use(host);
  } finally {
    await host.close();
  }
}

async function settledBytes(host: Host): Promise<number> {
  await host.call("collect");
  await sleep(host.settleMs);
  return statusBytes(host.pids(), "VmRSS");
}

async function measure(host: Host, requests: number): Promise<Row> {
  const [baseBytes, otherBaseBytes] = [
    await settledBytes(host),
    statusBytes(host.otherPids, "VmRSS"),
  ];
  resetPeaks([...host.pids(), ...host.otherPids]);
  const startMs = cpuMs([...host.pids(), ...host.otherPids]);
  const loaded = await host.call("load");
  const loadCpuMs = cpuMs([...host.pids(), ...host.otherPids]) - startMs;
  const peakBytes = statusBytes(host.pids(), "VmHWM") - baseBytes;
  const otherPeakBytes = statusBytes(host.otherPids, "VmHWM") - otherBaseBytes;
  const digest = await host.call("digest");
  let [runMs, runCpuMs] = [Infinity, Infinity];
  for (let count = 0; count < requests; count++) {
    const beforeMs = cpuMs(host.pids());
    runMs = Math.min(runMs, await host.call("request"));
    runCpuMs = Math.min(runCpuMs, cpuMs(host.pids()) - beforeMs);
  }
  await host.call("release");
  const leftBytes = (await settledBytes(host)) - baseBytes;
  return { ...loaded, loadCpuMs, peakBytes, otherPeakBytes, runMs, runCpuMs, leftBytes, digest };
}

/** The first way is the stock one. In Chromium, each round is a first visit and then a second. */
async function compare(
  title: string,
  model: ModelName,
  ways: Way[],
  inChromium: boolean,
): Promise<void> {
  const visits = inChromium ? ["first visit", "second visit"] : [""];
  const tables = visits.map(() => new Map(ways.map((way) => [way, [] as Row[]])));
  for (let round = 0; round < Number(options.rounds); round++) {
    for (const way of round % 2 === 0 ? ways : ways.toReversed()) {
      for (const table of tables) {
        const requests = table !== tables.at(-1) ? 1 : model === "kokoro" ? 3 : 30;
        table
          .get(way)!
          .push(
            await hosting(way, model, inChromium ? "profile" : undefined, (host) =>
              measure(host, requests),
            ),
          );
      }
      rmSync(join(folder, "profile"), { recursive: true, force: true });
    }
  }
  tables.forEach((table, index) =>
    printTable([title, model, visits[index]].filter(Boolean).join(", "), table),
  );
}

async function releases(host: Host): Promise<number[]> {
  const baseBytes = await settledBytes(host);
  const leftBytes = [];
  for (let count = 0; count < 10; count++) {
    for (const step of ["load", "request", "release"] as const) await host.call(step);
    leftBytes.push((await settledBytes(host)) - baseBytes);
  }
  return leftBytes;
}

try {
  console.log(
    `Node ${process.version}, ${cpus().length} × ${cpus()[0].model}, load ${loadavg()[0]}`,
  );
  const WAYS: Way[] = ["stock", "createSession", "openModel"];
  const wants = (part: string) => options.parts.includes(part);
  for (const model of options.models) {
    if (wants("node")) await compare("Node", model, WAYS, false);
    if (wants("chromium") && model === "kokoro") await compare("Chromium", model, WAYS, true);
  }
  if (wants("transformers")) {
    await compare(
      "transformers.js",
      "minilm",
      ["pipeline", "pipeline, plain wasm", "lean pipeline"],
      true,
    );
  }
  if (wants("release")) {
    printReleases("Node", await hosting("openModel", "minilm", undefined, releases));
    printReleases("Chromium", await hosting("openModel", "minilm", "profile", releases));
  }
} finally {
  await server.close();
  rmSync(folder, { recursive: true });
}
