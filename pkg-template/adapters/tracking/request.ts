// What a runtime made for one session. Closing the session disposes tensors through the runtime and
// never frees an address, so the runtime's own counts still decide when bytes return, and a late
// use is its error, not corruption.
import { completing } from "../../pool/closing.js";
import type { Account } from "./account.js";

/** How a runtime's tensors end. */
export interface Disposal<Item> {
  /** Whether `dispose` has anything to do: the tensor is alive, and not exempt. */
  isDue(item: Item): boolean;
  dispose(item: Item): void;
}

const MIN_SWEEP_COUNT = 64;

export class Request<Item> {
  readonly account: Account;
  readonly #disposal: Disposal<Item>;
  #items: Item[] = [];
  #sweepAtCount = MIN_SWEEP_COUNT;
  #closed = false;
  #runningCount = 0;

  constructor(account: Account, disposal: Disposal<Item>) {
    this.account = account;
    this.#disposal = disposal;
  }

  /** Whether the session has closed, and no work that is known to be its own still runs. */
  get ended(): boolean {
    return this.#closed && this.#runningCount === 0;
  }

  add(item: Item): void {
    // Most tensors are consumed at once, and a dead one may still hold on to what led to it.
    if (this.#items.length >= this.#sweepAtCount) this.#sweep();
    this.#items.push(item);
  }

  /** Work can outlast its session, when a request is aborted. What it then makes ends with it. */
  follow<T>(work: Promise<T>): Promise<T> {
    this.#runningCount += 1;
    return work.finally(() => {
      this.#runningCount -= 1;
      if (this.ended) this.#disposeItems();
    });
  }

  /** Called by the session as it closes, before it frees what it still owns. */
  dispose(): void {
    this.#closed = true;
    completing([() => this.#disposeItems(), () => this.account.passToRoot()], (step) => step());
  }

  #sweep(): void {
    this.#items = this.#items.filter(this.#disposal.isDue);
    this.#sweepAtCount = Math.max(MIN_SWEEP_COUNT, 2 * this.#items.length);
  }

  #disposeItems(): void {
    this.#sweep();
    completing(this.#items.splice(0), this.#disposal.dispose);
  }
}
