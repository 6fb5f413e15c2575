import type { ElementType, TypedArray } from "../dtypes.js";

interface Buffers {
  buffer(endByte: number): ArrayBufferLike;
}

const EMPTY = new Uint8Array(0);

/** A typed array that the pool can take back. Then, or once detached, `array` has length 0. */
export class View {
  array: TypedArray;
  readonly ptr: number;
  readonly type: ElementType | undefined;

  constructor(array: TypedArray, ptr: number, type: ElementType | undefined) {
    this.array = array;
    this.ptr = ptr;
    this.type = type;
  }
}

export const NO_VIEW = new View(EMPTY, 0, undefined);

const KEPT_VIEWS = 1024;
const HINT_BITS = 11;

/**
 * The typed arrays that a pool has made lately.
 *
 * Tensors reach theirs only through a `View`, for two reasons. Any typed array keeps the whole
 * memory alive, so a disposed pool must be able to take them from dead handles. And making one is
 * the dearest part of a rental, while models rent the same places over and over.
 */
export class Views {
  /** A ring of all views that still hold an array. */
  #kept: View[] = [];
  #oldest = 0;
  /** By a hash of place and size: the view that was last made for them. */
  #hints: View[] = [];

  get(host: Buffers, ptr: number, type: ElementType, length: number): View {
    const hint =
      Math.imul((ptr >>> 6) + Math.imul(length, 0x85ebca6b), 0x9e3779b9) >>> (32 - HINT_BITS);
    const known = this.#hints[hint];
    if (known?.ptr === ptr && known.type === type && known.array.length === length && length > 0) {
      return known;
    }
    const array = new type.View(host.buffer(ptr + length * type.bytes), ptr, length);
    return this.#keep(hint, new View(array, ptr, type));
  }

  #keep(hint: number, view: View): View {
    if (this.#kept.length < KEPT_VIEWS) {
      if (this.#kept.length === 0) this.#hints = new Array<View>(2 ** HINT_BITS).fill(NO_VIEW);
      this.#kept.push(view);
    } else {
      (this.#kept[this.#oldest] as View).array = EMPTY;
      this.#kept[this.#oldest] = view;
      this.#oldest = (this.#oldest + 1) % KEPT_VIEWS;
    }
    this.#hints[hint] = view;
    return view;
  }

  clear(): void {
    for (const view of this.#kept) view.array = EMPTY;
    this.#kept = [];
    this.#hints = [];
  }
}
