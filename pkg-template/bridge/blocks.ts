/** Receives the ledger's listings (`Visitor` of `src/bindings/host.rs`). */
import { Kind } from "#glue";
import type { RentalKind } from "./stats.js";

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

const KIND_NAMES: RentalKind[] = [];

function nameOf(kind: Kind): RentalKind {
  const name = Kind[kind].toLowerCase() as Lowercase<keyof typeof Kind>;
  // A new kind would break older readers of snapshots and traces, and these two need none.
  return name === "page" || name === "holder" ? "tensor" : name;
}

/** `visit` runs inside a call to the module, and so must not call it. */
export function rentalVisitor(visit: (block: RentedBlock) => void): object {
  return {
    rented(
      id: number,
      slot: number,
      kind: Kind,
      address: number,
      size: number,
      bytes: number,
      refCount: number,
      alignment: number,
      isFirst: boolean,
      pinned: boolean,
      guarded: boolean,
      noted: boolean,
    ): void {
      visit({
        id,
        slot,
        kind: (KIND_NAMES[kind] ??= nameOf(kind)),
        address,
        size,
        bytes,
        refCount,
        alignment,
        isFirst,
        pinned,
        guarded,
        noted,
      });
    },
  };
}
