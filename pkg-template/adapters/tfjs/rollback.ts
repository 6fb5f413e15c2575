// The backend's kernels assume that allocating never throws. One that is cut short leaves behind
// its temporaries and its references to inputs, which no tensor owns and nothing would ever free.
import type { DataId, Hooks, Internals } from "./internals.js";

/** Makes a kernel that throws drop the references that it took. */
export function rollBackFailedKernels({ engine, backend }: Internals, hooks: Hooks): void {
  /** The net count of references that the running kernel has taken. */
  let taken: Map<DataId, number> | undefined;
  const note = (id: DataId, change: number): DataId => {
    taken?.set(id, (taken.get(id) ?? 0) + change);
    return id;
  };
  hooks.add(backend, "write", (write) => (values, shape, dtype) => {
    return note(write(values, shape, dtype), 1);
  });
  hooks.add(backend, "incRef", (incRef) => (id) => incRef(note(id, 1)));
  hooks.add(backend, "disposeData", (dispose) => (id, force) => dispose(note(id, -1), force));
  hooks.add(engine, "runKernel", (runKernel) => (name, inputs, attributes) => {
    const [outer, own] = [taken, new Map<DataId, number>()];
    const { numTensors } = engine.state;
    taken = own;
    try {
      return runKernel(name, inputs, attributes);
    } catch (error) {
      taken = undefined;
      // A custom kernel may have made tensors, which own some of these. A leak is the lesser harm.
      if (engine.state.numTensors === numTensors) {
        for (const [id, count] of own) {
          for (let left = count; left > 0; left--) backend.disposeData(id);
        }
      }
      throw error;
    } finally {
      taken = outer;
    }
  });
}
