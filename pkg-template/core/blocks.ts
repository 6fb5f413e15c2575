/** Receives the ledger's listings (`Visitor` of `src/bindings/host.rs`). */
import { RENTAL_KINDS, type RentalKind } from "../formats/snapshot.js";

/** One stretch of a rental. Only a binding that was bound in pieces has several. */
export interface RentedBlock {
  id: number;
  /** The owner's place in the ledger; negative when only a pin holds the block. */
  slot: number;
  kind: RentalKind;
  address: number;
  size: number;
  bytes: number;
  refCount: number;
  alignment: number;
  isFirst: boolean;
  pinned: boolean;
  guarded: boolean;
  noted: boolean;
}

/** `visit` runs inside a call to the module, and so must not call it. */
export function rentalVisitor(visit: (block: RentedBlock) => void): object {
  return {
    rented(
      id: number,
      slot: number,
      kind: number,
      address: number,
      size: number,
      bytes: number,
      refCount: number,
      alignment: number,
      flags: number,
    ): void {
      visit({
        id,
        slot,
        kind: RENTAL_KINDS[kind] ?? "tensor",
        address,
        size,
        bytes,
        refCount,
        alignment,
        isFirst: (flags & 1) !== 0,
        pinned: (flags & 2) !== 0,
        guarded: (flags & 4) !== 0,
        noted: (flags & 8) !== 0,
      });
    },
  };
}
