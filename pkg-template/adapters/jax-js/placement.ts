// When jax-js's buffers get their addresses. An operation only queues kernels, but asks for its
// output at once, so placing then would hold every buffer of a request at the same time.
import { TensorHeapError } from "../../base/errors.js";
import { connectedMemory } from "./backend.js";
import { LateBuffer } from "./buffer.js";
import { Flush, type Pending, type Slot } from "./flush.js";
import { accountFor, type JaxArray } from "./tracking.js";

/** A compiled kernel. */
interface Program {
  module: WebAssembly.Module;
  workSize: number;
}

/** The outermost operation that is running, with the error that it will end in. */
let operation: { refusal?: unknown } | undefined;
/** The array that jax-js is giving a contiguous buffer of its own. */
let realizing: JaxArray | undefined;

/** The flush whose first kernel is about to be submitted. */
let starting: Flush | undefined;

function runHere({ module, workSize }: Program, buffers: LateBuffer[]): void {
  const { exports } = new WebAssembly.Instance(module, { env: { memory: connectedMemory() } });
  const kernel = exports.kernel as (...parameters: number[]) => void;
  kernel(...buffers.map(({ address }) => address), 0, workSize);
}

/** What the patched jax-js calls in place of its allocator, and around its uses of a buffer. */
export const placement = {
  malloc(bytes: number): LateBuffer {
    const account = accountFor(realizing);
    const buffer = new LateBuffer(
      account,
      bytes,
      realizing !== undefined,
      account.site(placement.malloc),
    );
    if (operation && operation.refusal === undefined && !account.canEverFit(bytes)) {
      try {
        buffer.place();
      } catch (error) {
        operation.refusal = error;
      }
    }
    return buffer;
  },

  free: (buffer: LateBuffer): void => buffer.release(),

  /**
   * Runs an operation, and throws if one of its buffers can never fit. It throws at the end, since
   * jax-js would lose the references that the operation had taken so far.
   */
  operate(run: () => JaxArray[]): JaxArray[] {
    if (operation) return run();
    const own: { refusal?: unknown } = (operation = {});
    let results;
    try {
      results = run();
    } finally {
      operation = undefined;
    }
    if (own.refusal === undefined) return results;
    for (const result of results) result.dispose();
    throw own.refusal;
  },

  realize(array: JaxArray, run: () => void): void {
    realizing = array;
    try {
      run();
    } finally {
      realizing = undefined;
    }
  },

  onFlush(backend: { slotOf?(id: number): Slot | undefined }, pending: Pending[]): void {
    const steps = pending.filter(({ submitted }) => !submitted);
    // Only the wasm backend has `slotOf`.
    starting = backend.slotOf && steps.length > 0 ? new Flush(steps, backend.slotOf) : undefined;
  },

  /**
   * Returns the function to call just before a kernel or a routine runs, which places its buffers
   * and says whether it may run. It never throws, as jax-js would swallow the error or leak: the
   * outputs carry it on, through the kernels that depend on them, to whatever reads them.
   */
  placerFor(program: Program | undefined, inputs: LateBuffer[], outputs: LateBuffer[]) {
    const buffers = [...inputs, ...outputs];
    const flush = starting;
    starting = undefined;
    return (): boolean => {
      flush?.aim();
      try {
        for (const buffer of buffers) buffer.place();
        return true;
      } catch (error) {
        for (const output of outputs) {
          if (!program || !output.isCopy) output.fail(error);
          else output.postpone({ inputs, write: () => runHere(program, buffers) });
        }
        return false;
      }
    };
  },

  /** A read consumes its array, also when the array has turned out to have no contents. */
  onFailedRead(array: JaxArray, error: unknown): void {
    if (error instanceof TensorHeapError && array.refCount > 0) array.dispose();
  },
};
