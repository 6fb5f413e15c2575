/** The steps that every kind of rental shares. */
import type { Kind, RawPool } from "#glue";
import { invalid } from "../base/errors.js";
import { quick } from "./wasm/quick.js";
import type { Wishes } from "../base/arguments.js";
import { Lease, type Note, type Owner } from "./core.js";

export function noteFor(label: string | undefined, site: string | undefined): Note | undefined {
  return label === undefined && site === undefined ? undefined : { label, site };
}

/** A quick call that rents a block returns its first granule times 2^25, plus its id. */
export function quickId(packed: number): number {
  return packed & (2 ** 25 - 1);
}

export function quickPtr(packed: number): number {
  return ((packed / 2 ** 25) | 0) * 64;
}

/** A call that makes one rental, and returns its id. */
export type RentCall = (raw: RawPool) => number;

/** The call for one block. */
export function blockCall({ slot }: Owner, kind: Kind, bytes: number, wishes: Wishes): RentCall {
  return (raw) => raw.rent(slot, kind, bytes, wishes.alignment, wishes.guard, wishes.zeroed);
}

/** Fails if that call could not succeed whatever others release. Returns the block's size. */
export function blockCheck({ slot }: Owner, kind: Kind, bytes: number, wishes: Wishes): RentCall {
  return (raw) => raw.leastBytes(slot, kind, bytes, bytes, wishes.alignment, wishes.guard);
}

/** Rents one block, with all options. */
export function rent(
  owner: Owner,
  kind: Kind,
  bytes: number,
  wishes: Wishes,
  site: string | undefined,
): Lease {
  return rentBy(owner, blockCall(owner, kind, bytes, wishes), bytes, wishes.label, site);
}

/** Makes a rental of any kind. */
export function rentBy(
  owner: Owner,
  call: RentCall,
  requestedBytes: number,
  label: string | undefined,
  site: string | undefined,
): Lease {
  const note = noteFor(label, site);
  owner.checkOpen();
  owner.core.checkKernelRoom();
  return leaseFor(owner.core.gateway.change(owner, call, requestedBytes), owner, note);
}

/** Takes up a rental that the ledger has just made. */
export function leaseFor(id: number, owner: Owner, note: Note | undefined): Lease {
  if (note !== undefined) owner.core.keepNote(id, note);
  const lease = new Lease(id, owner, note);
  announce(lease);
  return lease;
}

/** Asks where a live rental's data starts. */
export function addressOf({ owner, id }: Lease): number {
  return owner.core.gateway.call((raw) => raw.offset(id));
}

export function announce({ id, owner, note }: Lease): void {
  for (const watcher of owner.core.watchers) watcher.rented?.(id, owner, note?.label);
}

export function retain(lease: Lease, count: number): void {
  if (count !== 1 || !quick.quickRetain(lease.owner.core.address, lease.id))
    retainSlowly(lease, count);
}

function retainSlowly({ owner, id }: Lease, count: number): void {
  owner.core.gateway.change(owner, (raw) => raw.retain(id, count));
}

/** What `quickRelease` did. */
export const enum Released {
  Nothing,
  Last,
  OneOfSeveral,
}

/** Drops `count` references to a live rental. Guard damage is thrown once it has ended. */
export function release(lease: Lease, count: number, site: string | undefined): void {
  lease.tellFollowers();
  const outcome: Released =
    count === 1 ? quick.quickRelease(lease.owner.core.address, lease.id) : Released.Nothing;
  if (outcome === Released.Last) lease.ended = true;
  if (outcome === Released.Nothing) releaseSlowly(lease, count, site);
}

function releaseSlowly(lease: Lease, count: number, site: string | undefined): void {
  const { owner, id } = lease;
  const commit = (left: number): void => {
    if (left > 0) return;
    lease.ended = true;
    lease.endSite = site;
  };
  owner.core.gateway.change(owner, (raw) => raw.release(id, count), 0, commit);
}

/** Gives the `malloc` block at `ptr` to `target`, a session of the same pool. */
export function moveMalloc(ptr: number, target: Owner, bytes: number): void {
  const { core } = target;
  target.checkOpen();
  core.gateway.change(target, (raw) => raw.moveMalloc(ptr, target.slot), bytes);
}

/** Checks that `target` can be given, or can share, a live rental. */
export function checkTarget({ owner }: Lease, target: Owner): void {
  if (target.core !== owner.core) throw invalid("the session belongs to another pool");
  target.checkOpen();
}

/** Gives a live rental to `target`. */
export function move(lease: Lease, target: Owner, bytes: number): void {
  const { core } = lease.owner;
  checkTarget(lease, target);
  core.gateway.change(target, (raw) => raw.moveTo(lease.id, target.slot), bytes);
  lease.owner = target;
  lease.tellFollowers();
}
