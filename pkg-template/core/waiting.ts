/** The queue behind `acquire`. */
import type { PoolStats } from "../formats/snapshot.js";
import {
  poolDisposed,
  type Core,
  type Lease,
  type Note,
  type Owner,
  type Watcher,
} from "./core.js";
import { failure } from "./failures.js";
import type { Shortage } from "./host.js";
import { outOfMemory } from "./out-of-memory.js";
import { leaseFor } from "./rentals.js";

export interface Wanted {
  readonly owner: Owner;
  readonly bytes: number;
  /** The least that the rental can take of a budget. */
  readonly leastBytes: number;
  readonly note: Note | undefined;
  readonly signal: AbortSignal | undefined;
  /** Calls the module, and returns the rental's id or 0. */
  attempt(): number;
}

interface Waiter extends Wanted {
  resolve(lease: Lease): void;
  reject(reason: unknown): void;
  onAbort(): void;
}

const queues = new WeakMap<Core, Queue>();

/** A promise of the rental, first come first served. */
export function acquire(wanted: Wanted): Promise<Lease> {
  const { owner, bytes, signal } = wanted;
  const { core } = owner;
  owner.checkOpen();
  signal?.throwIfAborted();
  // What can never be granted is refused now, not when its turn comes.
  const sessionBytes = core.raw.sessionUsedBytes(owner.slot) + wanted.leastBytes;
  const isOverBudget = sessionBytes > (owner.maxBytes ?? Infinity);
  if (isOverBudget || wanted.leastBytes > core.maxBytes) {
    const stats = core.raw.stats() as PoolStats;
    const { liveBytes } = isOverBudget ? (core.raw.sessionStats(owner.slot) as PoolStats) : stats;
    const limit = isOverBudget ? "session" : "pool";
    throw outOfMemory(owner, bytes, { ...stats, limit, liveBytes, maxBytes: owner.maxBytes ?? 0 });
  }
  let queue = queues.get(core);
  if (queue === undefined) queues.set(core, (queue = new Queue(core)));
  return queue.join(wanted);
}

class Queue implements Watcher {
  readonly #core: Core;
  /** Oldest first. */
  readonly #waiters = new Set<Waiter>();
  readonly #byOwner = new Map<Owner, Set<Waiter>>();
  /** All that were granted and are still live, and some that have ended since. */
  readonly #grants = new Set<Lease>();
  #pruneAtSize = 0;
  #scheduled = false;

  constructor(core: Core) {
    this.#core = core;
  }

  join(wanted: Wanted): Promise<Lease> {
    return new Promise((resolve, reject) => {
      const onAbort = (): void => this.#reject(waiter, wanted.signal?.reason);
      const waiter: Waiter = { ...wanted, resolve, reject, onAbort };
      if (this.#waiters.size === 0) this.#core.watch(this, true);
      this.#waiters.add(waiter);
      this.#byOwner.set(waiter.owner, (this.#byOwner.get(waiter.owner) ?? new Set()).add(waiter));
      wanted.signal?.addEventListener("abort", onAbort);
      this.#schedule();
    });
  }

  freed(): void {
    this.#schedule();
  }

  moved(): void {
    this.#schedule();
  }

  closed(owner: Owner): void {
    for (const waiter of this.#byOwner.get(owner) ?? []) {
      this.#reject(waiter, this.#core.root.closing ? poolDisposed() : owner.closedError());
    }
  }

  #leave(waiter: Waiter): void {
    this.#waiters.delete(waiter);
    const siblings = this.#byOwner.get(waiter.owner);
    siblings?.delete(waiter);
    if (siblings?.size === 0) this.#byOwner.delete(waiter.owner);
    waiter.signal?.removeEventListener("abort", waiter.onAbort);
    if (this.#waiters.size === 0) this.#core.watch(this, false);
  }

  #reject(waiter: Waiter, reason: unknown): void {
    this.#leave(waiter);
    waiter.reject(reason);
    this.#schedule();
  }

  #schedule(): void {
    if (this.#scheduled) return;
    this.#scheduled = true;
    queueMicrotask(() => {
      this.#scheduled = false;
      this.#serve();
    });
  }

  #serve(): void {
    for (const waiter of this.#waiters) {
      const { owner, bytes } = waiter;
      const id = waiter.attempt();
      if (id !== 0) {
        const lease = leaseFor(id, owner, bytes, waiter.note);
        this.#remember(lease);
        this.#leave(waiter);
        waiter.resolve(lease);
        continue;
      }
      this.#core.host.detachIfMoved();
      const reported = this.#core.host.failure;
      if (reported.kind !== "shortage" || !this.#couldFitLater(waiter, reported)) {
        this.#reject(waiter, failure(owner, bytes));
        continue;
      }
      const victim = this.#deadlocked();
      if (victim) {
        const why =
          "every session that holds a grant is waiting for another, so the newest gives up: ";
        this.#reject(victim, outOfMemory(victim.owner, victim.bytes, reported, why));
      }
      return;
    }
  }

  #couldFitLater({ leastBytes }: Waiter, { limit }: Shortage): boolean {
    const { raw } = this.#core;
    if (limit === "session" || (raw.stats() as PoolStats).liveCount === 0) return false;
    // A caller's memory does not tell its maximum. The heap must get this large anyway, so try now.
    return raw.growTo(leastBytes);
  }

  #remember(lease: Lease): void {
    if (this.#grants.size >= this.#pruneAtSize) {
      for (const grant of this.#grants) if (grant.isDead) this.#grants.delete(grant);
      this.#pruneAtSize = 2 * this.#grants.size + 16;
    }
    this.#grants.add(lease);
  }

  /** If every session that holds a grant is waiting: the last request of the newest. */
  #deadlocked(): Waiter | undefined {
    let newest: Owner | undefined;
    for (const grant of this.#grants) {
      if (grant.isDead) this.#grants.delete(grant);
      else if (!this.#byOwner.has(grant.owner)) return undefined;
      else if (newest === undefined || grant.owner.id > newest.id) newest = grant.owner;
    }
    return newest && [...(this.#byOwner.get(newest) ?? [])].at(-1);
  }
}
