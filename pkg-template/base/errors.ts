/**
 * What went wrong. Programs branch on this; messages are for people.
 *
 * - `INVALID_ARGUMENT`: among others, a size that is negative, fractional, infinite or no number.
 * - `OUT_OF_MEMORY`: a well-formed size does not fit the pool, the part of it that is not reserved,
 *   the session's budget or the region. The message names the largest holders.
 * - `USE_AFTER_RELEASE`: the handle was released, or its session closed, or its pool was disposed.
 * - `SESSION_CLOSED`: a call on a closed session.
 * - `POOL_DISPOSED`: a call on a disposed pool, or on one of its sessions.
 * - `UNKNOWN_POINTER`: `free` of an address that is not a live `malloc`.
 * - `GUARD_CORRUPTED`: bytes that nobody may write were written, such as a tensor's guard.
 * - `PLAN_DOES_NOT_FIT`: the planner found no plan within the capacity.
 * - `READ_FAILED`: a file is missing, a server answered with an error, or a stream broke off.
 * - `WORKER_FAILED`: the worker or process of an ONNX model has died, or did not start.
 * - `UNSUPPORTED`: the engine, or the runtime under an adapter, lacks what is needed.
 */
export type ErrorCode =
  | "INVALID_ARGUMENT"
  | "OUT_OF_MEMORY"
  | "USE_AFTER_RELEASE"
  | "SESSION_CLOSED"
  | "POOL_DISPOSED"
  | "UNKNOWN_POINTER"
  | "GUARD_CORRUPTED"
  | "PLAN_DOES_NOT_FIT"
  | "READ_FAILED"
  | "WORKER_FAILED"
  | "UNSUPPORTED";

/** The facts that an error carries beside its code. */
export type ErrorDetails = Partial<Omit<TensorHeapError, keyof Error | "code">> & {
  cause?: unknown;
};

/**
 * Every error that the package throws. A call that fails changes no live rental, and the pool goes
 * on working.
 *
 * Three kinds of error are not the package's own, and reach you unchanged:
 *
 * - What your code throws: a callback of `run`, a resource's `dispose()`, or a getter in an
 *   argument.
 * - The `reason` of a signal that aborted.
 * - The engine's stack overflow, a `RangeError` (in Firefox an `InternalError`). The pool throws it
 *   before it changes anything, so some calls throw while up to 100 KiB of stack are still left.
 */
export class TensorHeapError extends Error {
  readonly code: ErrorCode;
  /** `OUT_OF_MEMORY`: the size that was asked for. */
  declare readonly requestedBytes?: number;
  /** `OUT_OF_MEMORY`: what was live in the pool, session or region that had no room. */
  declare readonly liveBytes?: number;
  /** `OUT_OF_MEMORY`: the mapped bytes that were resident in that pool or session. */
  declare readonly mappedBytes?: number;
  /** `OUT_OF_MEMORY`: the largest hole. */
  declare readonly largestFreeBytes?: number;
  /** `OUT_OF_MEMORY`: the limit of that pool, session or region. */
  declare readonly maxBytes?: number;
  /** `GUARD_CORRUPTED`: the damaged tensor's label. */
  declare readonly label?: string;
  /** `GUARD_CORRUPTED`: which guard was written to. */
  declare readonly side?: "before" | "after";
  /** `GUARD_CORRUPTED`: the first damaged byte, counted from `ptr`; negative before the data. */
  declare readonly offset?: number;
  /** `PLAN_DOES_NOT_FIT`: whether no plan exists, as opposed to none having been found in time. */
  declare readonly proved?: boolean;

  constructor(code: ErrorCode, message: string, { cause, ...details }: ErrorDetails = {}) {
    super(message, cause === undefined ? undefined : { cause });
    this.code = code;
    Object.assign(this, details);
  }
}
TensorHeapError.prototype.name = "TensorHeapError";

export function invalid(message: string): TensorHeapError {
  return new TensorHeapError("INVALID_ARGUMENT", message);
}
