/**
 * Finds the highest-ranked of some items that still qualifies, in amortised logarithmic time.
 *
 * Nobody has to say when an item stops qualifying: it is dropped once it is noticed. One that
 * qualifies again must be added again.
 */
export class Ranking<T> {
  readonly #rankOf: (item: T) => number;
  readonly #qualifies: (item: T) => boolean;
  /** A binary heap, highest first. */
  #items: T[] = [];
  #pruneAtLength = 8;

  constructor(rankOf: (item: T) => number, qualifies: (item: T) => boolean) {
    this.#rankOf = rankOf;
    this.#qualifies = qualifies;
  }

  get top(): T | undefined {
    const items = this.#items;
    while (items.length > 0 && !this.#qualifies(items[0] as T)) this.#dropTop();
    return items[0];
  }

  /** All that qualify, highest first. */
  all(): T[] {
    const items = [...new Set(this.#items)].filter(this.#qualifies);
    return items.sort((a, b) => this.#rankOf(b) - this.#rankOf(a));
  }

  add(item: T): void {
    if (this.#items.length >= this.#pruneAtLength) {
      this.#items = this.all();
      this.#pruneAtLength = 2 * this.#items.length + 8;
    }
    const items = this.#items;
    let index = items.length;
    for (let parent = (index - 1) >> 1; index > 0; parent = (index - 1) >> 1) {
      if (this.#rankAt(parent) >= this.#rankOf(item)) break;
      items[index] = items[parent] as T;
      index = parent;
    }
    items[index] = item;
  }

  #dropTop(): void {
    const items = this.#items;
    const last = items.pop() as T;
    if (items.length === 0) return;
    let index = 0;
    for (let child = 1; child < items.length; child = 2 * index + 1) {
      if (child + 1 < items.length && this.#rankAt(child + 1) > this.#rankAt(child)) child += 1;
      if (this.#rankAt(child) <= this.#rankOf(last)) break;
      items[index] = items[child] as T;
      index = child;
    }
    items[index] = last;
  }

  #rankAt(index: number): number {
    return this.#rankOf(this.#items[index] as T);
  }
}
