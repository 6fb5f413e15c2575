/** The steps that every kind of rental shares. */
import { invalid } from "../errors.js";
import type { Wishes } from "./arguments.js";
import { GRANULE_BYTES } from "./memories.js";
import { Lease, type Note, type Owner } from "./core.js";
import { failure } from "./failures.js";
import type { Entry } from "./sites.js";

/** `Kind` of `src/ledger/record.rs`. */
export const TENSOR = 0;
export const WORKSPACE = 1;
export const MALLOC = 2;
export const REGION = 4;

export function noteFor(label: string | undefined, site: string | undefined): Note | undefined {
  return label === undefined && site === undefined ? undefined : { label, site };
}

const ID_LIMIT = 2 ** 25;

/** From what `quickTensor` and `quickWorkspace` return when they succeed. */
export function quickLease(owner: Owner, packed: number): Lease {
  const id = packed & (ID_LIMIT - 1);
  const ptr = (packed - id) * (GRANULE_BYTES / ID_LIMIT);
  return new Lease(id, owner, undefined, owner.core.compacts ? -1 : ptr);
}

/** Rents one block, with all options. */
export function rent(
  owner: Owner,
  kind: number,
  bytes: number,
  wishes: Wishes,
  entry: Entry,
): Lease {
  const note = noteFor(wishes.label, owner.core.site(entry));
  owner.checkOpen();
  const id = owner.core.raw.rent(owner.slot, kind, bytes, wishes.alignment, wishes.flags);
  return leaseFor(id, owner, bytes, note);
}

/** Finishes a call to the module that returned `id`, which is 0 if it failed. */
export function leaseFor(
  id: number,
  owner: Owner,
  requestedBytes: number,
  note: Note | undefined,
): Lease {
  const { core } = owner;
  core.host.detachIfMoved();
  if (id === 0) throw failure(owner, requestedBytes);
  if (note !== undefined) core.keepNote(id, note);
  const lease = new Lease(id, owner, note);
  announce(lease);
  return lease;
}

export function announce({ id, owner, note }: Lease): void {
  for (const watcher of owner.core.watchers) watcher.rented?.(id, owner, note?.label);
}

/** Drops `count` references to a live rental. Guard damage is thrown once it has ended. */
export function release(lease: Lease, count: number, site: string | undefined): void {
  const { core } = lease.owner;
  const left = core.raw.release(lease.id, count);
  if (left === 0 || (left < 0 && core.host.failure.kind === "damage")) {
    lease.ended = true;
    lease.endSite = site;
  }
  if (left < 0) throw failure(lease.owner);
}

/** Gives a live rental to `target`. */
export function move(lease: Lease, target: Owner, bytes: number): void {
  const { core } = lease.owner;
  if (target.core !== core) throw invalid("the session belongs to another pool");
  target.checkOpen();
  if (!core.raw.moveTo(lease.id, target.slot)) throw failure(target, bytes);
  lease.owner = target;
  for (const watcher of core.watchers) watcher.moved?.();
}
