import "@jax-js/jax";
import { getPool } from "tensorheap/jax-js";
import { MiniLM, similarity } from "../../examples/minilm/minilm.js";
import { embedInSession } from "../../examples/minilm/pooled.js";
import { messageOf } from "../shared/format.js";
import { Comparison } from "./comparison.js";
import { fetchModel } from "./download.js";
import type { Match, Report, Search } from "./messages.js";
import { readingOf } from "./reading.js";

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

async function loadModel(): Promise<MiniLM> {
  const files = await fetchModel((receivedBytes, totalBytes) => {
    const message: Report = { type: "download", receivedBytes, totalBytes };
    // The page watches for a stall from the first report to the last, so those are never left out.
    if (receivedBytes === totalBytes) report({ type: "loading" });
    else if (receivedBytes === 0) report(message);
    else reportAtTimes(() => message);
  });
  report({ type: "loading" });
  const model = new MiniLM(files);
  comparison.markWeights();
  return model;
}

let loaded: Promise<MiniLM> | undefined;
const vectors = new Map<string, Float32Array>();
/** The search that the page waits for. Any other stops before its next sentence. */
let wanted: Search | undefined;

async function embed(model: MiniLM, text: string): Promise<Float32Array> {
  let vector = vectors.get(text);
  if (!vector) {
    vectors.set(text, (vector = await embedInSession(model, [model.tokenize(text)])));
    // Lets the page's next message in.
    await new Promise((resolve) => setTimeout(resolve));
  }
  return vector;
}

async function run(search: Search): Promise<void> {
  const { id, query, sentences } = search;
  const model = await (loaded ??= loadModel());
  if (search !== wanted) return;
  const { readable, caveat: queryCaveat } = readingOf(model, query);
  if (!readable) {
    const message = "The model cannot read this question. It knows only English words.";
    return report({ type: "refused", id, message });
  }
  const target = await embed(model, query);
  const matches: Match[] = [];
  for (const sentence of sentences) {
    if (search !== wanted) return;
    const { readable, caveat } = readingOf(model, sentence);
    const score = readable ? similarity(target, await embed(model, sentence)) : undefined;
    matches.push({ sentence, score, caveat });
    // No cosine is below -1.
    matches.sort((a, b) => (b.score ?? -2) - (a.score ?? -2));
    report({ type: "matches", id, matches, queryCaveat });
  }
  report(usage());
  report({ type: "done", id, requestCount: vectors.size });
}

// One at a time, so that no two requests' tensors are live together.
let queue = Promise.resolve();
addEventListener("message", ({ data: search }: MessageEvent<Search | undefined>) => {
  wanted = search;
  if (!search) return;
  queue = queue
    .then(() => run(search))
    .catch((error) => report({ type: "error", message: messageOf(error) }));
});
report({ type: "started" });
