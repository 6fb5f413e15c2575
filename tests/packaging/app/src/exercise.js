/** A little of each part of the package: a rental, the planner and an error. */
export function exercise({ createPool, plan, TensorHeapError }) {
  const pool = createPool({ maxBytes: 2 ** 20 });
  const values = pool.run((session) => [...session.from(Int32Array.of(1, 2, 3)).data]);
  const buffers = [0, 1, 2].map((step) => ({ lower: step, upper: step + 2, size: 64 }));
  let code;
  try {
    pool.root.malloc(2 ** 21);
  } catch (error) {
    code = error instanceof TensorHeapError && error.code;
  }
  const { liveBytes } = pool.stats();
  return { values: values.map((x) => 2 * x), planBytes: plan(buffers).size, code, liveBytes };
}

/** Whether another entry throws the same class of error as this one. */
export function isOneCopy({ TensorHeapError }, adapter) {
  try {
    return adapter.getPool();
  } catch (error) {
    return error instanceof TensorHeapError;
  }
}

export function replyOf(worker) {
  return new Promise((resolve, reject) => {
    worker.onmessage = ({ data }) => resolve(data);
    worker.onerror = ({ message }) => reject(new Error(`the worker failed: ${message}`));
  });
}
