import { bufferReaching, growMemory, PAGE_BYTES } from "../base/memories.js";
import { Views } from "./views.js";

export interface FreeListener {
  freed(id: number): void;
}

const NOTHING = new Float64Array(0);

/** A pool's memory, and the typed arrays over it. */
export class Host {
  readonly views = new Views();
  listener: FreeListener | undefined = undefined;
  /** An address that was learnt at another count may be out of date. */
  moveCount = 0;
  readonly memory: WebAssembly.Memory;
  readonly #is64: boolean;
  readonly #detachesOnMove: boolean;
  /** Whether bytes have moved since old views were last detached. */
  #moved = false;
  readonly #pastBuffers = new WeakSet<ArrayBufferLike>();
  #buffer: ArrayBufferLike = NOTHING.buffer;
  /** Spans `#buffer`. Its length, 0 once that is detached, is far cheaper than `memory.buffer`. */
  #probe: Float64Array<ArrayBufferLike> = NOTHING;
  #words: DataView<ArrayBufferLike> = new DataView(NOTHING.buffer);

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
      this.#words = new DataView(this.#buffer);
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

  writeWord(offset: number, word: number): void {
    this.buffer(offset + 4);
    this.#words.setUint32(offset, word, true);
  }

  /** Here and below, `offset` and `length` are multiples of 8. */
  isZero(offset: number, length: number): boolean {
    this.buffer(offset + length);
    const probe = this.#probe;
    for (let at = offset / 8; at < (offset + length) / 8; at++) if (probe[at] !== 0) return false;
    return true;
  }

  zero(offset: number, length: number): void {
    this.buffer(offset + length);
    this.#probe.fill(0, offset / 8, (offset + length) / 8);
  }

  get probe(): Float64Array<ArrayBufferLike> {
    return this.#probe;
  }

  /** After a call that may have compacted: makes sure that no old view aliases another tensor. */
  detachIfMoved(): void {
    if (!this.#moved) return;
    this.#moved = false;
    try {
      this.grow(0);
    } catch {
      // The caller's wrapper of `grow` threw. The tensors have moved all the same.
    }
    // Nor is a buffer detached that the caller made resizable. At least `data` stays right.
    if (this.#probe.length > 0) this.views.clear();
  }

  pageCount(): number {
    return this.memory.buffer.byteLength / PAGE_BYTES;
  }

  grow(pages: number): number {
    return growMemory(this.memory, pages, this.#is64);
  }

  copy(source: number, length: number, target: number): void {
    const start = Math.min(source, target);
    const both = this.bytes(start, Math.abs(source - target) + length);
    both.copyWithin(target - start, source - start, source - start + length);
    if (!this.#detachesOnMove) return;
    this.#moved = true;
    this.moveCount += 1;
  }
}
