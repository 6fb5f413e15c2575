import type { Report, Search } from "./messages.js";

/** A worker or a download that brings nothing for this long has failed. */
const STALL_SECONDS = 15;

/**
 * Runs searches in a worker. A new search replaces the last, whose reports are then dropped,
 * and takes over its download.
 */
export class Searcher {
  /** The last report, while a download is under way. */
  download: Report | undefined;
  readonly #onReport: (report: Report) => void;
  #worker: Worker | undefined;
  #search: Search | undefined;
  #searchCount = 0;
  /** A worker's script shows no progress, so each try waits longer, for a slow connection's sake. */
  #startSeconds = STALL_SECONDS;
  /** Set while the worker starts, and while a download is under way. */
  #stallTimer: ReturnType<typeof setTimeout> | undefined;

  constructor(onReport: (report: Report) => void) {
    this.#onReport = onReport;
  }

  search(query: string, sentences: string[]): void {
    this.#search = { id: ++this.#searchCount, query, sentences };
    (this.#worker ??= this.#startWorker()).postMessage(this.#search);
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
    this.#failAfter(this.#startSeconds, () => {
      const message = `the worker has not started after ${this.#startSeconds} seconds`;
      this.#startSeconds *= 2;
      return message;
    });
    return worker;
  }

  #endWorker(): void {
    this.#worker?.terminate();
    this.#worker = undefined;
    this.#stopTimer();
  }

  #receive(report: Report): void {
    this.#stopTimer();
    this.download = report.type === "download" ? report : undefined;
    if (this.download) {
      const message = `the download has stalled, with nothing received for ${STALL_SECONDS} seconds`;
      this.#failAfter(STALL_SECONDS, () => message);
    }
    // A worker that failed may hold half a model, so the next search starts afresh.
    if (report.type === "error") this.#endWorker();
    if (this.#search && (!("id" in report) || report.id === this.#search.id)) {
      this.#onReport(report);
    }
  }

  /** Unless the worker reports first. */
  #failAfter(seconds: number, why: () => string): void {
    const fail = () => this.#receive({ type: "error", message: why() });
    this.#stallTimer = setTimeout(fail, seconds * 1000);
  }

  #stopTimer(): void {
    clearTimeout(this.#stallTimer);
    this.#stallTimer = undefined;
  }
}
