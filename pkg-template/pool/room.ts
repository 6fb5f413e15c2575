import { Kind } from "#glue";
import { checkedWishes } from "../base/arguments.js";
import type { Owner } from "../bridge/core.js";
import { errorFor } from "../bridge/failures.js";
import { outOfMemory } from "../bridge/out-of-memory.js";
import { blockCheck } from "../bridge/rentals.js";

/**
 * Grows the memory once for tensors of all these sizes, or throws `OUT_OF_MEMORY` without growing
 * it. Renting them until one fails would leave it grown for nothing, and it never shrinks.
 */
export function makeRoom(owner: Owner, sizes: number[], preface: string): void {
  owner.checkOpen();
  const { gateway } = owner.core;
  const wishes = checkedWishes(undefined);
  let [requestedBytes, chargeBytes] = [0, 0];
  for (const bytes of sizes) {
    const charge = gateway.attempt(blockCheck(owner, Kind.Tensor, bytes, wishes));
    requestedBytes += bytes;
    chargeBytes += typeof charge === "number" ? charge : Infinity;
  }
  const failure = gateway.attempt((raw) => raw.makeRoom(owner.slot, chargeBytes, requestedBytes));
  if (failure?.kind === "shortage") throw outOfMemory(owner, requestedBytes, failure, preface);
  if (failure) throw errorFor(failure, owner, requestedBytes);
}
