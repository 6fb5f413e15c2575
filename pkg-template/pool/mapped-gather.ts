/** Copying some rows of mapped bytes, which need not be resident, into a tensor. */
import type { DType } from "../base/dtypes.js";
import { invalid } from "../base/errors.js";
import { counted, describe } from "../base/text.js";
import type { MappedBytes } from "./mapped-bytes.js";
import { Job } from "./mapped-files.js";
import { Tensor } from "./tensor.js";

const PARALLEL_READS = 8;

/** @internal */
export interface Table {
  readonly bytes: MappedBytes;
  readonly dtype: DType;
  readonly rowCount: number;
  readonly rowBytes: number;
}

/** Rows that follow each other in both the table and the tensor. */
interface Run {
  readonly row: number;
  readonly place: number;
  count: number;
}

/** @internal */
export class Gathering {
  readonly #table: Table;
  readonly #tensor: Tensor;
  readonly #byteLength: number;
  readonly #runs: Run[] = [];
  /** A row that comes again is read once: its place in the tensor, and its first place. */
  readonly #repeats: [number, number][] = [];

  constructor(table: Table, indices: unknown, tensor: unknown) {
    const rows = checkedRows(indices, table.rowCount);
    if (!(tensor instanceof Tensor)) throw invalid(`expected a tensor; got ${describe(tensor)}`);
    this.#table = table;
    this.#tensor = tensor as Tensor;
    this.#byteLength = rows.length * table.rowBytes;
    table.bytes.checkLive();
    this.#target(0, 0);
    const firstPlaces = new Map<number, number>();
    rows.forEach((row, place) => {
      const [firstPlace, run] = [firstPlaces.get(row), this.#runs.at(-1)];
      if (firstPlace !== undefined) return this.#repeats.push([place, firstPlace]);
      firstPlaces.set(row, place);
      if (run && run.row + run.count === row && run.place + run.count === place) run.count += 1;
      else this.#runs.push({ row, place, count: 1 });
    });
  }

  copySync(): void {
    const { bytes, rowBytes } = this.#table;
    for (const { row, place, count } of this.#runs) {
      bytes.copySync(() => this.#target(place, count), row * rowBytes, "`await gather()`");
    }
    this.#copyRepeats();
  }

  async copy(signal: AbortSignal | undefined): Promise<void> {
    if (signal?.aborted) throw signal.reason;
    const { bytes, rowBytes } = this.#table;
    const [job, runs] = [new Job(), this.#runs.values()];
    const copyRuns = async (): Promise<void> => {
      for (const { row, place, count } of runs) {
        if (!job.isOver) await bytes.copy(() => this.#target(place, count), row * rowBytes, job);
      }
    };
    job.follow(Promise.all(Array.from({ length: PARALLEL_READS }, copyRuns)));
    try {
      await bytes.wait(job, signal);
    } finally {
      job.end();
    }
    this.#copyRepeats();
  }

  #copyRepeats(): void {
    for (const [place, first] of this.#repeats) this.#target(place, 1).set(this.#target(first, 1));
  }

  /** Where the tensor's rows are now. It may have moved, been resized or been released. */
  #target(place: number, count: number): Uint8Array {
    const { data, dtype, byteLength } = this.#tensor;
    const table = this.#table;
    if (dtype !== table.dtype || byteLength !== this.#byteLength) {
      throw invalid(
        `the rows are ${counted(this.#byteLength, "byte")} of ${table.dtype}, ` +
          `but the tensor has ${byteLength} of ${dtype}`,
      );
    }
    const start = data.byteOffset + place * table.rowBytes;
    return new Uint8Array(data.buffer, start, count * table.rowBytes);
  }
}

/** A copy, since the indices may lie in the pool's memory, or in the tensor itself. */
function checkedRows(indices: unknown, rowCount: number): number[] {
  if (!Array.isArray(indices) && !(ArrayBuffer.isView(indices) && "length" in indices)) {
    throw invalid(`indices must be an array or a typed array; got ${describe(indices)}`);
  }
  return Array.from(indices as ArrayLike<unknown>, (index, place) => {
    const row = typeof index === "bigint" ? Number(index) : (index as number);
    if (Number.isInteger(row) && row >= 0 && row < rowCount) return row;
    throw invalid(
      `indices[${place}] must be a whole number below ${rowCount}; got ${describe(index)}`,
    );
  });
}
