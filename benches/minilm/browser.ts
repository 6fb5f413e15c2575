// One MiniLM request, again and again, in a cross-origin isolated page, where jax-js has workers.
import { mkdirSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import type { Browser, JSHandle } from "puppeteer-core";
import { tensorheapJax } from "tensorheap/jax-js/plugin";
import { build } from "vite";
import { at } from "../../scripts/build/layout.js";
import { launchChromium } from "../../tests/support/browsers.mjs";
import { serve } from "../../tests/support/server.mjs";
import { race } from "../jax-js/table.js";
import type * as Page from "./page.js";

const FOLDER = at("build/bench/minilm");

async function open(browser: Browser, url: string, pooled: boolean, rows: number[][]) {
  const name = pooled ? "pooled" : "alone";
  await build({
    configFile: false,
    logLevel: "error",
    plugins: pooled ? [tensorheapJax()] : [],
    resolve: { alias: { "tensorheap/jax-js": at("pkg/esm/jax-js.js") } },
    build: {
      outDir: join(FOLDER, name),
      lib: { entry: at("benches/minilm/page.ts"), formats: ["es"], fileName: () => "page.js" },
    },
  });
  const page = await browser.newPage();
  await page.goto(`${url}/blank.html`);
  const module = (await page.evaluateHandle(`import("/${name}/page.js")`)) as JSHandle<typeof Page>;
  const request = await module.evaluateHandle(({ load }, on) => load("/model", on), pooled);
  return () => request.evaluate((run, rows) => run(rows), rows);
}

/** Wall-clock times, since the work is on other threads. The first round also compiles the kernels. */
export async function raceInChromium(modelFolder: string, rows: number[][], rounds: number) {
  rmSync(FOLDER, { recursive: true, force: true });
  mkdirSync(FOLDER, { recursive: true });
  symlinkSync(modelFolder, join(FOLDER, "model"), "junction");
  const [server, browser] = [
    await serve({ folder: FOLDER, isolated: true }),
    await launchChromium(),
  ];
  try {
    const contenders = {
      "jax-js alone": await open(browser, server.url, false, rows),
      tensorheap: await open(browser, server.url, true, rows),
    };
    return await race(contenders, 1 + rounds);
  } finally {
    await browser.close();
    await server.close();
  }
}
