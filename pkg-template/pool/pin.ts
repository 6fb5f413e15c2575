import type { Lease } from "../bridge/core.js";
import "../base/symbols.js";
import { TensorHeapError } from "../base/errors.js";

/** Keeps bytes in place and out of reuse, even after their tensor is released. */
export interface Pin {
  readonly ptr: number;
  /** Ends the pin. If the tensor was released meanwhile, its bytes return with the last pin. */
  release(): void;
  [Symbol.dispose](): void;
}

/**
 * `dynamicEnd` is where a region's dynamic item ends, or -1 for any other tensor.
 * @internal
 */
export function pin(lease: Lease, ptr: number, dynamicEnd: number): Pin {
  const { core } = lease.owner;
  core.gateway.change(lease.owner, (raw) => raw.pin(lease.id, dynamicEnd));
  let released = false;
  const end = (): void => {
    if (released || core.disposed) released = true;
    else
      core.gateway.change(
        lease.owner,
        (raw) => raw.unpin(lease.id, dynamicEnd >= 0),
        0,
        () => (released = true),
      );
  };
  return {
    ptr,
    release(): void {
      if (released) throw new TensorHeapError("USE_AFTER_RELEASE", "the pin was already released");
      end();
    },
    [Symbol.dispose]: end,
  };
}
