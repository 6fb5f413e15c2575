/**
 * External data that is read on demand. This is all that depends on what ORT does not document.
 *
 * ORT takes an `instanceof Uint8Array`. For each tensor it runs `bytes = data.subarray(from, to)`,
 * and then `heap.set(bytes, address)`. It is given stand-ins that allow exactly that. Any other use
 * throws, so an ORT that differs fails to load, and cannot get wrong weights.
 */
import type { Weights } from "./weights.js";

/** How a tensor reaches ORT: read straight into its heap, or in an array of its own. */
export type Route = "direct" | "array";

export class Mount {
  /** Whether ORT wanted something that this mount could not give. */
  fellShort = false;
  /** Whether ORT has asked for a tensor. */
  wasUsed = false;
  /** Why a file could not be read. ORT swallows the error itself. */
  failure: { error: unknown } | undefined;
  /** For ORT's option `externalData`. */
  readonly data: Uint8Array;
  readonly #weights: Weights;
  readonly #route: Route;
  /** Undoes what the last read left behind. */
  #tidy: (() => void) | undefined;

  constructor(weights: Weights, sizeBytes: number, route: Route) {
    this.#weights = weights;
    this.#route = route;
    this.data = this.#standIn({
      byteLength: sizeBytes,
      subarray: (from: number, to: number) => this.#subarray(from, to),
      // A promise that resolves to it looks for this.
      then: undefined,
    });
  }

  close(): void {
    this.#tidy?.();
    this.#tidy = undefined;
  }

  #refuse(): never {
    this.fellShort = true;
    throw new TypeError("tensorheap cannot read these weights on demand");
  }

  #standIn(members: object): Uint8Array {
    return new Proxy(members, {
      getPrototypeOf: () => Uint8Array.prototype,
      get: (_, key) => (Object.hasOwn(members, key) ? Reflect.get(members, key) : this.#refuse()),
      ownKeys: () => this.#refuse(),
    }) as Uint8Array;
  }

  #copy(from: number, target: Uint8Array): void {
    try {
      this.#weights.copy(from, target);
    } catch (error) {
      this.failure ??= { error };
      throw error;
    }
  }

  #subarray(from: number, to: number): Uint8Array {
    this.close();
    this.wasUsed = true;
    if (from === to) return new Uint8Array();
    if (!this.#weights.has(from, to - from)) this.#refuse();
    return this.#route === "direct" ? this.#direct(from, to - from) : this.#array(from, to - from);
  }

  #array(from: number, lengthBytes: number): Uint8Array {
    const bytes = new Uint8Array(lengthBytes);
    this.#copy(from, bytes);
    return bytes;
  }

  /**
   * An array in between would hold the largest tensor twice, and that is half of some models. The
   * heap shows itself only as the receiver of `set`, so `set` is overridden for that one call, which
   * follows before any other code runs.
   */
  #direct(from: number, lengthBytes: number): Uint8Array {
    const token = this.#standIn({});
    const { prototype } = Uint8Array;
    if (!Object.isExtensible(prototype) || Object.hasOwn(prototype, "set")) this.#refuse();
    const onSet = (heap: Uint8Array, source: ArrayLike<number>, address = 0): void => {
      this.close();
      if (source !== token) heap.set(source, address);
      else this.#copy(from, new Uint8Array(heap.buffer, heap.byteOffset + address, lengthBytes));
    };
    Object.defineProperty(prototype, "set", {
      configurable: true,
      value(this: Uint8Array, source: ArrayLike<number>, address?: number) {
        onSet(this, source, address);
      },
    });
    this.#tidy = () => Reflect.deleteProperty(prototype, "set");
    return token;
  }
}
