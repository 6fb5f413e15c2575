// The pool under jax-js's wasm backend.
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

/** The pool that holds every buffer of jax-js's wasm backend. Throws if the adapter is not on. */
export function getPool(): Pool {
  return (pool ??= createPool({ memory: connectedMemory() }));
}

/** Creates that pool with options. Call it after importing jax-js, before any use of the pool. */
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
  return (pool = createPool({ ...options, memory: connectedMemory() }));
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
