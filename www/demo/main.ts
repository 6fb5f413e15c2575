import { QUERY, SENTENCES } from "../../examples/minilm/sentences.js";
import { byId, element, showMessage } from "../shared/dom.js";
import { formatBytes, plural } from "../shared/format.js";
import { showUsage } from "./memory-panel.js";
import type { Match, Report } from "./messages.js";
import { Searcher } from "./searcher.js";

const MOST_SENTENCES = 200;

const form = byId("search", HTMLFormElement);
const query = byId("query", HTMLInputElement);
const sentences = byId("sentences", HTMLTextAreaElement);
const retry = byId("retry", HTMLButtonElement);
const progress = byId("progress", HTMLProgressElement);
const matchList = byId("matches", HTMLOListElement);

const searcher = new Searcher(onReport);
let sentenceCount = 0;

/** A share of `undefined` is work of unknown length. */
function showProgress(text: string, share?: number): void {
  byId("status", HTMLElement).textContent = text;
  if (share === undefined) progress.removeAttribute("value");
  else progress.value = share;
}

/** On a narrow screen, all that a search brings is below the form's fields. */
function revealOutcome(): void {
  byId("outcome", HTMLElement).scrollIntoView({ block: "nearest" });
}

function showMatches(matches: Match[]): void {
  const items = matches.map(({ sentence, score, caveat }) => {
    const badge = element("span", "score", score?.toFixed(2).replace(/^-(0\.00)/, "$1") ?? "–");
    badge.style.setProperty("--score", String(Math.max(score ?? 0, 0)));
    const text = element("div", "", element("span", "sentence", sentence));
    if (caveat) text.append(element("span", "badge", caveat));
    return element("li", "", badge, text);
  });
  matchList.replaceChildren(...items);
}

/** Takes away all that the last search showed. */
function clear(): void {
  // A hidden button would drop the keyboard's focus.
  if (document.activeElement === retry) byId("submit", HTMLButtonElement).focus();
  showMatches([]);
  matchList.scrollTop = 0;
  showMessage(byId("warning", HTMLElement), undefined);
  showMessage(byId("error", HTMLElement), undefined);
  byId("failure", HTMLElement).hidden = true;
}

function finish(text: string): void {
  form.ariaBusy = "false";
  showProgress(text, 0);
}

function fail(message: string, { canRetry }: { canRetry: boolean }): void {
  searcher.cancel();
  clear();
  finish("");
  byId("failure", HTMLElement).hidden = false;
  retry.hidden = !canRetry;
  showMessage(byId("error", HTMLElement), message);
  revealOutcome();
}

function onReport(report: Report): void {
  switch (report.type) {
    case "started":
      return;
    case "download": {
      const { receivedBytes, totalBytes } = report;
      const text = `Downloading the model: ${formatBytes(receivedBytes)} of ${formatBytes(totalBytes)}`;
      return showProgress(text, receivedBytes / totalBytes);
    }
    case "loading":
      return showProgress("Loading the model…");
    case "usage":
      return showUsage(report.usage);
    case "matches": {
      const { matches, queryCaveat } = report;
      showMessage(byId("warning", HTMLElement), queryCaveat && `Your question: ${queryCaveat}.`);
      showMatches(matches);
      if (matches.length === 1) revealOutcome();
      const text = `Reading sentences: ${matches.length} of ${sentenceCount}`;
      return showProgress(text, matches.length / sentenceCount);
    }
    case "done": {
      const runs = plural(report.requestCount, "time");
      const markedCount = matchList.querySelectorAll(".badge").length;
      const marked = markedCount > 0 ? ` Not read in full: ${plural(markedCount, "line")}.` : "";
      return finish(`Best match first. The model has run ${runs}.${marked}`);
    }
    case "refused":
      return fail(report.message, { canRetry: false });
    case "error":
      return fail(`The search failed: ${report.message}`, { canRetry: true });
  }
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  const question = query.value.trim();
  const lines = new Set(sentences.value.split("\n").map((line) => line.trim()));
  lines.delete("");
  sentenceCount = lines.size;
  if (question === "") return fail("Type a question.", { canRetry: false });
  if (sentenceCount === 0 || sentenceCount > MOST_SENTENCES) {
    const message = `Give 1 to ${MOST_SENTENCES} sentences, one to a line. There are ${sentenceCount}.`;
    return fail(message, { canRetry: false });
  }
  clear();
  form.ariaBusy = "true";
  // A download that is under way goes on, and its next report may be a while.
  if (searcher.download) onReport(searcher.download);
  else showProgress("Starting…");
  revealOutcome();
  searcher.search(question, [...lines]);
});

query.value ||= QUERY;
sentences.value ||= SENTENCES.join("\n");
showUsage();
