import { QUERY, SENTENCES } from "../../examples/minilm/sentences.js";
import { byId, element, showMessage } from "../shared/dom.js";
import { formatBytes, plural } from "../shared/format.js";
import { showUsage } from "./memory-panel.js";
import type { Match, Report, Search } from "./messages.js";

const MOST_SENTENCES = 200;

const form = byId("search", HTMLFormElement);
const query = byId("query", HTMLInputElement);
const sentences = byId("sentences", HTMLTextAreaElement);
const progress = byId("progress", HTMLProgressElement);
const matchList = byId("matches", HTMLOListElement);

let worker: Worker | undefined;
/** The search under way, and the latest one that was asked for meanwhile. */
let running: Search | undefined;
let waiting: Search | undefined;

/** A share of `undefined` is work of unknown length. */
function showProgress(text: string, share?: number): void {
  byId("status", HTMLElement).textContent = text;
  if (share === undefined) progress.removeAttribute("value");
  else progress.value = share;
}

function showMatches(matches: Match[]): void {
  const items = matches.map(({ sentence, score }) => {
    const badge = element("span", "score", score.toFixed(2).replace(/^-(0\.00)/, "$1"));
    badge.style.setProperty("--score", String(Math.max(score, 0)));
    return element("li", "", badge, element("span", "", sentence));
  });
  matchList.replaceChildren(...items);
}

function start(search: Search): void {
  running = search;
  form.ariaBusy = "true";
  showMessage(byId("error", HTMLElement), undefined);
  showProgress("Starting…");
  if (!worker) {
    worker = new Worker(new URL("./worker.ts", import.meta.url), { type: "module" });
    worker.addEventListener("message", ({ data }) => onReport(data));
    worker.addEventListener("error", ({ message }) => fail(message || "the worker did not start"));
  }
  worker.postMessage(search);
}

function finish(text: string): void {
  form.ariaBusy = "false";
  showProgress(text, 0);
  [running, waiting] = [waiting, undefined];
  if (running) start(running);
}

/** A worker that failed may hold half a model, so the next search starts afresh. */
function fail(cause: string): void {
  worker?.terminate();
  worker = waiting = undefined;
  showMessage(byId("error", HTMLElement), `The search failed: ${cause}`);
  finish("Search again to retry.");
}

function onReport(report: Report): void {
  switch (report.type) {
    case "download": {
      const { receivedBytes, totalBytes } = report;
      const of = totalBytes ? ` of ${formatBytes(totalBytes)}` : "";
      const text = `Downloading the model: ${formatBytes(receivedBytes)}${of}`;
      return showProgress(text, totalBytes && receivedBytes / totalBytes);
    }
    case "loading":
      return showProgress("Loading the model…");
    case "usage":
      return showUsage(report.usage);
    case "matches": {
      const [done, count] = [report.matches.length, running!.sentences.length];
      showMatches(report.matches);
      return showProgress(`Reading sentences: ${done} of ${count}`, done / count);
    }
    case "done":
      return finish(`Best match first. The model has run ${plural(report.requestCount, "time")}.`);
    case "error":
      return fail(report.message);
  }
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  const lines = new Set(sentences.value.split("\n").map((line) => line.trim()));
  lines.delete("");
  const search = { query: query.value.trim(), sentences: [...lines] };
  if (lines.size === 0 || lines.size > MOST_SENTENCES) {
    const message = `Give 1 to ${MOST_SENTENCES} sentences, one to a line. There are ${lines.size}.`;
    showMessage(byId("error", HTMLElement), message);
  } else if (running) waiting = search;
  else start(search);
});

query.value ||= QUERY;
sentences.value ||= SENTENCES.join("\n");
showUsage();
