import { isUint32 } from "../base/arguments.js";
import { closeAll } from "./closing.js";
import { Core } from "../bridge/core.js";
import { errorFor } from "../bridge/failures.js";
import { holdingsOf, largestFirst, type Leak } from "../bridge/holders.js";
import { GRANULE_BYTES } from "../base/memories.js";
import { checkedSettings, type PoolOptions, type Settings } from "../bridge/settings.js";
import { INSPECT } from "../base/symbols.js";
import { invalid, TensorHeapError } from "../base/errors.js";
import type { PoolStats, Snapshot } from "../formats/snapshot.js";
import { startRecording, type Recording, type RecordOptions } from "./reports/recording.js";
import { takeSnapshot } from "./reports/snapshot.js";
import { counted, describe, formatBytes } from "../base/text.js";
import { quick } from "../bridge/wasm/quick.js";
import { admit, type AdmitOptions } from "./admission.js";
import { run } from "./run.js";
import type { Session, SessionOptions } from "./session.js";
import { checkedTerms, openSession, sessionOf, warnIfForgotten } from "./sessions.js";

/**
 * A new pool. It needs no initialisation, and is collected with its memory if it is forgotten.
 *
 * A first program needs few names beside this one: {@link Pool.run} for a request,
 * {@link Session.empty}, {@link Session.zeros} or {@link Session.from} for its tensors, and
 * {@link Tensor.data} or {@link Tensor.ptr} for their bytes.
 */
export function createPool(options?: PoolOptions): Pool {
  return new Pool(checkedSettings(options));
}

/**
 * One heap in a `WebAssembly.Memory`, rented out in 64-byte-aligned blocks.
 *
 * Pools, sessions and all handles have `Symbol.dispose`, which does nothing on a dead one. In an
 * engine without that symbol, such as Safari's, the method has the key
 * `Symbol.for("Symbol.dispose")`, which compiled `using` declarations look for. If you load a
 * polyfill of the symbol, load it before tensorheap.
 *
 * All of them have private fields, so they do not work behind a `Proxy`. In Vue, wrap them in
 * `markRaw`.
 */
export class Pool {
  readonly #core: Core;
  readonly #root: Session;

  /** @internal */
  constructor(settings: Settings, onDisposed?: () => void) {
    this.#core = new Core(settings, errorFor);
    this.#core.onDrop = onDisposed;
    this.#root = sessionOf(this.#core.root);
  }

  /**
   * For kernels to import.
   *
   * If you wrap its `grow`, the wrapper runs in the middle of a rental. A call of this pool from
   * there is `INVALID_ARGUMENT`, and changes nothing.
   */
  get memory(): WebAssembly.Memory {
    return this.#usable.host.memory;
  }

  /** The session that only `dispose()` closes: for weights and kept results. */
  get root(): Session {
    return this.#root;
  }

  get disposed(): boolean {
    return this.#core.disposed;
  }

