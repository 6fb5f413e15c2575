import { lengthIn, type DataOf, type DType, type ElementType } from "../base/dtypes.js";
import { TensorHeapError } from "../base/errors.js";
import "../base/symbols.js";
import type { MappedBytes } from "./mapped-bytes.js";
import type { Pin } from "./pin.js";

/** Keeps a mapped tensor's bytes resident and in place until it is released. Only read them. */
export class MappedPin<D extends DType = DType> implements Pin {
  readonly #bytes: MappedBytes;
  readonly #type: ElementType;
  /** A pin that ends before its bytes were looked at has only read them ahead. */
  #isUsed: boolean;
  #isReleased = false;

  /** @internal */
  constructor(bytes: MappedBytes, type: ElementType, isUsed: boolean) {
    this.#bytes = bytes;
    this.#type = type;
    this.#isUsed = isUsed;
  }

  /** The address of the first byte, a multiple of 64. A later pin may have another. */
  get ptr(): number {
    this.#checkHeld();
    this.#isUsed = true;
    return this.#bytes.ptr;
  }

  /** The elements, not a copy. Read this again after every rental or pin, as with a tensor. */
  get data(): DataOf[D] {
    const { lease, byteLength } = this.#bytes;
    const { core } = lease.owner;
    core.checkUsable();
    const length = lengthIn(this.#type, byteLength);
    return core.host.views.slotFor(core.host, this.ptr, this.#type, length, 0).array as DataOf[D];
  }

  /**
   * Ends the pin, also when it is called apart from its object. With `debug`, it throws
   * `GUARD_CORRUPTED` if the bytes were written to.
   */
  readonly release = (): void => {
    this.#checkHeld();
    this.#bytes.unpin(this.#isUsed, () => (this.#isReleased = true));
  };

  /** `release()`, at most once. */
  [Symbol.dispose](): void {
    if (!this.#isReleased) this.release();
  }

  #checkHeld(): void {
    if (this.#isReleased)
      throw new TensorHeapError("USE_AFTER_RELEASE", "the pin was already released");
  }
}
