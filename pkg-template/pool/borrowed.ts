/** Tensors that another handle lends. They have no count, and compaction never moves them. */
import { invalid } from "../base/errors.js";
import type { Lease, Note, Scope } from "../bridge/core.js";
import { pin, type Pin } from "./pin.js";
import { Tenure } from "./tenure.js";

/**
 * A binding's tensor, or a region's static item.
 * @internal
 */
export class Borrowed extends Tenure {
  protected get lender(): string {
    return "a region or binding, which is moved and released whole";
  }

  address(lastPtr: number): number {
    return lastPtr;
  }

  view(_byteOffset: number, note: Note | undefined): Tenure {
    return new Borrowed(this.lease, note);
  }

  holdsReference(): boolean {
    return false;
  }

  counted(method: string): never {
    throw invalid(`cannot ${method} ${this.name}: it is borrowed from ${this.lender}`);
  }
}

/**
 * A region's dynamic item, whose scope ends at the next reset. Items without a note share one.
 * @internal
 */
export class DynamicItem extends Borrowed {
  declare readonly scope: Scope;

  override view(_byteOffset: number, note: Note | undefined): Tenure {
    return new DynamicItem(this.lease, note, this.scope);
  }

  override checkShareable(): never {
    throw invalid("a dynamic item ends at a reset, so it cannot be shared");
  }

  override pin(ptr: number, byteLength: number): Pin {
    return pin(this.lease, ptr, ptr + byteLength);
  }
}

/**
 * A paged cache's table.
 * @internal
 */
export class PageTable extends Borrowed {
  readonly #beforePin: () => void;

  /** `beforePin` stops the cache from appending without asking the ledger. */
  constructor(lease: Lease, beforePin: () => void) {
    super(lease, lease.note);
    this.#beforePin = beforePin;
  }

  protected override get lender(): string {
    return "a paged cache";
  }

  override view(): never {
    throw invalid("a page table moves, so it cannot have views");
  }

  override pin(ptr: number, byteLength: number): Pin {
    this.#beforePin();
    return super.pin(ptr, byteLength);
  }
}
