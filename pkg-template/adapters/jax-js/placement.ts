// When jax-js's buffers get their addresses. An operation only queues kernels, but asks for its
// output at once, so placing then would hold every buffer of a request at the same time.
import { TensorHeapError } from "../../base/errors.js";
import { LateBuffer } from "./buffer.js";
import { Flush } from "./flush.js";
import type { Backend, Executable, Pending } from "./runtime.js";
import { Step, type StepBuffer } from "./step.js";
import { accountFor, type JaxArray } from "./tracking.js";
import { pinned, readParts } from "./weight.js";
import { doInTurn, doNow, type Work } from "./work.js";

/** The outermost operation that is running, with the error that it will end in. */
let operation: { refusal?: unknown } | undefined;
/** The array that jax-js is giving a contiguous buffer of its own. */
let realizing: JaxArray | undefined;

/** Each read of an array is a flush, even if it finds no kernel to submit. */
let flushCount = 0;
/** The flush whose first kernel is about to be submitted. */
let starting: Flush | undefined;

/** A copy of some of a buffer's bytes. */
function* contentsOf(
  buffer: StepBuffer,
  start = 0,
  count = buffer.bytes - start,
): Work<Uint8Array> {
  const { weight } = buffer;
  yield* Step.complete([buffer], flushCount);
  const target = new Uint8Array(count);
  if (!weight) target.set(buffer.view().subarray(start, start + count));
  else if (count === 0) return target;
  else if (!weight.tensor.resident) yield* readParts(weight, [{ target, offsetBytes: start }]);
  else {
    const pin = yield* pinned(weight);
    target.set(new Uint8Array(pin.data.buffer, pin.ptr + start, count));
    pin.release();
  }
  return target;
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

  onFlush(backend: Backend<StepBuffer> | object, pending: Pending[]): void {
    flushCount += 1;
    const steps = pending.filter(({ submitted }) => !submitted);
    // Only the wasm backend has `slotOf`.
    starting = "slotOf" in backend && steps.length > 0 ? new Flush(backend, steps) : undefined;
  },

  stepFor(backend: Backend<StepBuffer>, executable: Executable, ...slots: number[][]): Step {
    const buffers = slots.map((ids) => ids.map((id) => backend.slotOf(id)!.ptr));
    const prelude = starting?.prepare();
    starting = undefined;
    return new Step(backend, executable, buffers, flushCount, prelude);
  },

  readSync: (buffer: StepBuffer, start?: number, count?: number): Uint8Array =>
    doNow(contentsOf(buffer, start, count)),

  async read(buffer: StepBuffer, start?: number, count?: number): Promise<Uint8Array> {
    const work = contentsOf(buffer, start, count);
    // A buffer that is ready need not wait for the kernels of others.
    if (!buffer.maker && !buffer.weight) return doNow(work);
    buffer.hold();
    try {
      return await doInTurn(work);
    } finally {
      buffer.release();
    }
  },

  /** A read consumes its array, also when the array has turned out to have no contents. */
  onFailedRead(array: JaxArray, error: unknown): void {
    if (error instanceof TensorHeapError && array.refCount > 0) array.dispose();
  },
};
