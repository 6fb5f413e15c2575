import { bufferReaching, growMemory, PAGE_BYTES } from "./memories.js";
import { Views } from "./views.js";

/** `Limit` of `src/error.rs`, in order. */
const LIMITS = ["pool", "session", "region", "rentals", "sessions", "bookkeeping"] as const;

export interface Shortage {
  kind: "shortage";
  limit: (typeof LIMITS)[number];
  liveBytes: number;
  largestFreeBytes: number;
  maxBytes: number;
}

export interface Damage {
  kind: "damage";
  id: number;
  ptr: number;
  bytes: number;
  offset: number;
}

export type Failure =
  Shortage | Damage | { kind: "refusal"; why: string } | { kind: "unknown pointer" };

export interface FreeListener {
  freed(id: number): void;
}

const NOTHING = new Float64Array(0);

/**
 * A pool's memory as the wasm module sees it (`src/bindings/host.rs`), and the receiver of its
 * errors. The module holds this object for as long as the pool's bookkeeping exists, so nothing
 * here may keep the pool alive. Nothing here may call the module either.
 */
export class Host {
  /** Why the last failing call failed. */
  failure: Failure = { kind: "unknown pointer" };
  /** What the memory threw when it last refused to grow. */
  growError: unknown;
  readonly views = new Views();
  listener: WeakRef<FreeListener> | undefined;
  readonly memory: WebAssembly.Memory;
  readonly #is64: boolean;
  readonly #detachesOnMove: boolean;
  /** Whether bytes have moved since old views were last detached. */
  #moved = false;
  readonly #pastBuffers = new WeakSet<ArrayBufferLike>();
  #buffer: ArrayBufferLike = NOTHING.buffer;
  /** Spans `#buffer`. Its length, 0 once that is detached, is far cheaper than `memory.buffer`. */
  #probe: Float64Array<ArrayBufferLike> = NOTHING;

  constructor(memory: WebAssembly.Memory, is64: boolean, detachesOnMove: boolean) {
    this.memory = memory;
    this.#is64 = is64;
    this.#detachesOnMove = detachesOnMove;
  }

  /** A buffer of the memory that is not detached, and reaches `endByte`, which is above 0. */
  buffer(endByte: number): ArrayBufferLike {
    if (this.#probe.length * 8 < endByte) {
      this.#buffer = bufferReaching(this.memory, endByte);
      this.#probe = new Float64Array(this.#buffer);
      this.#pastBuffers.add(this.#buffer);
    }
    return this.#buffer;
  }

  /** Every growth gives the memory a new buffer, and typed arrays keep their old one. */
  isOwnBuffer(buffer: ArrayBufferLike): boolean {
    return this.#pastBuffers.has(buffer) || buffer === this.memory.buffer;
  }

  bytes(offset: number, length: number): Uint8Array {
    return new Uint8Array(this.buffer(offset + length), offset, length);
  }

  /** After a call that may have compacted: makes sure that no old view aliases another tensor. */
  detachIfMoved(): void {
    if (!this.#moved) return;
    this.#moved = false;
    growMemory(this.memory, 0, this.#is64);
    // A buffer that the caller made resizable is never detached. At least `data` stays right.
    if (this.#probe.length > 0) this.views.clear();
  }

  pageCount(): number {
    return this.memory.buffer.byteLength / PAGE_BYTES;
  }

  grow(pages: number): number {
    this.growError = undefined;
    try {
      return growMemory(this.memory, pages, this.#is64);
    } catch (error) {
      this.growError = error;
      return -1;
    }
  }

  fill(offset: number, length: number, byte: number): void {
    this.bytes(offset, length).fill(byte);
  }

  copy(source: number, length: number, target: number): void {
    const start = Math.min(source, target);
    const both = this.bytes(start, Math.abs(source - target) + length);
    both.copyWithin(target - start, source - start, source - start + length);
    this.#moved = this.#detachesOnMove;
  }

  read(offset: number, into: Uint8Array): void {
    into.set(this.bytes(offset, into.length));
  }

  freed(id: number): void {
    this.listener?.deref()?.freed(id);
  }

  refused(why: string): void {
    this.failure = { kind: "refusal", why };
  }

  ranOut(limit: number, liveBytes: number, largestFreeBytes: number, maxBytes: number): void {
    this.failure = {
      kind: "shortage",
      limit: LIMITS[limit] ?? "pool",
      liveBytes,
      largestFreeBytes,
      maxBytes,
    };
  }

  damaged(id: number, ptr: number, bytes: number, offset: number): void {
    this.failure = { kind: "damage", id, ptr, bytes, offset };
  }

  unknownPointer(): void {
    this.failure = { kind: "unknown pointer" };
  }
}
