// One load, in a browser of its own. The renderer's memory is read from /proc, so Linux only.
import { readFileSync } from "node:fs";
import { isWeight } from "../../examples/generate/config.js";
import { launchChromium } from "../../tests/support/browsers.mjs";
import type { Run } from "./node.js";

export type PageWay = "URL" | "stream" | "Blob";

function statusBytes(pid: number, field: "VmRSS" | "VmHWM"): number {
  const status = readFileSync(`/proc/${pid}/status`, "utf8");
  return 1024 * Number(new RegExp(`${field}:\\s*(\\d+)`).exec(status)![1]);
}

/** `site` serves the repository, and `url` is the model's file on it. */
export async function loadInChromium(way: PageWay, site: string, url: string): Promise<Run> {
  const browser = await launchChromium();
  try {
    const page = await browser.newPage();
    await page.goto(`${site}/blank.html`);
    const source = {
      URL: "url",
      stream: "(await fetch(url)).body",
      Blob: "await (await fetch(url)).blob()",
    }[way];
    await page.evaluate(`(async (url) => {
      const pool = (await import("tensorheap")).createPool();
      const { loadSafetensors } = await import("tensorheap/safetensors");
      globalThis.load = async () => {
        const start = performance.now();
        await loadSafetensors(pool.root, ${source}, { filter: ${isWeight} });
        return { ms: performance.now() - start, weightBytes: pool.stats().liveBytes };
      };
    })(${JSON.stringify(url)})`);
    const devTools = await browser.target().createCDPSession();
    const { processInfo } = await devTools.send("SystemInfo.getProcessInfo");
    const renderers = processInfo.filter(({ type }) => type === "renderer").map(({ id }) => id);
    const bases = renderers.map((pid) => statusBytes(pid, "VmRSS"));
    const loaded = (await page.evaluate("load()")) as Pick<Run, "ms" | "weightBytes">;
    const peaks = renderers.map((pid) => statusBytes(pid, "VmHWM"));
    const peakBytes = Math.max(...peaks);
    return { ...loaded, peakBytes, baseBytes: bases[peaks.indexOf(peakBytes)] };
  } finally {
    await browser.close();
  }
}
