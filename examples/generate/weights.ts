// The weights stay in their file. A matrix is used one band of rows at a time, so the pool needs
// room for a band, and not for the 147 MiB of the largest matrix.
import type { Tensor } from "tensorheap";

export const BAND_BYTES = 2 ** 20;

/** What the decoder uses of a mapped tensor. */
export interface Weight {
  readonly dtype: string;
  readonly shape: readonly number[];
  rows(first: number, count: number): Weight;
  pin(): { readonly ptr: number; release(): void };
  gatherSync(indices: number[], tensor: Tensor): void;
}

export interface Band {
  weight: Weight;
  firstRow: number;
  rowCount: number;
}

export class Weights {
  readonly #byName = new Map<string, Weight>();
  readonly #bands = new Map<Weight, Band[]>();

  constructor(tensors: Map<string, Weight>) {
    // distilgpt2's names have a prefix that gpt2's lack.
    for (const [name, weight] of tensors) {
      this.#byName.set(name.replace(/^transformer\./, ""), weight);
    }
  }

  get(name: string): Weight {
    const weight = this.#byName.get(name);
    if (weight?.dtype !== "float32") throw new Error(`The model has no float32 tensor ${name}.`);
    return weight;
  }

  bandsOf(matrix: Weight): Band[] {
    let bands = this.#bands.get(matrix);
    if (!bands) this.#bands.set(matrix, (bands = cut(matrix)));
    return bands;
  }
}

function cut(matrix: Weight): Band[] {
  const [rows, columns] = matrix.shape;
  // The kernel sums four rows at a time. Cutting between those keeps its order, and so its bits.
  const bandRows = 4 * Math.floor(BAND_BYTES / (4 * columns * 4));
  return Array.from({ length: Math.ceil(rows / bandRows) }, (_, index) => {
    const firstRow = index * bandRows;
    const rowCount = Math.min(bandRows, rows - firstRow);
    return { weight: matrix.rows(firstRow, rowCount), firstRow, rowCount };
  });
}

/** Calls `use` with the weight's address, which holds only for that long. */
export function pinned(weight: Weight, use: (ptr: number) => void): void {
  const pin = weight.pin();
  try {
    use(pin.ptr);
  } finally {
    pin.release();
  }
}
