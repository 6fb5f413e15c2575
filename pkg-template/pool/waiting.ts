/** The queue behind `acquire` and `admit`. */
import { Limit } from "#glue";
import type { TensorHeapError } from "../base/errors.js";
import { poolDisposed, type Core, type Owner, type Watcher } from "../bridge/core.js";
import { errorFor } from "../bridge/failures.js";
import { Grants, type Grant } from "../bridge/grants.js";
import { outOfMemory } from "../bridge/out-of-memory.js";
import type { Failure } from "../bridge/port.js";
import { Ranking } from "../base/ranking.js";
import type { RentCall } from "../bridge/rentals.js";
import { onAbort } from "../base/signals.js";

export interface Wanted<G extends Grant> {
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
  grant(id: number): G;
}

interface Waiter {
  readonly wanted: Wanted<Grant>;
  /** Rises with each that joins. */
  readonly turn: number;
  isWaiting: boolean;
  stopListening: (() => void) | undefined;
  resolve(grant: Grant): void;
  reject(reason: unknown): void;
}

const DEADLOCK =
  "every session that holds a grant is waiting for another, so the newest gives up: ";

const queues = new WeakMap<Core, Queue>();

/** A promise of the grant, first come first served. What can never be granted is thrown now. */
export function acquire<G extends Grant>(core: Core, wanted: Wanted<G>): Promise<G> {
  (wanted.owner ?? core.root).checkOpen();
  if (wanted.signal?.aborted) throw wanted.signal.reason;
  core.gateway.checkReady();
  const checked = core.gateway.attempt(wanted.check);
  if (typeof checked !== "number") throw refusal(core, wanted, checked);
  let queue = queues.get(core);
  if (queue === undefined) queues.set(core, (queue = new Queue(core)));
  return queue.join(wanted) as Promise<G>;
}

function refusal(core: Core, wanted: Wanted<Grant>, why: Failure, preface = ""): TensorHeapError {
  const { owner = core.root, bytes } = wanted;
  if (why.kind !== "shortage") return errorFor(why, owner, bytes);
  return outOfMemory(owner, bytes, why, preface, true);
}

function isWaiting(waiter: Waiter): boolean {
  return waiter.isWaiting;
}

/** Oldest first. */
function newLine(): Ranking<Waiter> {
  return new Ranking(({ turn }) => -turn, isWaiting);
}

class Queue implements Watcher {
  readonly #core: Core;
  /** Two lines, since those who wait to be admitted wait for running sessions to finish. */
  readonly #running = newLine();
  readonly #arriving = newLine();
  /** Each session's waiters, newest first. */
  readonly #byOwner = new WeakMap<Owner, Ranking<Waiter>>();
  readonly #grants = new Grants((owner) => this.#byOwner.get(owner)?.top !== undefined);
  /** Those that have joined, or whose signal has aborted, since the queue was last served. */
  #unreviewed: Waiter[] = [];
  #turns = 0;
  #scheduled = false;

  constructor(core: Core) {
    this.#core = core;
  }

  join(wanted: Wanted<Grant>): Promise<Grant> {
    return new Promise((resolve, reject) => {
      const { owner, signal } = wanted;
      const review = (): void => {
        this.#unreviewed.push(waiter);
        this.changed();
      };
      const waiter: Waiter = {
        wanted,
        turn: this.#turns++,
        isWaiting: true,
        stopListening: signal && onAbort(signal, review),
        resolve,
        reject,
      };
      this.#core.watch(this, true);
      (owner ? this.#running : this.#arriving).add(waiter);
      if (owner) {
        const siblings = this.#byOwner.get(owner) ?? new Ranking(({ turn }) => turn, isWaiting);
        siblings.add(waiter);
        this.#byOwner.set(owner, siblings);
        this.#grants.update(owner);
      }
      review();
    });
  }

  freed(): void {
    this.changed();
  }

  /** Any change may have made room, or ended the last hope of it. */
  changed(): void {
    if (this.#scheduled) return;
    this.#scheduled = true;
    void Promise.resolve().then(() => {
      this.#scheduled = false;
      this.#serve();
    });
  }

  closed(owner: Owner): void {
    const isDisposal = this.#core.root.closing;
    const waiters = isDisposal
      ? [...this.#running.all(), ...this.#arriving.all()]
      : this.#byOwner.get(owner)?.all().reverse();
    for (const waiter of waiters ?? []) {
      if (this.#rejectIfAborted(waiter)) continue;
      this.#reject(waiter, isDisposal ? poolDisposed() : owner.closedError());
    }
  }

  #serve(): void {
    const unreviewed = this.#unreviewed;
    this.#unreviewed = [];
    for (const waiter of unreviewed) {
      if (!waiter.isWaiting || this.#rejectIfAborted(waiter)) continue;
      // Room that is set aside for its session is nobody else's to wait for.
      if (this.#isReserved(waiter)) this.#grant(waiter);
    }
    this.#serveOldest(this.#running);
    this.#serveOldest(this.#arriving);
    // One that is hopeless must not wait for its turn to learn of it.
    for (const waiter of unreviewed) if (waiter.isWaiting) this.#rejectIfHopeless(waiter);
    if (!this.#running.top && !this.#arriving.top) this.#core.watch(this, false);
  }

  #serveOldest(line: Ranking<Waiter>): void {
    const core = this.#core;
    for (let waiter = line.top; waiter; waiter = line.top) {
      const failure = this.#rejectIfAborted(waiter) ? undefined : this.#grant(waiter);
      if (failure === undefined) continue;
      if (!this.#couldReleasesHelp(failure)) {
        this.#reject(waiter, refusal(core, waiter.wanted, failure));
      } else if (!this.#rejectIfHopeless(waiter)) {
        const deadlocked = line === this.#running ? this.#grants.deadlocked : undefined;
        const victim = deadlocked && this.#byOwner.get(deadlocked)?.top;
        if (victim) this.#reject(victim, refusal(core, victim.wanted, failure, DEADLOCK));
        return;
      }
    }
  }

  /** Returns why not, if there is no room. */
  #grant(waiter: Waiter): Failure | undefined {
    const outcome = this.#core.gateway.attempt(waiter.wanted.call);
    if (typeof outcome !== "number") return outcome;
    const grant = waiter.wanted.grant(outcome);
    this.#leave(waiter);
    this.#grants.add(grant);
    waiter.resolve(grant);
    return undefined;
  }

  #isReserved({ wanted: { owner, check } }: Waiter): boolean {
    if (owner === undefined) return false;
    const { gateway } = this.#core;
    const unspentBytes = gateway.call((raw) => raw.unspentBytes(owner.slot));
    const leastBytes = unspentBytes > 0 ? gateway.attempt(check) : undefined;
    return typeof leastBytes === "number" && leastBytes <= unspentBytes;
  }

  #couldReleasesHelp(failure: Failure): boolean {
    if (failure.kind !== "shortage" || failure.limit === Limit.Session) return false;
    const { liveCount, mappedBytes } = this.#core.stats();
    return failure.limit === Limit.Reserved || liveCount + mappedBytes > 0;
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
    this.#leave(waiter);
    waiter.reject(reason);
    this.changed();
  }

  #leave(waiter: Waiter): void {
    waiter.isWaiting = false;
    waiter.stopListening?.();
    if (waiter.wanted.owner) this.#grants.update(waiter.wanted.owner);
  }
}
