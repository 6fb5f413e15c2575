// A first visit to a cross-origin isolated page, where jax-js has workers, in a browser of its own.
// The renderer's memory is read from /proc, so Linux only.
import { mkdirSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { tensorheapJax } from "tensorheap/jax-js/plugin";
import { build } from "vite";
import type { Job } from "../../examples/minilm/job.js";
import { at } from "../../scripts/build/layout.js";
import { launchChromium } from "../../tests/support/browsers.mjs";
import { serve } from "../../tests/support/server.mjs";
import type * as Page from "./page.js";

const FOLDER = at("build/bench/minilm");

const peakBytesOf = (pid: number): number =>
  1024 * Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))![1]);

async function buildPage(modelFolder: string, pooled: boolean): Promise<void> {
  rmSync(FOLDER, { recursive: true, force: true });
  mkdirSync(FOLDER, { recursive: true });
  symlinkSync(modelFolder, join(FOLDER, "model"), "junction");
  await build({
    configFile: false,
    logLevel: "error",
    plugins: pooled ? [tensorheapJax()] : [],
    resolve: { alias: { "tensorheap/jax-js": at("pkg/esm/jax-js.js") } },
    build: {
      outDir: join(FOLDER, "page"),
      lib: { entry: at("benches/minilm/page.ts"), formats: ["es"], fileName: () => "page.js" },
    },
  });
}

/** Times are wall-clock times, since the work is on other threads. */
export async function runInChromium(
  modelFolder: string,
  { allocator, maxBytes }: Pick<Job, "allocator" | "maxBytes">,
  rows: number[][],
) {
  const pooled = allocator === "tensorheap";
  await buildPage(modelFolder, pooled);
  const server = await serve({ folder: FOLDER, isolated: true });
  const browser = await launchChromium();
  try {
    const page = await browser.newPage();
    await page.goto(`${server.url}/blank.html`);
    const args = JSON.stringify([`${server.url}/model`, pooled, maxBytes, rows]);
    const call = `import("/page/page.js").then(({ run }) => run(...${args}))`;
    const figures = (await page.evaluate(call)) as Awaited<ReturnType<typeof Page.run>>;
    const devTools = await browser.target().createCDPSession();
    const { processInfo } = await devTools.send("SystemInfo.getProcessInfo");
    const renderers = processInfo.filter(({ type }) => type === "renderer");
    return {
      ...figures,
      peakResidentBytes: Math.max(...renderers.map(({ id }) => peakBytesOf(id))),
    };
  } finally {
    await browser.close();
    await server.close();
  }
}
