import type { Report, Search } from "./messages.js";

/** A download that brings nothing for this long has failed. */
const STALL_SECONDS = 15;
/** A visitor who searches again has waited already, so this much silence restarts it. */
const RESTART_SECONDS = 2;

/** Runs searches in a worker. A new search replaces the last, whose reports are then dropped. */
export class Searcher {
  readonly #onReport: (report: Report) => void;
  #worker: Worker | undefined;
  #search: Search | undefined;
  #searchCount = 0;
  /** Set while a download is under way. */
  #stallTimer: ReturnType<typeof setTimeout> | undefined;

  constructor(onReport: (report: Report) => void) {
    this.#onReport = onReport;
  }

  search(query: string, sentences: string[]): void {
    this.#search = { id: ++this.#searchCount, query, sentences };
    (this.#worker ??= this.#startWorker()).postMessage(this.#search);
    if (this.#stallTimer === undefined) return;
    this.#afterSilence(RESTART_SECONDS, () => {
      this.#endWorker();
      if (this.#search) this.search(query, sentences);
    });
  }

  /** A download goes on, for the next search. */
  cancel(): void {
    this.#search = undefined;
    this.#worker?.postMessage(undefined);
  }

  #startWorker(): Worker {
    const worker = new Worker(new URL("./worker.ts", import.meta.url), { type: "module" });
    worker.addEventListener("message", ({ data }) => this.#receive(data));
    worker.addEventListener("error", ({ message }) =>
      this.#receive({ type: "error", message: message || "the worker did not start" }),
    );
    return worker;
  }

  #endWorker(): void {
    this.#worker?.terminate();
    this.#worker = undefined;
    this.#stopTimer();
  }

  #receive(report: Report): void {
    this.#stopTimer();
    if (report.type === "download") {
      const message = `the download has stalled, with nothing received for ${STALL_SECONDS} seconds`;
      this.#afterSilence(STALL_SECONDS, () => this.#receive({ type: "error", message }));
    }
    // A worker that failed may hold half a model, so the next search starts afresh.
    if (report.type === "error") this.#endWorker();
    if (this.#search && (!("id" in report) || report.id === this.#search.id)) {
      this.#onReport(report);
    }
  }

  #afterSilence(seconds: number, action: () => void): void {
    this.#stopTimer();
    this.#stallTimer = setTimeout(action, seconds * 1000);
  }

  #stopTimer(): void {
    clearTimeout(this.#stallTimer);
    this.#stallTimer = undefined;
  }
}