  /** A new session. Any number may be open, and they may close in any order. */
  session(options?: SessionOptions): Session {
    const session = openSession(this.#core, checkedTerms(options));
    if (this.#core.debug) warnIfForgotten(session, this.#core.site(this.session));
    return session;
  }

  /**
   * A new session, as soon as `reserveBytes` can be set aside for it. No other session can take
   * that room until it closes. It may rent more than that, from the room that nobody has reserved.
   *
   * It waits in one queue with {@link Session.acquire}. What could not fit an empty pool is
   * `OUT_OF_MEMORY` at once.
   */
  admit(options: AdmitOptions): Promise<Session> {
    return admit(this.#core, options, this.#core.site(this.admit));
  }

  /** The open session with this id, if there is one. */
  getSession(id: number): Session | undefined {
    const owner = this.#usable.owners.get(id);
    return owner && sessionOf(owner);
  }

  /**
   * Calls back with a new session, which is closed when the callback returns or throws, or when its
   * promise settles. If the signal aborts first, the session closes then, and the outcome is the
   * signal's reason.
   *
   * If the callback returns a tensor or cache that closing frees, or a typed array over one, `run`
   * throws `USE_AFTER_RELEASE`. It looks four levels into arrays and objects, at up to 10,000
   * values. Return `tensor.copy()` or `tensor.moveTo(pool.root)`.
   */
  run<T>(callback: (session: Session) => PromiseLike<T>, options?: SessionOptions): Promise<T>;
  run<T>(callback: (session: Session) => T, options?: SessionOptions): T;
  run(callback: (session: Session) => unknown, options?: SessionOptions): unknown {
    if (typeof callback !== "function")
      throw invalid(`run() needs a function; got ${describe(callback)}`);
    return run(this.#core, checkedTerms(options), this.#core.site(this.run), callback);
  }

  /**
   * Releases what `malloc` gave. 0 is ignored, and any other address is `UNKNOWN_POINTER`. A stale
   * address that has been handed out again cannot be detected.
   */
  free(ptr: number): void {
    const core = this.#core;
    const isGranule = isUint32(ptr) && (ptr & (GRANULE_BYTES - 1)) === 0;
    if (isGranule && !core.disposed && quick.quickFree(core.address, ptr >>> 6)) return;
    this.#free(ptr);
  }

  /** Whether `free(ptr)` would release something. */
  owns(ptr: number): boolean {
    return this.#usable.gateway.call((raw) => raw.owns(Number.isInteger(ptr) ? ptr : 0));
  }

  stats(): PoolStats {
    return this.#usable.stats();
  }

  /** What is live, by session and label, largest first. */
  leaks(): Leak[] {
    const core = this.#usable;
    const owners = [...core.owners.values(), undefined];
    return owners.flatMap((owner) => holdingsOf(core, owner)).sort(largestFirst);
  }

  /** Every block, as plain JSON. */
  snapshot(): Snapshot {
    return takeSnapshot(this.#usable);
  }

  /** Starts a trace of what is live now, and of every rental and release from now on. */
  record(options?: RecordOptions): Recording {
    return startRecording(this.#core, options);
  }

  /**
   * Gives cached workspaces back to the heap, and evicts all mapped bytes that are not pinned. The
   * pool does both by itself when it needs the room.
   */
  trim(): void {
    this.#usable.gateway.call((raw) => raw.trim());
  }

  /**
   * Zeroes what earlier rentals may have left behind: holes, cached workspaces, padding, the unused
   * rows of a paged cache, and the room between a region's two ends. It stays below the high-water
   * mark. Padding between the live items of a region or binding is left as it is, so reset or
   * release those first.
   */
  clearIdle(): void {
    this.#usable.gateway.call((raw) => raw.clearIdle());
  }

  /** Closes the holes now. Only for a pool made with `compact: true`. */
  compact(): void {
    const core = this.#usable;
    core.gateway.change(core.root, (raw) => raw.compact());
  }

  /**
   * Closes every session and drops the memory, which can then be collected even while dead handles
   * remain. It always completes; a second call does nothing.
   *
   * A borrowed `memory` does not get its pages back, since wasm cannot shrink it. A later pool
   * grows new pages, unless you give it the old range with `heapBase`.
   */
  dispose(): void {
    closeAll(this.#core, this.#core.site(this.dispose));
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  toString(): string {
    if (this.disposed) return "Pool (disposed)";
    const { liveBytes, liveCount, highWaterBytes, sessionCount } = this.stats();
    return (
      `Pool (${formatBytes(liveBytes)} live in ${counted(liveCount, "rental")}, high water ` +
      `${formatBytes(highWaterBytes)}, limit ${formatBytes(this.#core.maxBytes)}, ${sessionCount} open sessions)`
    );
  }

  /** @internal */
  [INSPECT](): string {
    return this.toString();
  }

  get #usable(): Core {
    this.#core.checkUsable();
    return this.#core;
  }

  #free(ptr: unknown): void {
    const core = this.#usable;
    if (typeof ptr !== "number") throw invalid(`ptr must be a number; got ${describe(ptr)}`);
    const failure = core.gateway.attempt((raw) =>
      raw.freeAddress(Number.isInteger(ptr) ? ptr : -1),
    );
    if (failure === undefined) return;
    if (failure.kind !== "unknown pointer") throw errorFor(failure, core.root, 0);
    throw new TensorHeapError(
      "UNKNOWN_POINTER",
      `${ptr} is not an address that malloc gave, or it was freed already`,
    );
  }
}
