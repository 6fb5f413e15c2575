// Work that may have to wait, for a read of a file or for jax-js's workers. It is written once, as a
// generator, and serves both a synchronous flush and an asynchronous one.
import { TensorHeapError } from "../../base/errors.js";

/** Each wait is yielded before it starts, so a synchronous caller can refuse it. */
export type Work<T = void> = Generator<() => Promise<unknown>, T, void>;

export const cannotWait = (): TensorHeapError =>
  new TensorHeapError(
    "UNSUPPORTED",
    "this array needs mapped weights, and here their file can only be read asynchronously. " +
      "Use `await array.data()` or `jsAsync()`, or run the model in a worker",
  );

/** The promise's value, for use with `yield*`. */
export function* waitFor<T>(start: () => Promise<T>): Work<T> {
  let value!: T;
  yield async () => (value = await start());
  return value;
}

/** Does all of `work` now. At a wait, it gets an error. */
export function doNow<T>(work: Work<T>): T {
  let state = work.next();
  while (!state.done) state = work.throw(cannotWait());
  return state.value;
}

let queuedCount = 0;
let last: Promise<unknown> = Promise.resolve();

async function finish<T>(work: Work<T>, state = work.next()): Promise<T> {
  while (!state.done) {
    state = await state.value().then(
      () => work.next(),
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
