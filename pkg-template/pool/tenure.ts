import type { Lease, Note, Scope } from "../bridge/core.js";
import { nameOf, useAfterRelease } from "../bridge/failures.js";
import { pin, type Pin } from "./pin.js";

/**
 * What only a tensor with a reference count can do.
 * @internal
 */
export interface Counting {
  readonly lease: Lease;
  retain(count: number): void;
  release(count: number, site: string | undefined): void;
  isResizable(): boolean;
}

/**
 * How a tensor holds its bytes, and so what it may do with them. The kinds are in `counted.ts` and
 * `borrowed.ts`. They are not subclasses of `Tensor`, whose hot getters must see only one class.
 * @internal
 */
export abstract class Tenure {
  readonly lease: Lease;
  readonly note: Note | undefined;
  /** Ends before the rental does: a view's own life, or a region's present round of items. */
  readonly scope: Scope | undefined;

  constructor(lease: Lease, note: Note | undefined, scope?: Scope) {
    this.lease = lease;
    this.note = note;
    this.scope = scope;
  }

  get isOver(): boolean {
    return this.lease.isDead || (this.scope !== undefined && this.scope.ended);
  }

  get name(): string {
    return nameOf("tensor", this.note?.label);
  }

  checkLive(): void {
    if (this.isOver) throw useAfterRelease("tensor", this.lease, this.note, this.scope);
  }

  refCount(): number {
    const { owner, id } = this.lease;
    return owner.core.gateway.call((raw) => raw.refCount(id));
  }

  /** The address now, for a tensor that was at `lastPtr` before tensors moved. */
  abstract address(lastPtr: number): number;

  /** The tenure of a view that starts `byteOffset` bytes into this tensor. */
  abstract view(byteOffset: number, note: Note | undefined): Tenure;

  /** Takes what a new view holds. Its handle exists by now, so a stack overflow loses nothing. */
  begin(): void {}

  /** Whether `Symbol.dispose` has a reference to drop. */
  abstract holdsReference(): boolean;

  /** Throws unless the tensor has a count. `method` is the call that needs one. */
  abstract counted(method: string): Counting;

  checkShareable(): void {}

  pin(ptr: number, _byteLength: number): Pin {
    return pin(this.lease, ptr, -1);
  }
}
