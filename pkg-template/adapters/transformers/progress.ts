/**
 * transformers.js sees only a model's structure, and would report the size of that. This passes on
 * its events, with those of the real files in their place.
 */

interface Amount {
  loaded: number;
  total: number;
}

export interface ProgressEvent extends Partial<Amount> {
  status: string;
  name?: string;
  file?: string;
  progress?: number;
  files?: Record<string, Amount>;
}

const withPercent = ({ loaded, total }: Amount) => ({
  progress: total > 0 ? (loaded / total) * 100 : 0,
  loaded,
  total,
});

export class Progress {
  readonly #callback: (event: ProgressEvent) => void;
  /** The files that transformers.js has begun to load. */
  readonly #initiated: string[] = [];
  readonly #ours = new Map<string, Amount>();
  #theirs: Record<string, Amount> | undefined;
  #name: string | undefined;

  constructor(callback: (event: ProgressEvent) => void) {
    this.#callback = callback;
  }

  /** The `progress_callback` for transformers.js. */
  readonly relay = (event: ProgressEvent): void => {
    const { status, file = "" } = event;
    if (status === "progress_total") {
      this.#theirs = event.files;
      return this.#sendTotal();
    }
    if (status === "initiate") {
      this.#initiated.push(file);
      this.#name = event.name;
    }
    if (this.#ours.has(file) && (status === "download" || status === "progress")) return;
    this.#callback(event);
  };

  /** What the events call the file at `url`. Undefined until its load has begun. */
  fileAt(url: string): string | undefined {
    return this.#initiated.find((file) => url.endsWith(file));
  }

  send(status: "initiate" | "download" | "done", file: string): void {
    this.#callback({ status, name: this.#name, file });
  }

  report(file: string, loaded: number, expected: number): void {
    const known = this.#ours.get(file) ?? this.#theirs?.[file];
    if (!this.#ours.has(file)) this.send("download", file);
    const amount = { loaded, total: Math.max(loaded, expected || (known?.total ?? 0)) };
    this.#ours.set(file, amount);
    this.#sendTotal();
    this.#callback({ status: "progress", name: this.#name, file, ...withPercent(amount) });
  }

  #sendTotal(): void {
    if (!this.#theirs) return;
    const files = structuredClone({ ...this.#theirs, ...Object.fromEntries(this.#ours) });
    const sum = (key: keyof Amount) => Object.values(files).reduce((all, one) => all + one[key], 0);
    const amount = withPercent({ loaded: sum("loaded"), total: sum("total") });
    this.#callback({ status: "progress_total", name: this.#name, ...amount, files });
  }
}
