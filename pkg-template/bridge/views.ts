import { arrayLengthOf, type ElementType, type TypedArray } from "../base/dtypes.js";

type Probe = Float64Array<ArrayBufferLike>;

interface Buffers {
  buffer(endByte: number): ArrayBufferLike;
  /** Spans the buffer that was last given. */
  readonly probe: Probe;
}

const EMPTY = new Float64Array(0);

/** Holds one typed array after another. */
export class Slot {
  array: TypedArray = EMPTY;
  /**
   * Has length 0 once `array` is detached or dropped. Asking `array` itself gets slow as soon as a
   * program uses several element types. V8 tests a length for truth sooner than it compares one.
   */
  probe: Probe = EMPTY;
  /** Rises whenever `array` is replaced. */
  version = 0;
  ptr = 0;
  type: ElementType | undefined = undefined;
  length = 0;
}

export const NO_SLOT = new Slot();

/** `slotFor` keeps 11 bits of its hash. */
const SLOT_COUNT = 2 ** 11;

/**
 * The typed arrays that a pool has made lately, by place, type and length.
 *
 * Tensors reach theirs only through a `Slot`, for two reasons. Any typed array keeps the whole
 * memory alive, so a disposed pool must be able to take them from dead handles. And making one is
 * the dearest part of a rental, while models rent the same places over and over.
 */
export class Views {
  #slots: Slot[] = [];

  /**
   * The slot that now has the array for these elements. A tensor that has lost its slot passes that
   * slot's version as `salt`, so that two tensors do not take one slot from each other for ever.
   */
  slotFor(memory: Buffers, ptr: number, type: ElementType, length: number, salt: number): Slot {
    const key = (ptr >>> 6) + Math.imul(length, 0x85ebca6b) + type.index + salt;
    const index = Math.imul(key, 0x9e3779b9) >>> 21;
    const slot = this.#slots[index];
    const isSame =
      slot !== undefined && slot.ptr === ptr && slot.type === type && slot.length === length;
    return isSame && slot.probe.length ? slot : this.#fill(index, memory, ptr, type, length);
  }

  clear(): void {
    for (const slot of this.#slots) slot.array = slot.probe = EMPTY;
  }

  #fill(index: number, memory: Buffers, ptr: number, type: ElementType, length: number): Slot {
    if (this.#slots.length === 0) this.#slots = new Array<Slot>(SLOT_COUNT).fill(NO_SLOT);
    if (this.#slots[index] === NO_SLOT) this.#slots[index] = new Slot();
    const slot = this.#slots[index] as Slot;
    const entries = arrayLengthOf(type, length);
    slot.array = new type.View(memory.buffer(ptr + entries * type.bytes), ptr, entries);
    slot.probe = memory.probe;
    slot.version += 1;
    slot.ptr = ptr;
    slot.type = type;
    slot.length = length;
    return slot;
  }
}
