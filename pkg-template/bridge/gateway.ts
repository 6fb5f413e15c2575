import { RawPool, reserveStack } from "#glue";
import { invalid, TensorHeapError } from "../base/errors.js";
import { ensureStarted, FRAMES } from "./wasm/module.js";
import type { Host } from "./host.js";
import { Port, type Failure } from "./port.js";
import type { Settings } from "./settings.js";

/** How a change ends, for the session `Owner` on whose behalf it was made. */
export interface Outcomes<Owner> {
  errorFor(failure: Failure, owner: Owner, requestedBytes: number): TensorHeapError;
  changed(owner: Owner): void;
}

let hasReportedStats = false;

/**
 * The one way to a pool's ledger, beside the quick calls. It refuses a call from inside another,
 * lets a stack overflow happen only before anything has changed, turns failures into errors, and
 * detaches old views after tensors have moved.
 */
export class Gateway<Owner> {
  /** For the calls of `src/bindings/quick.rs`, which must not get it after `close()`. */
  readonly address: number;
  readonly #raw: RawPool;
  #host: Host;
  readonly #port = new Port();
  readonly #outcomes: Outcomes<Owner>;

  constructor(host: Host, settings: Settings, outcomes: Outcomes<Owner>) {
    const { maxBytes, initialBytes, heapBase = -1, heapEnd = -1, compact, debug } = settings;
    const port = this.#port;
    this.#host = host;
    this.#outcomes = outcomes;
    ensureStarted();
    let raw: RawPool | undefined;
    let trap: unknown;
    try {
      raw = this.#run(FRAMES.change, () =>
        RawPool.create(port, maxBytes, initialBytes, heapBase, heapEnd, compact, debug),
      );
    } catch (error) {
      // The object's own box is the one allocation that cannot fail softly. It borrows nothing yet.
      trap = error;
    }
    if (raw === undefined) throw cannotCreate(settings, port.takeFailure(), trap);
    this.#raw = raw;
    this.address = raw.address();
    if (!hasReportedStats) {
      // The first report allocates its field names, which must not be left for when memory is short.
      this.call((raw) => [raw.stats(), raw.sessionStats(0)] as unknown);
      hasReportedStats = true;
    }
  }

  /** Comes first in an operation that changes JavaScript state and makes no call. */
  checkIdle(): void {
    if (this.#port.host !== undefined) {
      throw invalid("the pool was called from inside one of its own calls");
    }
  }

  /** Comes first in an operation that changes JavaScript state before its call, or makes several. */
  checkReady(): void {
    this.#check(FRAMES.steps);
  }

  /** As `checkReady`, and leaves the stack that closing a session from the same place will need. */
  checkReadyForSession(): void {
    this.#check(FRAMES.session);
  }

  /** A question, or a step that cannot fail. */
  call<T>(call: (raw: RawPool) => T): T {
    const result = this.#run(FRAMES.call, call);
    const failure = this.#port.takeFailure();
    if (failure) throw invalid(failure.kind === "refusal" ? failure.why : failure.kind);
    return result;
  }

  /**
   * A change that may fail, with an error that speaks of `owner` and `requestedBytes`. `commit`
   * follows if it was carried out, which it also is when the error is a damaged guard.
   */
  change<T>(
    owner: Owner,
    call: (raw: RawPool) => T,
    requestedBytes = 0,
    commit?: (result: T) => void,
  ): T {
    const result = this.#run(FRAMES.change, call);
    const failure = this.#port.takeFailure();
    const error = failure && this.#outcomes.errorFor(failure, owner, requestedBytes);
    if (failure === undefined || failure.kind === "damage") {
      commit?.(result);
      this.#outcomes.changed(owner);
    }
    if (error) throw error;
    return result;
  }

  /** A change whose failure is no error yet: the result is a number or nothing, or else why not. */
  attempt<T extends number | void>(call: (raw: RawPool) => T): T | Failure {
    const result = this.#run(FRAMES.change, call);
    return this.#port.takeFailure() ?? result;
  }

  /** Frees the bookkeeping, and lets go of the memory: an error's stack may keep this object. */
  close(): void {
    this.call((raw) => raw.free());
    this.#host = undefined as never;
  }

  #check(frames: number): void {
    this.checkIdle();
    reserveStack(frames);
  }

  #run<T>(frames: number, call: (raw: RawPool) => T): T {
    this.#check(frames);
    this.#port.host = this.#host;
    try {
      const result = call(this.#raw);
      // This too runs the memory's `grow`, which must not call back.
      this.#host.detachIfMoved();
      return result;
    } finally {
      this.#port.host = undefined;
    }
  }
}

function cannotCreate(
  { initialBytes, maxBytes }: Settings,
  failure: Failure | undefined,
  trap: unknown,
): TensorHeapError {
  if (failure?.kind === "refusal") return invalid(failure.why);
  const growError = failure?.kind === "shortage" ? failure.cause : undefined;
  const why =
    growError === undefined
      ? "the memory for the pools' bookkeeping is full"
      : `the memory would not grow by initialBytes, ${initialBytes}`;
  const figures = { requestedBytes: initialBytes, liveBytes: 0, largestFreeBytes: 0, maxBytes };
  return new TensorHeapError("OUT_OF_MEMORY", `cannot create a pool: ${why}`, {
    ...figures,
    cause: trap ?? growError,
  });
}
