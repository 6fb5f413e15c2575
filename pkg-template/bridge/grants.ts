import type { Owner } from "./core.js";
import { Ranking } from "../base/ranking.js";

/** What a waiter was given, such as a `Lease`. Its owner is expected to give it back some day. */
export interface Grant {
  readonly owner: Owner;
  readonly isDead: boolean;
}

const keepers = new WeakMap<Grant, Grants>();

/** To be called when a rental has changed hands, since it may be a grant. */
export function followMove(rental: Grant): void {
  keepers.get(rental)?.add(rental);
}

/** Which sessions of a pool hold grants, and whether all of those are waiting for more. */
export class Grants {
  readonly #held = new WeakMap<Owner, Ranking<Grant>>();
  readonly #running: Ranking<Owner>;
  readonly #waiting: Ranking<Owner>;

  constructor(isWaiting: (owner: Owner) => boolean) {
    const holds = (owner: Owner): boolean => this.#held.get(owner)?.top !== undefined;
    const idOf = ({ id }: Owner): number => id;
    this.#running = new Ranking(idOf, (owner) => holds(owner) && !isWaiting(owner));
    this.#waiting = new Ranking(idOf, (owner) => holds(owner) && isWaiting(owner));
  }

  /** If every session that holds a grant is waiting: the newest of them. */
  get deadlocked(): Owner | undefined {
    return this.#running.top ? undefined : this.#waiting.top;
  }

  add(grant: Grant): void {
    const { owner } = grant;
    const held = this.#held.get(owner) ?? grantsOf(owner);
    held.add(grant);
    this.#held.set(owner, held);
    keepers.set(grant, this);
    this.update(owner);
  }

  /** To be called when a session has begun or ceased to wait. */
  update(owner: Owner): void {
    if (!this.#held.has(owner)) return;
    this.#running.add(owner);
    this.#waiting.add(owner);
  }
}

function grantsOf(owner: Owner): Ranking<Grant> {
  return new Ranking(
    () => 0,
    (grant) => !grant.isDead && grant.owner === owner,
  );
}
