/** Sees and limits ORT's memory. It replaces a global, so it is only for a worker of our own. */

const PAGE_BYTES = 2 ** 16;
/** Emscripten asks for 20%, 10% and then 5% more than it has, and always for what it needs. */
const TRIES_PER_GROWTH = 3;

export interface Budget {
  memory?: WebAssembly.Memory;
  /** Aborts when an allocation fails because the memory cannot grow. */
  readonly ranOut: AbortSignal;
  /** The size that it could not grow to. */
  refusedBytes?: number;
}

/** Watches the memory that ORT is about to make, and keeps it within `maxBytes`. */
export function installBudget(maxBytes = Infinity): Budget {
  const controller = new AbortController();
  const budget: Budget = { ranOut: controller.signal };
  const refuse = (totalBytes: number): void => {
    budget.refusedBytes ??= totalBytes;
    controller.abort();
  };
  let refusalsInARow = 0;
  WebAssembly.Memory = class extends WebAssembly.Memory {
    constructor(limits: WebAssembly.MemoryDescriptor) {
      // As the memory's own maximum, the limit also holds for ORT's other threads.
      const maximum = Math.min(limits.maximum ?? 2 ** 16, Math.floor(maxBytes / PAGE_BYTES));
      if (limits.initial > maximum) refuse(limits.initial * PAGE_BYTES);
      super({ ...limits, maximum });
      // ORT makes an empty one too, to get at `SharedArrayBuffer`.
      if (limits.initial > 0) budget.memory = this;
    }

    override grow(pages: number): number {
      try {
        const oldPages = super.grow(pages);
        refusalsInARow = 0;
        return oldPages;
      } catch (error) {
        if (++refusalsInARow >= TRIES_PER_GROWTH) {
          refuse(this.buffer.byteLength + pages * PAGE_BYTES);
        }
        throw error;
      }
    }
  };
  return budget;
}
