/** What the ledger is asked for when a plan is bound. */
import { Kind } from "#glue";
import type { Wishes } from "../base/arguments.js";
import type { Owner } from "../bridge/core.js";
import { GRANULE_BYTES } from "../base/memories.js";
import type { RentCall } from "../bridge/rentals.js";
import type { Layout } from "../plan/layout.js";

export function bindingCall({ slot }: Owner, layout: Layout, wishes: Wishes): RentCall {
  const alignment = Math.max(wishes.alignment, layout.alignment);
  return (raw) => raw.bind(slot, layout.sizeBytes, layout.pieces, alignment, wishes.guard);
}

/** As `blockCheck`. A plan can be bound in pieces, so only the largest needs one block. */
export function bindingCheck({ slot }: Owner, layout: Layout, wishes: Wishes): RentCall {
  const { sizeBytes, pieces } = layout;
  let [start, bytes] = [0, 0];
  for (let index = 0; index < pieces.length; index += 2) {
    const [from, to] = [pieces[index] as number, pieces[index + 1] as number];
    if (to - from > bytes) [start, bytes] = [from, to - from];
  }
  const planned = Math.max(wishes.alignment, layout.alignment);
  const alignment = start % planned === 0 ? planned : GRANULE_BYTES;
  return (raw) => raw.leastBytes(slot, Kind.Binding, sizeBytes, bytes, alignment, wishes.guard);
}
