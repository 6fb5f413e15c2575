/** The promises behind `acquire` and `admit`. Whose turn it is, `src/ledger/queue` decides. */
import type { RawPool } from "#glue";
import type { TensorHeapError } from "../base/errors.js";
import { onAbort } from "../base/signals.js";
import { poolDisposed, type Core, type Owner, type Watcher } from "../bridge/core.js";
import { errorFor } from "../bridge/failures.js";
import { outOfMemory } from "../bridge/out-of-memory.js";
import type { Failure } from "../bridge/port.js";
import type { RentCall } from "../bridge/rentals.js";

export interface Wanted<Grant> {
  /** The session that waits, if there is one yet. */
  readonly owner: Owner | undefined;
  /** As requested, for errors. */
  readonly bytes: number;
  readonly signal: AbortSignal | undefined;
  /** Fails if no release could make room, and else returns the least heap that it needs. */
  readonly check: RentCall;
  /** Takes the room, or fails for now. */
  readonly call: RentCall;
  /** Takes up what `call` returned. */
  grant(id: number): Grant;
}

interface Waiter {
  readonly wanted: Wanted<unknown>;
  /** Its name in the ledger's queue, which a later waiter may reuse. */
  readonly ticket: number;
  isWaiting: boolean;
  stopListening: (() => void) | undefined;
  resolve(grant: unknown): void;
  reject(reason: unknown): void;
}

const DEADLOCK =
  "every session that holds a grant is waiting for another, so the newest gives up: ";

const queues = new WeakMap<Core, Queue>();

/** A promise of the grant. What can never be granted is thrown now. */
export function waitFor<Grant>(core: Core, wanted: Wanted<Grant>): Promise<Grant> {
  (wanted.owner ?? core.root).checkOpen();
  if (wanted.signal?.aborted) throw wanted.signal.reason;
  core.gateway.checkReady();
  const leastBytes = core.gateway.attempt(wanted.check);
  if (typeof leastBytes !== "number") throw refusal(core, wanted, leastBytes);
  const ticket = core.gateway.attempt((raw) => raw.joinQueue(wanted.owner?.slot ?? -1, leastBytes));
  if (typeof ticket !== "number") throw refusal(core, wanted, ticket);
  let queue = queues.get(core);
  if (queue === undefined) queues.set(core, (queue = new Queue(core)));
  return queue.join(wanted, ticket) as Promise<Grant>;
}

function refusal(core: Core, wanted: Wanted<unknown>, why: Failure, preface = ""): TensorHeapError {
  const { owner = core.root, bytes } = wanted;
  if (why.kind !== "shortage") return errorFor(why, owner, bytes);
  return outOfMemory(owner, bytes, why, preface);
}

class Queue implements Watcher {
  readonly #core: Core;
  /** Both are oldest first. */
  readonly #byTicket = new Map<number, Waiter>();
  readonly #byOwner = new WeakMap<Owner, Set<Waiter>>();
  /** Those that have joined, or whose signal has aborted, since the queue was last served. */
  #unreviewed: Waiter[] = [];
  #isScheduled = false;
  #hasTimer = false;

  constructor(core: Core) {
    this.#core = core;
  }

  join(wanted: Wanted<unknown>, ticket: number): Promise<unknown> {
    return new Promise((resolve, reject) => {
      const { owner, signal } = wanted;
      const review = (): void => {
        this.#unreviewed.push(waiter);
        this.changed();
      };
      const waiter: Waiter = {
        wanted,
        ticket,
        isWaiting: true,
        stopListening: undefined,
        resolve,
        reject,
      };
      this.#byTicket.set(ticket, waiter);
      if (owner) this.#byOwner.set(owner, (this.#byOwner.get(owner) ?? new Set()).add(waiter));
      this.#core.watch(this, true);
      review();
      try {
        waiter.stopListening = signal && onAbort(signal, review);
      } catch (error) {
        // The signal may be the caller's own object, and the ticket must not stay in the queue.
        this.#reject(waiter, error);
      }
    });
  }

  freed(): void {
    this.changed();
  }

