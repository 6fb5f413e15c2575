// npm run bench:mapped: GPT-2 in a pool far smaller than its weights, beside the same model loaded whole.
import { mkdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { ModelName } from "../examples/generate/config.js";
import { compileKernels, fetchFolder } from "../examples/generate/files.js";
import { main, say, Stop } from "../scripts/setup/commands.mjs";
import { serve } from "../tests/support/server.mjs";
import { FOLDER, startChromium, startNode, type Host } from "./mapped/hosts.js";
import { writePicture } from "./mapped/picture.js";
import { record } from "./record.js";

const BUDGETS_MIB: Record<ModelName, number> = { distilgpt2: 32, gpt2: 48 };
const PROFILE = join(FOLDER, "profile");

const mib = (bytes: number) => Math.round(bytes / 2 ** 20);

async function measure(model: ModelName, engine: string, start: () => Promise<Host>) {
  say(`${model} in ${engine}`);
  const maxMib = BUDGETS_MIB[model];
  const inNewHost = async <T>(use: (host: Host) => Promise<T>) => {
    const host = await start();
    return use(host).finally(host.close);
  };
  const memoryOf = (way: number | "loaded") =>
    inNewHost(async (host) => {
      const beforeMib = mib(host.residentBytes("VmRSS"));
      const digest = await host.run(way);
      return { beforeMib, digest, peakMib: mib(host.residentBytes("VmHWM")) };
    });
  // In a browser the mapped run comes first, so its peak includes the download.
  const [mapped, loaded] = [await memoryOf(maxMib), await memoryOf("loaded")];
  if (mapped.digest !== loaded.digest) throw new Stop(`${model}'s logits differ in ${engine}.`);
  const times = await inNewHost((host) => host.race(maxMib));
  const firstToken = await inNewHost((host) => host.firstToken());
  return { model, engine, maxMib, mapped, loaded, firstToken, ...times };
}

type Result = Awaited<ReturnType<typeof measure>>;

function summary(results: Result[]): string {
  const line = (name: string, cell: (result: Result) => string | number) =>
    `| ${name} | ${results.map(cell).join(" | ")} |`;
  return `## A model in less than its weights

GPT-2 generates text, loaded whole or mapped in a small pool, with bit-identical logits. RSS is the peak of
Node or of the tab, over load and run. Times are medians, with the file in the system's cache (in Chromium, OPFS).

${line("", ({ model, engine }) => `${model}, ${engine}`)}
| --- |${" --: |".repeat(results.length)}
${line("Pool", ({ maxMib }) => maxMib)}
${line("RSS before the model", ({ mapped }) => mapped.beforeMib)}
${line("RSS, loaded → mapped", ({ loaded, mapped }) => `${loaded.peakMib} → ${mapped.peakMib}`)}
${line("ms per token", ({ loadedMs, smallMs }) => `${loadedMs.toFixed(0)} → ${smallMs.toFixed(0)}`)}
${line("Read per token", ({ readBytes }) => mib(readBytes))}
${line("Mapped time ÷ (loaded time + a bare read of the same bytes)", ({ smallOverBare }) => smallOverBare.toFixed(2))}
${line("With room for everything, time over loaded", (one) => one.roomyOverLoaded.toFixed(2))}
${line("The same, until the first token", ({ firstToken }) => firstToken.toFixed(2))}`;
}

await main(async () => {
  rmSync(FOLDER, { recursive: true, force: true });
  mkdirSync(FOLDER, { recursive: true });
  writeFileSync(join(FOLDER, "kernels.wasm"), compileKernels());
  const results: Result[] = [];
  for (const model of ["distilgpt2", "gpt2"] as const) {
    symlinkSync(await fetchFolder(model), join(FOLDER, model), "junction");
    results.push(await measure(model, "Node", () => startNode(model)));
  }
  // Isolation gives the worker its finest clock.
  const server = await serve({ folder: FOLDER, isolated: true, etag: true });
  try {
    const start = () => startChromium("distilgpt2", server.url, PROFILE);
    results.push(await measure("distilgpt2", "Chromium", start));
  } finally {
    await server.close();
    rmSync(PROFILE, { recursive: true, force: true });
  }
  console.log(summary(results));
  record("bench:mapped", summary(results));
  writePicture(
    results.map(({ model, engine, maxMib, loaded, mapped }) => ({
      title: `${model} in ${engine}`,
      maxMib,
      loadedMib: loaded.peakMib,
      mappedMib: mapped.peakMib,
    })),
  );
});
