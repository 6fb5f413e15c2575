import "@jax-js/jax";
import { getPool } from "tensorheap/jax-js";
import { MiniLM, similarity } from "../../examples/minilm/minilm.js";
import { embedInSession } from "../../examples/minilm/pooled.js";
import { messageOf } from "../shared/format.js";
import { Comparison } from "./comparison.js";
import { downloadModel } from "./download.js";
import type { Match, Report, Search } from "./messages.js";

const REPORT_INTERVAL_MS = 50;

const report = (message: Report) => postMessage(message);

let reportedAtMs = 0;
function reportAtTimes(message: () => Report): void {
  if (performance.now() - reportedAtMs < REPORT_INTERVAL_MS) return;
  reportedAtMs = performance.now();
  report(message());
}

const usage = (): Report => ({ type: "usage", usage: comparison.usage() });
const comparison: Comparison = new Comparison(getPool(), () => reportAtTimes(usage));

let model: MiniLM | undefined;
const vectors = new Map<string, Float32Array>();

async function loadModel(): Promise<MiniLM> {
  const files = await downloadModel((receivedBytes, totalBytes) =>
    reportAtTimes(() => ({ type: "download", receivedBytes, totalBytes })),
  );
  report({ type: "loading" });
  const loaded = new MiniLM(files);
  comparison.loading = false;
  return loaded;
}

async function embed(text: string): Promise<Float32Array> {
  model ??= await loadModel();
  const vector = vectors.get(text) ?? (await embedInSession(model, [model.tokenize(text)]));
  vectors.set(text, vector);
  return vector;
}

async function search({ query, sentences }: Search): Promise<void> {
  const target = await embed(query);
  const matches: Match[] = [];
  for (const sentence of sentences) {
    matches.push({ sentence, score: similarity(target, await embed(sentence)) });
    report({ type: "matches", matches: matches.sort((a, b) => b.score - a.score) });
  }
  report(usage());
  report({ type: "done", requestCount: vectors.size });
}

addEventListener("message", ({ data }: MessageEvent<Search>) => {
  search(data).catch((error) => report({ type: "error", message: messageOf(error) }));
});
