// npm run bench:onnxruntime: each setting of `weights` beside stock ORT. Linux only.
import { cpSync, existsSync, mkdtempSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { Command, Option } from "commander";
import { build } from "esbuild";
import { fetchModel } from "../examples/shared/hub.js";
import { counted } from "../pkg-template/base/text.js";
import { at } from "../scripts/build/layout.js";
import { cacheFolder } from "../scripts/setup/cache.mjs";
import { serve } from "../tests/support/server.mjs";
import { installExample } from "../tests/support/toolchain.mjs";
import { cpuMs, startChromium, startNode, statusBytes } from "./onnxruntime/hosts.js";
import { writeMadeUp } from "./onnxruntime/made-up.js";
import { HEADER, lineOf, type Row } from "./onnxruntime/report.js";
import type { Job, Way } from "./onnxruntime/subject.js";
import { WORKLOADS, type ModelName, type Workload } from "./onnxruntime/workloads.js";
import { record } from "./record.js";

const MODELS = Object.keys(WORKLOADS) as ModelName[];
const HOSTS = ["node", "chromium"] as const;
type HostName = (typeof HOSTS)[number];

const options = new Command()
  .addOption(new Option("--hosts <host...>").choices(HOSTS).default(HOSTS))
  .addOption(new Option("--models <model...>").choices(MODELS).default(MODELS))
  .addOption(
    new Option("--ort <package>")
      .choices(["onnxruntime-web", "onnxruntime-web-1.22"])
      .default("onnxruntime-web"),
  )
  .addOption(
    new Option("--rounds <count>", "new processes for each cell")
      .choices(["1", "3", "5"])
      .default("3"),
  )
  .parse()
  .opts<{ hosts: HostName[]; models: ModelName[]; ort: string; rounds: string }>();

const INTRODUCTIONS: Record<HostName, string> = {
  node: `## onnxruntime-web in Node

Each cell gives ORT's wasm memory and the peak RSS of the whole process, in MiB over the load and the
runs, and then a request's CPU time. Over ${counted(Number(options.rounds), "round")} of new processes, sizes are the median and times the best.
ORT runs on one thread, and every output has stock's bits. \`auto\` is \`createSession\`. \`streamed\` is
\`openModel\`, whose RSS counts both processes; "Read" is the MiB that its last run read from the page cache.

SmolLM2 is exported by \`benches/chat/export.py\`, with Hugging Face's exporter, and is not the published
file. Both settings ask it for the last logits, and \`streamed\` takes its prompt 256 tokens at a time.
Stock cannot load the made-up model, which is 80 products of 64 MiB.`,
  chromium: `## onnxruntime-web in Chromium

The same on a first visit, with the RSS of all renderers. Both settings are \`openModel\`, in a worker.`,
};

const folder = mkdtempSync(join(tmpdir(), "tensorheap-"));
// A copy, so that a build meanwhile does no harm.
cpSync(at("pkg"), join(folder, "pkg"), { recursive: true });
symlinkSync(join(installExample("examples/onnxruntime"), "node_modules"), join(folder, "packages"));
for (const name of ["models", "exported"])
  symlinkSync(join(cacheFolder(), name), join(folder, name));

/** The model's path within `folder`. */
async function provide(model: ModelName): Promise<string> {
  const { repository, file }: Workload = WORKLOADS[model];
  if (repository) return fetchModel(repository, [file]).then(() => `models/${repository}/${file}`);
  if (existsSync(join(folder, file))) return file;
  if (model !== "huge")
    throw new Error(`Run benches/chat/export.py to make ${join(cacheFolder(), file)}`);
  writeMadeUp(join(folder, file));
  return file;
}

await build({
  entryPoints: [at("benches/onnxruntime/subject.ts")],
  outfile: join(folder, "subject.mjs"),
  bundle: true,
  format: "esm",
});
const server = await serve({ folder });

async function measure(hostName: HostName, way: Way, model: ModelName, path: string): Promise<Row> {
  const inNode = hostName === "node";
  const root = inNode ? pathToFileURL(folder).href : server.url;
  const job: Job = {
    way,
    model,
    isIsolated: way === "streamed" || (way === "auto" && !inNode),
    urls: {
      ours: `${root}/pkg/${inNode ? "node/onnxruntime.mjs" : "esm/onnxruntime.js"}`,
      ort: `${root}/packages/${options.ort}/dist/ort.${inNode ? "node" : "wasm"}.min.mjs`,
      model: `${root}/${path}`,
    },
  };
  const profile = join(folder, "profile");
  const host = inNode
    ? startNode(join(folder, "subject.mjs"))
    : await startChromium(root, "/subject.mjs", profile);
  try {
    const row = { digest: await host.call("start", job), cpuMs: Infinity } as Row;
    for (let count = 0; count < WORKLOADS[model].requestCount; count++) {
      const beforeMs = cpuMs(host.pids());
      ({ memoryBytes: row.wasmBytes, readBytes: row.readBytes } = await host.call("request"));
      row.cpuMs = Math.min(row.cpuMs, cpuMs(host.pids()) - beforeMs);
    }
    return { ...row, peakBytes: statusBytes(host.pids(), "VmHWM") };
  } finally {
    await host.close();
    rmSync(profile, { recursive: true, force: true });
  }
}

try {
  for (const hostName of options.hosts) {
    const lines = [...HEADER];
    for (const model of options.models) {
      const path = await provide(model);
      const ways: Way[] = model === "huge" ? ["streamed"] : ["stock", "auto", "streamed"];
      const rounds: Partial<Record<Way, Row[]>> = {};
      for (let round = 0; round < Number(options.rounds); round++) {
        for (const way of round % 2 === 0 ? ways : ways.toReversed()) {
          const row = await measure(hostName, way, model, path);
          console.log(hostName, model, way, row.wasmBytes / 2 ** 20, "MiB", row.cpuMs, "ms");
          (rounds[way] ??= []).push(row);
        }
      }
      lines.push(lineOf(WORKLOADS[model].title, rounds));
      console.log(hostName, lines.at(-1));
    }
    if (options.models.length === MODELS.length && options.ort === "onnxruntime-web") {
      record(
        `bench:onnxruntime -- --hosts ${hostName}`,
        `${INTRODUCTIONS[hostName]}\n\n${lines.join("\n")}`,
      );
    }
  }
} finally {
  await server.close();
  rmSync(folder, { recursive: true });
}
