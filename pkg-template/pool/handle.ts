import type { Lease } from "../bridge/core.js";
import { useAfterRelease } from "../bridge/failures.js";
import { release } from "../bridge/rentals.js";
import type { Entry } from "../base/sites.js";
import { INSPECT } from "../base/symbols.js";
import { quote } from "../base/text.js";

/** A rental that is not a tensor. It has no count, and is released whole. */
export abstract class Handle {
  readonly #lease: Lease;
  readonly #what: string;

  /** @internal */
  constructor(lease: Lease, what: string) {
    this.#lease = lease;
    this.#what = what;
  }

  get label(): string | undefined {
    return this.#lease.note?.label;
  }

  /** Whether this handle is dead. Never throws. */
  get released(): boolean {
    return this.#lease.isDead;
  }

  /** Lets go of all of it. */
  release(): void {
    this.#release(this.release);
  }

  /** `release()`, unless it is dead. */
  [Symbol.dispose](): void {
    if (!this.released) this.#release(this[Symbol.dispose]);
  }

  toString(): string {
    const label = this.label === undefined ? "" : ` ${quote(this.label)}`;
    return `${this.#what}${label} (${this.extent}${this.released ? ", released" : ""})`;
  }

  /** @internal */
  [INSPECT](): string {
    return this.toString();
  }

  /**
   * How large it is, in words.
   * @internal
   */
  protected abstract get extent(): string;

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
