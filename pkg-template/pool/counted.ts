/** Tensors that hold references to their rental. */
import { invalid } from "../base/errors.js";
import type { Lease, Note, Scope } from "../bridge/core.js";
import { addressOf, release, retain } from "../bridge/rentals.js";
import { Tenure, type Counting } from "./tenure.js";

/**
 * All of a rental.
 * @internal
 */
export class Whole extends Tenure implements Counting {
  constructor(lease: Lease) {
    super(lease, lease.note);
  }

  address(): number {
    return addressOf(this.lease);
  }

  view(byteOffset: number, note: Note | undefined): Tenure {
    return new View(this.lease, note, byteOffset);
  }

  holdsReference(): boolean {
    const { viewReferences } = this.lease;
    return viewReferences === 0 || this.refCount() > viewReferences;
  }

  counted(): Counting {
    return this;
  }

  retain(count: number): void {
    retain(this.lease, count);
  }

  release(count: number, site: string | undefined): void {
    checkHeld(this, count, Infinity);
    release(this.lease, count, site);
  }

  isResizable(): boolean {
    return this.lease.viewReferences === 0;
  }
}

/** Part of a rental. It ends with its own references, though the rental may have others. */
class View extends Tenure implements Counting {
  declare readonly scope: Scope;
  /** From the start of the rental's data. */
  readonly #byteOffset: number;
  #references = 0;

  constructor(lease: Lease, note: Note | undefined, byteOffset: number) {
    super(lease, note, { ended: false, endSite: undefined });
    this.#byteOffset = byteOffset;
  }

  address(): number {
    return addressOf(this.lease) + this.#byteOffset;
  }

  view(byteOffset: number, note: Note | undefined): Tenure {
    return new View(this.lease, note, this.#byteOffset + byteOffset);
  }

  override begin(): void {
    this.retain(1);
  }

  holdsReference(): boolean {
    return true;
  }

  counted(): Counting {
    return this;
  }

  retain(count: number): void {
    retain(this.lease, count);
    this.#references += count;
    this.lease.viewReferences += count;
  }

  release(count: number, site: string | undefined): void {
    checkHeld(this, count, this.#references);
    release(this.lease, count, site);
    this.lease.viewReferences -= count;
    this.#references -= count;
    this.scope.ended = this.#references === 0;
    this.scope.endSite = site;
  }

  isResizable(): boolean {
    return false;
  }
}

function checkHeld(tenure: Tenure, count: number, ownCount: number): void {
  const held = count > 1 ? Math.min(ownCount, tenure.refCount()) : count;
  if (count > held) throw invalid(`cannot release ${count} references: ${tenure.name} has ${held}`);
}