  /** Any change may have made room, or ended the last hope of it. */
  changed(): void {
    if (this.#isScheduled) return;
    this.#isScheduled = true;
    void Promise.resolve().then(() => {
      this.#isScheduled = false;
      this.#serve(false);
    });
  }

  closed(owner: Owner): void {
    const isDisposal = this.#core.root.closing;
    for (const waiter of isDisposal ? this.#byTicket.values() : (this.#byOwner.get(owner) ?? [])) {
      if (this.#rejectIfAborted(waiter)) continue;
      this.#reject(waiter, isDisposal ? poolDisposed() : owner.closedError());
    }
  }

  #serve(isOverdue: boolean): void {
    const core = this.#core;
    const unreviewed = this.#unreviewed;
    this.#unreviewed = [];
    for (const waiter of unreviewed) {
      if (!waiter.isWaiting || this.#rejectIfAborted(waiter)) continue;
      if (core.gateway.call((raw) => raw.isCovered(waiter.ticket))) this.#grant(waiter);
    }
    if (this.#byTicket.size > 0) {
      this.#serveInTurn((raw) => raw.front(), isOverdue);
      this.#serveInTurn((raw) => raw.passer(), isOverdue);
    }
    // One that is hopeless must not wait for its turn to learn of it.
    for (const waiter of unreviewed) if (waiter.isWaiting) this.#rejectIfHopeless(waiter);
    if (this.#byTicket.size === 0) core.watch(this, false);
  }

  /** Serves those whom `next` names, until one must wait. */
  #serveInTurn(next: (raw: RawPool) => number, isOverdue: boolean): void {
    const core = this.#core;
    for (let waiter; (waiter = this.#byTicket.get(core.gateway.call(next)));) {
      if (this.#rejectIfAborted(waiter)) continue;
      if (!isOverdue && this.#putOff(waiter)) return;
      const { ticket, wanted } = waiter;
      const failure = this.#grant(waiter);
      if (failure === undefined) continue;
      const mayWait =
        failure.kind === "shortage" &&
        core.gateway.call((raw) => raw.refused(ticket, failure.limit));
      if (!mayWait) {
        this.#reject(waiter, refusal(core, wanted, failure));
      } else if (!this.#rejectIfHopeless(waiter)) {
        const victim =
          wanted.owner && this.#byTicket.get(core.gateway.call((raw) => raw.deadlocked()));
        if (victim) this.#reject(victim, refusal(core, victim.wanted, failure, DEADLOCK));
        return;
      }
    }
  }

  #putOff({ ticket }: Waiter): boolean {
    const delayMs = this.#core.gateway.call((raw) => raw.delayMs(ticket));
    // An AudioWorklet has no timers.
    if (delayMs === 0 || typeof setTimeout !== "function") return false;
    if (this.#hasTimer) return true;
    this.#hasTimer = true;
    setTimeout(() => {
      this.#hasTimer = false;
      this.#serve(true);
    }, delayMs);
    return true;
  }

  /** Returns why not, if there is no room. */
  #grant(waiter: Waiter): Failure | undefined {
    const { gateway } = this.#core;
    const outcome = gateway.attempt(waiter.wanted.call);
    if (typeof outcome !== "number") return outcome;
    gateway.call((raw) => raw.served(waiter.ticket, outcome));
    this.#forget(waiter);
    waiter.resolve(waiter.wanted.grant(outcome));
    return undefined;
  }

  #rejectIfHopeless(waiter: Waiter): boolean {
    const { gateway } = this.#core;
    const least = gateway.attempt(waiter.wanted.check);
    // A caller's memory does not tell its maximum. The heap must get this large anyway, so try now.
    const failure = typeof least === "number" ? gateway.attempt((raw) => raw.growTo(least)) : least;
    if (failure) this.#reject(waiter, refusal(this.#core, waiter.wanted, failure));
    return failure !== undefined;
  }

  #rejectIfAborted(waiter: Waiter): boolean {
    const { signal } = waiter.wanted;
    if (signal?.aborted) this.#reject(waiter, signal.reason);
    return !waiter.isWaiting;
  }

  #reject(waiter: Waiter, reason: unknown): void {
    this.#core.gateway.call((raw) => raw.leaveQueue(waiter.ticket));
    this.#forget(waiter);
    waiter.reject(reason);
    this.changed();
  }

  #forget(waiter: Waiter): void {
    const { owner } = waiter.wanted;
    waiter.isWaiting = false;
    this.#byTicket.delete(waiter.ticket);
    if (owner) this.#byOwner.get(owner)?.delete(waiter);
    waiter.stopListening?.();
  }
}
