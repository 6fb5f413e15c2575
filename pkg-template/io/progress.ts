/** Adds up the progress of a model's files, so that the caller sees one count that never falls. */
import type { Report } from "./member.js";
import type { FileOptions, FileProgress } from "./types.js";

export class Progress {
  readonly #onProgress: FileOptions["onProgress"];
  #sum: FileProgress = { loadedBytes: 0, totalBytes: 0 };
  #told: FileProgress | undefined;

  constructor(onProgress: FileOptions["onProgress"]) {
    this.#onProgress = onProgress;
  }

  nextFile(): Report {
    const [sum, file] = [this.#sum, { loadedBytes: 0, totalBytes: 0 }];
    return (loadedBytes, statedBytes) => {
      if (loadedBytes < file.loadedBytes) return;
      const totalBytes = Math.max(loadedBytes, statedBytes);
      sum.loadedBytes += loadedBytes - file.loadedBytes;
      sum.totalBytes += totalBytes - file.totalBytes;
      Object.assign(file, { loadedBytes, totalBytes });
      this.#tell(sum);
    };
  }

  /** The files will be read again. The caller hears nothing until they are further than before. */
  startOver(): void {
    this.#sum = { loadedBytes: 0, totalBytes: 0 };
  }

  /** Makes sure of a last call with equal counts, also for a model of no bytes. */
  end(): void {
    const { loadedBytes, totalBytes } = this.#told ?? { loadedBytes: 0, totalBytes: -1 };
    if (loadedBytes !== totalBytes) this.#onProgress?.({ loadedBytes, totalBytes: loadedBytes });
  }

  #tell({ loadedBytes, totalBytes }: FileProgress): void {
    const told = this.#told ?? { loadedBytes: 0, totalBytes: 0 };
    const hasShrunk = loadedBytes === told.loadedBytes && totalBytes < told.totalBytes;
    if (loadedBytes <= told.loadedBytes && !hasShrunk) return;
    this.#told = { loadedBytes, totalBytes };
    this.#onProgress?.({ loadedBytes, totalBytes });
  }
}
