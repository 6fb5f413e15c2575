// Ties tensors to sessions. Closing one disposes tensors and never frees an address, so the
// backend's own counts still decide when bytes return, and a late use is tfjs's error.
import { completing } from "../core/closing.js";
import { invalid } from "../errors.js";
import type { Session } from "../pool/session.js";
import type { AsyncContext } from "./index.js";
import type { Engine, Hooks, TfTensor } from "./internals.js";

const MIN_SWEEP_COUNT = 64;

/** The tensors that were made for one session. */
class Tensors {
  #tensors: TfTensor[] = [];
  #sweepAtCount = MIN_SWEEP_COUNT;
  #disposed = false;

  add(tensor: TfTensor): void {
    // An async context can outlive its request, in a timer for one.
    if (this.#disposed) return;
    if (this.#tensors.length >= this.#sweepAtCount) this.#sweep();
    this.#tensors.push(tensor);
  }

  #sweep(): void {
    this.#tensors = this.#tensors.filter(({ isDisposed, kept }) => !isDisposed && !kept);
    this.#sweepAtCount = Math.max(MIN_SWEEP_COUNT, 2 * this.#tensors.length);
  }

  dispose(): void {
    this.#disposed = true;
    this.#sweep();
    completing(this.#tensors.splice(0), (tensor) => tensor.dispose());
  }
}

/** A context that ends at the first `await`: all that a browser allows. */
class SyncContext implements AsyncContext {
  #store: unknown;

  getStore(): unknown {
    return this.#store;
  }

  run<T>(store: unknown, fn: () => T): T {
    const outer = this.#store;
    this.#store = store;
    try {
      return fn();
    } finally {
      this.#store = outer;
    }
  }
}

export class Tracker {
  readonly #context: AsyncContext;
  readonly #tensorsOf = new WeakMap<Session, Tensors>();

  constructor(engine: Engine, hooks: Hooks, context: AsyncContext = new SyncContext()) {
    this.#context = context;
    hooks.add(engine, "track", (track) => (tensor) => {
      const current = context.getStore();
      if (current instanceof Tensors) current.add(tensor);
      return track(tensor);
    });
  }

  track<T>(session: Session, fn: () => T): T {
    const isAsync = Object.prototype.toString.call(fn) === "[object AsyncFunction]";
    if (isAsync && this.#context instanceof SyncContext) {
      throw invalid(
        "track() cannot follow an async function: call it again after each await, or give " +
          "attach() an AsyncLocalStorage as its context",
      );
    }
    const tensors = this.#tensorsOf.get(session) ?? session.use(new Tensors());
    this.#tensorsOf.set(session, tensors);
    return this.#context.run(tensors, fn);
  }
}
