/** The part of an axis that is in view. It never leaves the whole. */
export class Axis {
  from: number;
  to: number;
  readonly #min: number;
  readonly #max: number;
  readonly #leastExtent: number;

  constructor(min: number, max: number, leastExtent: number) {
    this.from = this.#min = min;
    this.to = this.#max = Math.max(max, min + 1);
    this.#leastExtent = Math.min(leastExtent, this.extent);
  }

  get extent(): number {
    return this.to - this.from;
  }

  get zoomed(): boolean {
    return this.extent < this.#max - this.#min;
  }

  /** Where a value lies in the view: 0 at its start, 1 at its end. */
  shareOf(value: number): number {
    return (value - this.from) / this.extent;
  }

  valueAt(share: number): number {
    return this.from + share * this.extent;
  }

  /** Magnifies by `factor`; `around` stays where it is, if it is in view. */
  zoom(factor: number, around: number): void {
    const share = this.shareOf(around);
    const fixed = share >= 0 && share <= 1 ? share : 0.5;
    const extent = this.#clamped(this.extent / factor);
    this.#show(this.valueAt(fixed) - fixed * extent, extent);
  }

  pan(share: number): void {
    this.#show(this.valueAt(share), this.extent);
  }

  centre(value: number, extent = this.extent): void {
    this.#show(value - this.#clamped(extent) / 2, this.#clamped(extent));
  }

  reveal(value: number): void {
    if (value < this.from || value > this.to) this.centre(value);
  }

  reset(): void {
    this.#show(this.#min, this.#max - this.#min);
  }

  #clamped(extent: number): number {
    return Math.min(Math.max(extent, this.#leastExtent), this.#max - this.#min);
  }

  #show(from: number, extent: number): void {
    this.from = Math.max(this.#min, Math.min(from, this.#max - extent));
    this.to = this.from + extent;
  }
}

/** About `count` round whole numbers from `from` to `to`: powers of two apart for bytes. */
export function ticks(from: number, to: number, count: number, unit: "bytes" | "count"): number[] {
  const rough = Math.max((to - from) / Math.max(count, 1), 1);
  const decade = 10 ** Math.floor(Math.log10(rough));
  const step =
    unit === "bytes"
      ? 2 ** Math.ceil(Math.log2(rough))
      : decade * [1, 2, 5, 10].find((multiple) => multiple * decade >= rough)!;
  const first = Math.ceil(from / step);
  return Array.from({ length: Math.floor(to / step) - first + 1 }, (_, i) => (first + i) * step);
}
