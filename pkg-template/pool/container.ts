import type { Lease } from "../core/core.js";
import { useAfterRelease } from "../core/failures.js";
import { move, release } from "../core/rentals.js";
import type { Entry } from "../core/sites.js";
import { INSPECT } from "../core/symbols.js";
import { formatBytes, quote } from "../text.js";
import { ownerOf } from "./owners.js";
import type { Session } from "./session.js";

/** One rental that lends its bytes to many tensors. They die with it. */
export abstract class Container {
  /** The size that was asked for. */
  readonly byteLength: number;
  readonly #lease: Lease;
  readonly #what: string;
  #moved = false;

  /** @internal */
  constructor(lease: Lease, byteLength: number, what: string) {
    this.#lease = lease;
    this.byteLength = byteLength;
    this.#what = what;
  }

  get label(): string | undefined {
    return this.#lease.note?.label;
  }

  /** Whether this handle is dead. Never throws. */
  get released(): boolean {
    return this.#lease.isDead;
  }

  /** Frees all of it. */
  release(): void {
    this.#release(this.release);
  }

  /** Gives all of it to another session. */
  moveTo(session: Session): this {
    const target = ownerOf(session);
    move(this.liveLease(), target, this.byteLength);
    this.#moved = true;
    return this;
  }

  /** `release()`, unless it is dead or was moved. */
  [Symbol.dispose](): void {
    if (!this.#moved && !this.released) this.#release(this[Symbol.dispose]);
  }

  toString(): string {
    const label = this.label === undefined ? "" : ` ${quote(this.label)}`;
    return `${this.#what}${label} (${formatBytes(this.byteLength)}${this.released ? ", released" : ""})`;
  }

  /** @internal */
  [INSPECT](): string {
    return this.toString();
  }

  /** @internal */
  protected liveLease(): Lease {
    const lease = this.#lease;
    if (lease.isDead) throw useAfterRelease(this.#what.toLowerCase(), lease, lease.note);
    return lease;
  }

  /** @internal */
  protected site(entry: Entry): string | undefined {
    return this.#lease.owner.core.site(entry);
  }

  #release(entry: Entry): void {
    const site = this.site(entry);
    release(this.liveLease(), 1, site);
  }
}
