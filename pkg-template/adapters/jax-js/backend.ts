// The pool under jax-js's wasm backend.
import { optionalBytes } from "../../base/arguments.js";
import { GRANULE_BYTES, PAGE_BYTES } from "../../base/memories.js";
import { invalid, TensorHeapError } from "../../base/errors.js";
import { createPool, type Pool, type PoolOptions } from "../../index.js";
import { describe } from "../../base/text.js";
import { SUPPORTED } from "./patch.js";

/** The options of `createPool` that make sense over jax-js's memory. */
export type JaxPoolOptions = Pick<PoolOptions, "maxBytes" | "initialBytes" | "debug">;

const OPTION_NAMES = ["maxBytes", "initialBytes", "debug"];

let memory: WebAssembly.Memory | undefined;
let pool: Pool | undefined;

/** @internal */
export const isConnected = (): boolean => memory !== undefined;

/** @internal */
export function connectedMemory(): WebAssembly.Memory {
  if (memory) return memory;
  throw new TensorHeapError(
    "UNSUPPORTED",
    "jax-js is not on a pool. Import @jax-js/jax first, and start Node with " +
      "`--import tensorheap/jax-js/register` or add tensorheap/jax-js/plugin to the bundler. " +
      "A copy that the bundler leaves to Node, as in server-side rendering, needs the flag. " +
      `The adapter supports ${SUPPORTED}`,
  );
}

/**
 * The pool that holds every buffer of jax-js's wasm backend. Each thread has its own. Its `stats()`
 * do not count arrays that are not yet computed. Throws `UNSUPPORTED` if jax-js is not on a pool.
 *
 * You may rent from it too. Hand jax-js `tensor.copy()` of such a tensor, not `tensor.data`: making
 * the array may grow the memory, which detaches the view.
 */
export function getPool(): Pool {
  return (pool ??= createPool({ memory: connectedMemory() }));
}

/**
 * Creates that pool with options, and returns it. Call it once, after importing jax-js and before
 * {@link getPool} or the first array. `maxBytes` limits the wasm memory. There, mapped weights are
 * evicted, and when that is not enough, jax-js gets `OUT_OF_MEMORY`. `debug` turns off the planning of addresses.
 */
export function configure(options: JaxPoolOptions): Pool {
  if (typeof options !== "object" || options === null) {
    throw invalid(`configure() needs an object of options, not ${describe(options)}`);
  }
  const other = Object.keys(options).find((name) => !OPTION_NAMES.includes(name));
  if (other !== undefined) {
    throw invalid(`configure() takes ${OPTION_NAMES.join(", ")}, but not ${describe(other)}`);
  }
  if (pool) {
    throw invalid(
      "the pool exists already: call configure() once, before getPool() and jax-js's first array",
    );
  }
  return (pool = createPool({ ...withinPages(options), memory: connectedMemory() }));
}

/** Address 0 is never rented, so a heap of all of `maxBytes` would take the memory one page past it. */
function withinPages(options: JaxPoolOptions): JaxPoolOptions {
  const { maxBytes, initialBytes = 0 } = options;
  const wholeBytes = optionalBytes(maxBytes, "maxBytes");
  if (!wholeBytes || wholeBytes % PAGE_BYTES !== 0) return options;
  const heapBytes = wholeBytes - GRANULE_BYTES;
  const firstBytes = initialBytes === wholeBytes ? heapBytes : initialBytes;
  return { ...options, maxBytes: heapBytes, initialBytes: firstBytes };
}

/**
 * An app can load jax-js twice, by `import` and by `require`. The copies share one memory.
 * @internal
 */
export function connect(offered: WebAssembly.Memory): WebAssembly.Memory {
  memory ??= offered;
  // Kernels are compiled for one kind of memory, which jax-js picks by whether `Worker` exists.
  if (memory.buffer.constructor === offered.buffer.constructor) return memory;
  const message = "one copy of jax-js asks for shared memory and another does not";
  throw new TensorHeapError("UNSUPPORTED", message);
}
