import { byId, showFigures, showMessage } from "../shared/dom.js";
import { formatBytes, plural } from "../shared/format.js";
import { TOKEN_COUNT, type Job, type Message, type Report, type Token } from "./messages.js";
import { showHeap, showReads } from "./pictures.js";

/** How long the worker's script may take to arrive. */
const START_MS = 30_000;

const form = byId("generate", HTMLFormElement);
const budget = byId("budget", HTMLInputElement);
const status = byId("status", HTMLElement);
const progress = byId("progress", HTMLProgressElement);

let worker: Worker | undefined;
let job: Job | undefined;
let tokens: Token[] = [];

function showTokens(): void {
  const last = tokens.at(-1);
  const size = (bytes: number | undefined) => (bytes === undefined ? "–" : formatBytes(bytes));
  showFigures(byId("figures", HTMLDListElement), [
    { name: "Wasm memory", value: size(last?.memoryBytes), note: "the pool and the kernels" },
    { name: "Weights in memory", value: size(last?.mappedBytes), note: "of 312.5 MiB" },
    { name: "Read per token", value: size(last?.readBytes), note: "from this device’s storage" },
    { name: "Time per token", value: last ? `${last.ms.toFixed(0)} ms` : "–", note: "the latest" },
  ]);
  byId("reply", HTMLElement).textContent = last?.reply ?? "";
  showReads(tokens.map(({ readBytes }) => readBytes));
}

function finish(text: string, error?: string): void {
  status.textContent = text;
  showMessage(byId("error", HTMLElement), error);
  form.ariaBusy = "false";
}

function show(report: Report, { maxBytes }: Job): void {
  switch (report.type) {
    case "download": {
      const { loadedBytes, totalBytes } = report;
      const [loaded, total] = [loadedBytes, totalBytes].map(formatBytes);
      status.textContent = `Downloading the weights: ${loaded} of ${total}`;
      progress.value = loadedBytes / totalBytes;
      return;
    }
    case "heap":
      return showHeap(report.blocks, maxBytes);
    case "token":
      if (tokens.push(report) === 1) status.textContent = "Generating…";
      progress.value = tokens.length / TOKEN_COUNT;
      return showTokens();
    case "done":
      return finish(`${plural(tokens.length, "token")} in a pool of ${formatBytes(maxBytes)}.`);
    case "failed":
      return finish("", `Could not generate: ${report.message}`);
  }
}

function startWorker(): Worker {
  const started = new Worker(new URL("./worker.ts", import.meta.url), { type: "module" });
  const fail = () => {
    clearTimeout(timer);
    started.terminate();
    worker = undefined;
    finish("", "Could not start the demo’s worker. Check the connection, and generate again.");
  };
  const timer = setTimeout(fail, START_MS);
  started.addEventListener("error", fail);
  started.addEventListener("message", ({ data }: MessageEvent<Message>) => {
    clearTimeout(timer);
    if (job && "report" in data && data.id === job.id) show(data.report, job);
  });
  return started;
}

function generate(): void {
  const text = byId("text", HTMLInputElement).value;
  if (text.trim() === "") return showMessage(byId("error", HTMLElement), "Type some text first.");
  job = { id: (job?.id ?? 0) + 1, text, maxBytes: budget.valueAsNumber * 2 ** 20 };
  (worker ??= startWorker()).postMessage(job);
  tokens = [];
  showTokens();
  showHeap([], job.maxBytes);
  showMessage(byId("error", HTMLElement), undefined);
  byId("given", HTMLElement).textContent = text;
  status.textContent = "Starting…";
  progress.value = 0;
  form.ariaBusy = "true";
}

function showBudget(): void {
  byId("budget-text", HTMLOutputElement).value = budget.ariaValueText = `${budget.value} MiB`;
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  generate();
});
budget.addEventListener("input", showBudget);
// Only the button starts the download.
budget.addEventListener("change", () => job && generate());
showBudget();
showTokens();
