import type { Lease } from "../bridge/core.js";
import { move } from "../bridge/rentals.js";
import { formatBytes } from "../base/text.js";
import { Handle } from "./handle.js";
import { ownerOf, type AnySession } from "./owners.js";

/** One rental that lends its bytes to many tensors. They die with it. */
export abstract class Container extends Handle {
  /** The size that was asked for. */
  readonly byteLength: number;
  #moved = false;

  /** @internal */
  constructor(lease: Lease, byteLength: number, what: string) {
    super(lease, what);
    this.byteLength = byteLength;
  }

  /** Gives all of it to another session. */
  moveTo(session: AnySession): this {
    const target = ownerOf(session);
    move(this.liveLease(), target, this.byteLength);
    this.#moved = true;
    return this;
  }

  /** `release()`, unless it is dead or was moved. */
  override [Symbol.dispose](): void {
    if (!this.#moved) super[Symbol.dispose]();
  }

  /** @internal */
  protected override get extent(): string {
    return formatBytes(this.byteLength);
  }
}
