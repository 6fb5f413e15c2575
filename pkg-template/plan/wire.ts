/** One call to the Rust planner. src/bindings/plan.rs describes the numbers that cross. */
import type { CheckedBuffers, CheckedOptions } from "./arguments.js";
import { faultError } from "./faults.js";
import type { BufferId } from "./types.js";

export const ABSENT = -1;

/** Told where the search stands after each fixed number of its steps. `false` ends the search. */
export type Watcher = (sizeBytes: number, lowerBoundBytes: number) => boolean | void;

export class PlanQuery {
  readonly #options: CheckedOptions;
  readonly #deadlineMs: number;
  #numbers = new Float64Array(64);
  #length = 0;

  /** The time limit runs from here. */
  constructor(options: CheckedOptions) {
    this.#options = options;
    this.#deadlineMs = Date.now() + (options.timeLimitMs ?? Infinity);
    this.add(options.alignment);
    this.add(options.capacity ?? ABSENT);
    this.add(options.timeLimitMs === undefined ? ABSENT : 1);
  }

  add(number: number): void {
    if (this.#length === this.#numbers.length) {
      const larger = new Float64Array(2 * this.#length);
      larger.set(this.#numbers);
      this.#numbers = larger;
    }
    this.#numbers[this.#length++] = number;
  }

  addList(numbers: readonly number[]): void {
    this.add(numbers.length);
    for (const number of numbers) this.add(number);
  }

  addBuffers({ buffers, ids }: CheckedBuffers, offsets?: readonly number[]): void {
    const indexOf = (id?: BufferId) => (id === undefined ? ABSENT : (ids.indexOf(id) ?? ABSENT));
    this.add(buffers.length);
    buffers.forEach((buffer, index) => {
      this.add(buffer.lower);
      this.add(buffer.upper);
      this.add(buffer.size);
      this.add(buffer.alignment ?? 1);
      this.add(offsets?.[index] ?? buffer.offset ?? ABSENT);
      this.add(indexOf(buffer.aliasOf));
      this.add(indexOf(buffer.viewOf));
      this.add(buffer.byteOffset ?? 0);
      this.add(buffer.external ? 1 : 0);
    });
  }

  /** Returns the answer, or throws its error with the buffers named by `ids`. */
  send(
    serve: (host: object, length: number) => void,
    ids: readonly BufferId[],
    watcher?: Watcher,
  ): Float64Array {
    let answer: Float64Array | undefined;
    const host = {
      read: (into: Float64Array) => into.set(this.#numbers.subarray(0, this.#length)),
      write: (numbers: Float64Array) => void (answer = numbers.slice()),
      watch: (sizeBytes: number, lowerBoundBytes: number) => {
        return watcher?.(sizeBytes, lowerBoundBytes) !== false && Date.now() < this.#deadlineMs;
      },
    };
    serve(host, this.#length);
    if (answer?.[0] !== 0) throw faultError(answer, ids, this.#options.capacity);
    return answer.subarray(1);
  }
}
