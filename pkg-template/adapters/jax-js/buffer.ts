// A buffer of jax-js's wasm backend, which has no address until something uses its bytes.
import type { Account, Advice } from "../tracking/account.js";
import { connectedMemory } from "./backend.js";
import type { Weight } from "./weight.js";

export class LateBuffer<Maker extends Unfinished = Unfinished> implements Advice {
  readonly #account: Account;
  readonly bytes: number;
  readonly site: string | undefined;
  /** Whether it only spells out an array that exists already, such as a constant. */
  readonly #isCopy: boolean;
  /** 0 until it is placed, and always if it is empty or a weight. */
  address = 0;
  aim: number | undefined;
  /** Set if its bytes are in a file, and in the pool only while there is room. */
  weight: Weight | undefined;
  /** Set while the kernel that writes it has been submitted, but has not run. */
  maker: Maker | undefined;
  /** One for jax-js, and one for each unfinished kernel that reads it. */
  #holdCount = 1;
  #firstContents: Uint8Array | undefined;

  constructor(account: Account, bytes: number, isCopy: boolean, site: string | undefined) {
    this.site = site;
    this.#account = account;
    this.bytes = bytes;
    this.#isCopy = isCopy;
  }

  get isHeld(): boolean {
    return this.#holdCount > 0;
  }

  /** Gives it an address, which may grow the memory and evict weights. */
  place(): void {
    if (this.address !== 0 || this.bytes === 0 || this.weight) return;
    this.address = this.#account.mallocPromised(this.bytes, this);
    if (this.#firstContents) this.view().set(this.#firstContents);
    this.#firstContents = undefined;
  }

  view(): Uint8Array {
    this.place();
    return new Uint8Array(connectedMemory().buffer, this.address, this.bytes);
  }

  /** Sets its first contents. The app's own data is copied at once, since the app may change it. */
  write(data: Uint8Array): void {
    if (this.#isCopy) this.#firstContents = data;
    else this.view().set(data);
  }

  /** Gives up its address, and so its contents. */
  vacate(): void {
    const { address } = this;
    this.address = 0;
    this.aim = undefined;
    if (address !== 0) this.#account.free(address);
  }

  hold(): void {
    this.#holdCount += 1;
  }

  release(): void {
    // A loop, since a chain of unfinished kernels can be longer than the stack is deep.
    const due: LateBuffer[] = [this];
    for (let buffer; (buffer = due.pop());) {
      if (--buffer.#holdCount > 0) continue;
      buffer.vacate();
      buffer.weight?.onRelease?.();
      if (buffer.maker) due.push(...buffer.maker.giveUpIfUnwanted());
    }
  }
}

/** A kernel that has yet to run. */
export interface Unfinished {
  /** If nothing holds its outputs, it will never run, and returns the inputs that it was holding. */
  giveUpIfUnwanted(): LateBuffer[];
}
