// A chat page on transformers.js in Chromium, with and without `lean`. It reads /proc, so Linux only.
import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { parseArgs } from "node:util";
import { fetchModel } from "../examples/shared/hub.js";
import { cacheFolder } from "../scripts/setup/cache.mjs";
import { main, say, Stop } from "../scripts/setup/commands.mjs";
import { launchChromium } from "../tests/support/browsers.mjs";
import { serve } from "../tests/support/server.mjs";
import { APP_PACKAGES, buildSite, link } from "../tests/transformers/vite-site.mjs";
import { statusBytes } from "./onnxruntime/hosts.js";
import { record } from "./record.js";

const MIB = 2 ** 20;
const [EMBEDDER, WRITER] = ["Xenova/all-MiniLM-L6-v2", "HuggingFaceTB/SmolLM2-135M-Instruct"];
const TEXT_FILES = ["config.json", "tokenizer.json", "tokenizer_config.json"];
const BATCH_BUDGET_MIB = 100;
const SETTLE_S = 5;

const ROWS = [
  { step: "chat", way: "stock", title: "Chat, stock" },
  { step: "chat", way: "lean", title: "Chat, `lean`" },
  { step: "chat", way: "streamed", title: "Chat, streamed" },
  { step: "batch", way: "stock", title: "Batch, stock" },
  { step: "batch", way: "lean", title: "Batch, `lean`" },
];

interface Figures {
  output: string;
  wasmBytes: number;
  promptMs: number;
  tokenMs?: number;
  peakBytes: number;
  leftBytes: number;
  collectedBytes: number;
}

/** SmolLM2's folder, and whether its ONNX files are the published ones. */
async function writerFolder(): Promise<{ folder: string; isPublished: boolean }> {
  const files = ["onnx/model_q4.onnx", "onnx/model_quantized.onnx", "generation_config.json"];
  try {
    return { folder: await fetchModel(WRITER, [...files, ...TEXT_FILES]), isPublished: true };
  } catch (error) {
    const folder = join(cacheFolder(), "exported", WRITER);
    if (files.every((file) => existsSync(join(folder, file))))
      return { folder, isPublished: false };
    throw new Stop(`${error}\nTo export it instead: python benches/chat/export.py ${folder}`);
  }
}

/** A first visit: each row has a browser and a profile of its own. */
async function visit(url: string, call: string): Promise<Figures> {
  const browser = await launchChromium();
  try {
    const [page] = await browser.pages();
    await page.goto(url);
    const devTools = await browser.target().createCDPSession();
    const { processInfo } = await devTools.send("SystemInfo.getProcessInfo");
    const pids = processInfo.filter(({ type }) => type === "renderer").map(({ id }) => id);
    const before = pids.map((pid) => statusBytes([pid], "VmRSS"));
    const figures = (await page.evaluate(call)) as Figures;
    const peaks = pids.map((pid) => statusBytes([pid], "VmHWM"));
    const peakBytes = Math.max(...peaks);
    // Chromium also has renderers for its own pages, and a spare one.
    const ours = peaks.indexOf(peakBytes);
    const settled = async () => {
      await setTimeout(SETTLE_S * 1000);
      return statusBytes([pids[ours]], "VmRSS") - before[ours];
    };
    await page.evaluate("steps.dispose()");
    const leftBytes = await settled();
    await (await page.createCDPSession()).send("HeapProfiler.collectGarbage");
    return { ...figures, peakBytes, leftBytes, collectedBytes: await settled() };
  } finally {
    await browser.close();
  }
}

function tableRow(title: string, ours: Figures, stock = ours): string {
  const cell = (key: Exclude<keyof Figures, "output">, unit: number, hasRatio = true) => {
    const value = ours[key];
    if (value === undefined) return "";
    const ratio = hasRatio && stock !== ours ? ` (${(value / stock[key]!).toFixed(2)}x)` : "";
    return `${Math.round(value / unit)}${ratio}`;
  };
  const cells = [
    cell("peakBytes", MIB),
    cell("wasmBytes", MIB, false),
    `${cell("leftBytes", MIB, false)}/${cell("collectedBytes", MIB, false)}`,
    cell("promptMs", 1000),
    cell("tokenMs", 1),
  ];
  return `| ${[title, ...cells].join(" | ")} |`;
}

await main(async () => {
  const text = { type: "string" } as const;
  const { only, dtype } = parseArgs({ options: { only: text, dtype: text } }).values;
  const models = ["onnx/model.onnx", "onnx/model_quantized.onnx"];
  const embedder = await fetchModel(EMBEDDER, [...TEXT_FILES, ...models]);
  const writer = await writerFolder();
  const project = mkdtempSync(join(tmpdir(), "tensorheap-chat-"));
  const folder = await buildSite(project, ["examples/chat", "benches/chat"]);
  link(embedder, join(folder, "hub", EMBEDDER, "resolve/main"));
  link(writer.folder, join(folder, "hub", WRITER, "resolve/main"));
  link(join(APP_PACKAGES["onnxruntime-web"], "dist"), join(folder, "ort"));
  const server = await serve({ folder });

  const [lines, stock] = [[] as string[], new Map<string, Figures>()];
  try {
    for (const { step, way, title } of ROWS) {
      if (only && !new RegExp(only).test(`${step} ${way}`)) continue;
      const argument = JSON.stringify(step === "chat" ? dtype : BATCH_BUDGET_MIB * MIB);
      const figures = await visit(server.url, `steps.${step}("${way}", ${argument})`);
      if (way === "stock") stock.set(step, figures);
      lines.push(tableRow(title, figures, stock.get(step)));
      say(lines.at(-1)!);
      if (figures.output !== (stock.get(step) ?? figures).output) {
        throw new Stop(`${title}: the output differs from stock's`);
      }
    }
  } finally {
    await server.close();
    rmSync(project, { recursive: true });
  }
  if (only || dtype) return;
  const source = writer.isPublished ? "" : ", exported with Optimum";
  record(
    "bench:chat",
    `## transformers.js

First visits in Chromium, on one thread, all with stock's output. The chat embeds 200 notes with MiniLM
(q8), and answers three 600-token prompts with SmolLM2-135M (q4${source}). The batch is 32
texts of 512 tokens on MiniLM (fp32). Sizes are in MiB. The peak is the whole renderer's RSS. "Left" is its
growth ${SETTLE_S} seconds after \`dispose()\`, and after a forced collection.

| | Peak | Wasm | Left | Prompt, s | Token, ms |
| --- | --: | --: | --: | --: | --: |
${lines.join("\n")}`,
  );
});
