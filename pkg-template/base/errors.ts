/** What went wrong. Programs branch on this; messages are for people. */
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

/** Every error that the package throws. The pool goes on working after one. */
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
