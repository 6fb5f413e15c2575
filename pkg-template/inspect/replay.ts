import { TensorHeapError } from "../base/errors.js";
import { KERNEL_ROOM_BYTES } from "../bridge/trespass.js";
import type { PoolStats } from "../formats/snapshot.js";
import { STEP, type Trace, type TraceRental } from "../formats/trace.js";
import { formatBytes } from "../base/text.js";
import { createPool, type Pool } from "../pool/pool.js";
import type { Session } from "../pool/session.js";

/** A rental of the trace, made in a real pool. */
export interface Held {
  /** Where it is now. */
  readonly ptr: number;
  release(): void;
}

/** Called after each event, with the live rentals by their index in `trace.rentals`. */
export type Observer = (event: number, live: ReadonlyMap<number, Held>, pool: Pool) => void;

export interface ReplayOptions {
  compact: boolean;
  maxBytes?: number;
}

/** Whether the trace was refused for want of memory. */
export function isOutOfMemory(error: unknown): error is TensorHeapError {
  return error instanceof TensorHeapError && error.code === "OUT_OF_MEMORY";
}

function rent(session: Session, rental: TraceRental): Held {
  const { bytes, kind = "tensor", alignment, guard } = rental;
  if (kind === "workspace") return session.workspace(bytes, { alignment, guard });
  const tensor = session.empty("uint8", [bytes], { alignment, guard });
  if (kind === "tensor") return tensor;
  // To the heap, every other kind is a block that compaction may not move.
  const pin = tensor.pin();
  tensor.release();
  return pin;
}

function play(pool: Pool, trace: Trace, observe?: Observer): void {
  const live = new Map<number, Held>();
  for (const event of trace.events) {
    if (event >= 0) {
      live.set(event, rent(pool.root, trace.rentals[event]!));
    } else if (event !== STEP) {
      live.get(~event)!.release();
      live.delete(~event);
    }
    observe?.(event, live, pool);
  }
}

/** That of a plain pool, since the padding of aligned rentals depends on where the heap starts. */
export const HEAP_BASE = KERNEL_ROOM_BYTES;
const WASM32_BYTES = 2 ** 32;

/**
 * Makes the trace's rentals in a new pool, and returns that pool's accounts at the end. A trace
 * that a 32-bit memory cannot hold starts again in a 64-bit one, with a new observer.
 */
export function replay(
  trace: Trace,
  options: ReplayOptions,
  newObserver?: () => Observer,
): { stats: PoolStats; memory64: boolean } {
  const attempt = (memory64: boolean) => {
    const pool = createPool({ ...options, memory64, heapBase: HEAP_BASE });
    try {
      play(pool, trace, newObserver?.());
      return { stats: pool.stats(), memory64 };
    } finally {
      pool.dispose();
    }
  };
  if (options.maxBytes !== undefined) return attempt(options.maxBytes >= WASM32_BYTES);
  try {
    return attempt(false);
  } catch (error) {
    if (!isOutOfMemory(error)) throw error;
  }
  try {
    return attempt(true);
  } catch (error) {
    throw explained(error);
  }
}

function explained(error: unknown): unknown {
  if (isOutOfMemory(error)) {
    const { requestedBytes = 0, liveBytes = 0 } = error;
    const message =
      `the trace does not fit even a 64-bit memory: it asks for ${formatBytes(requestedBytes)} ` +
      `while ${formatBytes(liveBytes)} is live`;
    return new TensorHeapError("OUT_OF_MEMORY", message, { cause: error });
  }
  if (error instanceof TensorHeapError && error.code === "UNSUPPORTED") {
    const message =
      "the trace does not fit a 32-bit memory (4 GiB), and this engine has no 64-bit memory; " +
      "use Node 24 or later, or a current Chrome or Firefox";
    return new TensorHeapError("UNSUPPORTED", message, { cause: error });
  }
  return error;
}
