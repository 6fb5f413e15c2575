/**
 * transformers.js does not read the model's files, and so reports only the others. This passes on
 * its events, and adds those of the model's files in the same form.
 */

interface Amount {
  loaded: number;
  total: number;
}

export interface ProgressEvent extends Partial<Amount> {
  status: string;
  name?: string | undefined;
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
  /** The model's id or path. That of a task's default model shows only in the events. */
  name: string | undefined;
  readonly #callback: ((event: ProgressEvent) => void) | null | undefined;
  readonly #ours = new Map<string, Amount>();
  #theirs: Record<string, Amount> = {};

  constructor(name: string | undefined, callback?: ((event: ProgressEvent) => void) | null) {
    this.name = name;
    this.#callback = callback;
  }

  /** The `progress_callback` for transformers.js, if one is needed: it costs a request a file. */
  get relay(): ((event: ProgressEvent) => void) | undefined {
    if (this.name !== undefined && !this.#callback) return undefined;
    return (event) => {
      this.name ??= event.name;
      if (event.status !== "progress_total") return this.#callback?.(event);
      this.#theirs = event.files ?? {};
      this.#sendTotal();
    };
  }

  send(status: "initiate" | "download" | "done", file: string): void {
    this.#callback?.({ status, name: this.name, file });
  }

  /** `expected` is 0 if the server gave no length. */
  report(file: string, loaded: number, expected: number): void {
    const known = this.#ours.get(file) ?? this.#theirs[file];
    const amount = { loaded, total: Math.max(loaded, expected || (known?.total ?? 0)) };
    this.#ours.set(file, amount);
    this.#sendTotal();
    this.#callback?.({ status: "progress", name: this.name, file, ...withPercent(amount) });
  }

  #sendTotal(): void {
    if (!this.#callback) return;
    const files = structuredClone({ ...this.#theirs, ...Object.fromEntries(this.#ours) });
    const sum = (key: keyof Amount) => Object.values(files).reduce((all, one) => all + one[key], 0);
    const amount = withPercent({ loaded: sum("loaded"), total: sum("total") });
    this.#callback({ status: "progress_total", name: this.name, ...amount, files });
  }
}
