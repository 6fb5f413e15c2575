// Work that may have to wait, for a read of a file or for jax-js's workers. It is written once, as a
// generator, and serves both a synchronous flush and an asynchronous one.
import { TensorHeapError } from "../../base/errors.js";

/** One thing to do, in the way that the caller can. Without `now`, it must be waited for. */
export interface Wait<T> {
  later(): Promise<T>;
  now?(): T;
}

export type Work<T = void> = Generator<Wait<unknown>, T, unknown>;

export const cannotWait = (): TensorHeapError =>
  new TensorHeapError(
    "UNSUPPORTED",
    "this array needs mapped weights, and here their file can only be read asynchronously. " +
      "Use `await array.data()` or `jsAsync()`, or run the model in a worker",
  );

export function* waitFor<T>(wait: Wait<T>): Work<T> {
  return (yield wait) as T;
}

/** Does all of `work` now. At what must be waited for, it gets an error. */
export function doNow<T>(work: Work<T>): T {
  let state = work.next();
  while (!state.done) {
    let value;
    try {
      if (!state.value.now) throw cannotWait();
      value = state.value.now();
    } catch (error) {
      state = work.throw(error);
      continue;
    }
    state = work.next(value);
  }
  return state.value;
}

let queuedCount = 0;
let last: Promise<unknown> = Promise.resolve();

async function finish<T>(work: Work<T>, state = work.next()): Promise<T> {
  while (!state.done) {
    state = await state.value.later().then(
      (value) => work.next(value),
      (error) => work.throw(error),
    );
  }
  return state.value;
}

function enqueue<T>(job: () => Promise<T>): Promise<T> {
  queuedCount += 1;
  const result = last.then(job).finally(() => (queuedCount -= 1));
  last = result.catch(() => {});
  return result;
}

/** Does `work` after all that came before it: at once, as far as nothing has to be waited for. */
export function doInTurn<T>(work: Work<T>): T | Promise<T> {
  if (queuedCount > 0) return enqueue(() => finish(work));
  const state = work.next();
  return state.done ? state.value : enqueue(() => finish(work, state));
}
