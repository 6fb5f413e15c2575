// GPT-2's forward pass: JavaScript rents the buffers and calls the kernels of src/lib.rs in order.
import type { PagedCache, Session, Tensor } from "tensorheap";
import type { Config } from "./config.js";
import { pinned, type Band, type Weight, type Weights } from "./weights.js";

export type Kernels = Record<
  "add_rows" | "layer_norm" | "add_product" | "gelu" | "attend" | "logits" | "likeliest",
  (...args: number[]) => number
>;

export interface Hooks {
  /** Awaited before each batch, so that other conversations run and this one can be cancelled. */
  takeTurn?(): Promise<unknown>;
  /** Called while a band is pinned. */
  onBand?(): void;
  /** Gets the scores of each next token. The array is valid only during the call. */
  onLogits?(logits: Float32Array): void;
}

/** What all conversations share. */
export interface Network extends Hooks {
  kernels: Kernels;
  config: Config;
  weights: Weights;
}

/** Tokens that go through the layers together, for one reading of the weights. */
const BATCH = 32;

/** A row of the cache is one token: its key and its value in each layer. */
export function rowShape({ n_layer, n_embd }: Config): number[] {
  return [n_layer, 2, n_embd];
}

/** The floats in each buffer that a decoder rents. */
export function bufferLengths({ n_embd, n_positions, vocab_size }: Config) {
  const width = BATCH * n_embd;
  return { state: width, normed: width, wide: 4 * width, scores: n_positions, logits: vocab_size };
}

type Buffers = Record<keyof ReturnType<typeof bufferLengths>, Tensor<"float32">>;

/** Continues one sequence of tokens, whose past is in `cache`. */
export class Decoder {
  readonly #buffers: Buffers;

  constructor(
    session: Session,
    private readonly network: Network,
    private readonly cache: PagedCache<"float32">,
  ) {
    const rented = Object.entries(bufferLengths(network.config)).map(([label, length]) => [
      label,
      session.empty("float32", [length], { label }),
    ]);
    this.#buffers = Object.fromEntries(rented);
  }

  /** Adds one or more tokens to the sequence, and returns the likeliest next one. */
  async feed(tokens: number[]): Promise<number> {
    for (let start = 0; start < tokens.length; start += BATCH) {
      await this.network.takeTurn?.();
      this.#forward(tokens.slice(start, start + BATCH));
    }
    return this.#likeliest((tokens.length - 1) % BATCH);
  }

  #forward(tokens: number[]): void {
    const { kernels, config } = this.network;
    const { n_embd: width, n_layer } = config;
    const { state, normed, wide } = this.#buffers;
    const rows = tokens.length;
    const firstRow = this.cache.append(rows);

    this.#gather("wte.weight", tokens, state);
    this.#gather(
      "wpe.weight",
      tokens.map((_, row) => firstRow + row),
      normed,
    );
    kernels.add_rows(state.ptr, normed.ptr, 1, rows * width);
    for (let layer = 0; layer < n_layer; layer++) {
      this.#normalize(`h.${layer}.ln_1`, rows);
      // A pin may grow the memory, as a rental may, so `data` is read afresh each time.
      wide.data.fill(0, 0, rows * 3 * width);
      this.#addLinear(wide, normed, `h.${layer}.attn.c_attn`, rows);
      for (let row = 0; row < rows; row++) this.#attend(layer, row, firstRow + row);
      this.#addLinear(state, normed, `h.${layer}.attn.c_proj`, rows);

      this.#normalize(`h.${layer}.ln_2`, rows);
      wide.data.fill(0, 0, rows * 4 * width);
      this.#addLinear(wide, normed, `h.${layer}.mlp.c_fc`, rows);
      kernels.gelu(wide.ptr, rows * 4 * width);
      this.#addLinear(state, wide, `h.${layer}.mlp.c_proj`, rows);
    }
    this.#normalize("ln_f", rows);
  }

  /** Copies rows of a table to the start of `buffer`. The rest of the table is not read. */
  #gather(name: string, indices: number[], buffer: Tensor): void {
    const { config, weights } = this.network;
    const target = buffer.view("float32", [indices.length, config.n_embd]);
    weights.get(name).gatherSync(indices, target);
    target.release();
  }

  /** Each row of `wide` holds a query, a key and a value. The result goes to `normed`. */
  #attend(layer: number, row: number, position: number): void {
    const { cache } = this;
    const { kernels, config } = this.network;
    const { n_embd: width, n_head } = config;
    const { normed, wide, scores } = this.#buffers;
    const [queryStart, keyStart] = [row * 3 * width, layer * 2 * width];
    const keyAndValue = wide.data.subarray(queryStart + width, queryStart + 3 * width);
    cache.row(position).set(keyAndValue, keyStart);
    const [out, query] = [normed.ptr + row * width * 4, wide.ptr + queryStart * 4];
    const pages = [cache.pageTable.ptr, cache.rowsPerPage, cache.rowBytes / 4];
    kernels.attend(out, query, scores.ptr, ...pages, keyStart, position + 1, width, n_head);
  }

  #normalize(name: string, rows: number): void {
    const { kernels, config, weights } = this.network;
    const { n_embd, layer_norm_epsilon } = config;
    const { normed, state } = this.#buffers;
    pinned(weights.get(`${name}.weight`), (gain) =>
      pinned(weights.get(`${name}.bias`), (bias) =>
        kernels.layer_norm(normed.ptr, state.ptr, gain, bias, rows, n_embd, layer_norm_epsilon),
      ),
    );
  }

  #addLinear(out: Tensor, x: Tensor, name: string, rows: number): void {
    const { kernels, weights } = this.network;
    const matrix = weights.get(`${name}.weight`);
    const [inputs, outputs] = matrix.shape;
    pinned(weights.get(`${name}.bias`), (bias) => kernels.add_rows(out.ptr, bias, rows, outputs));
    this.#eachBand(matrix, (ptr, { firstRow, rowCount }) =>
      kernels.add_product(out.ptr, x.ptr, ptr, rows, inputs, outputs, firstRow, rowCount),
    );
  }

  /** GPT-2 scores a token with the same row that embeds it. */
  #likeliest(row: number): number {
    const { kernels, config, weights, onLogits } = this.network;
    const { normed, logits } = this.#buffers;
    const width = config.n_embd;
    this.#eachBand(weights.get("wte.weight"), (ptr, { firstRow, rowCount }) =>
      kernels.logits(logits.ptr + firstRow * 4, normed.ptr + row * width * 4, ptr, rowCount, width),
    );
    onLogits?.(logits.data);
    return kernels.likeliest(logits.ptr, config.vocab_size);
  }

  #eachBand(matrix: Weight, use: (ptr: number, band: Band) => void): void {
    for (const band of this.network.weights.bandsOf(matrix)) {
      pinned(band.weight, (ptr) => {
        use(ptr, band);
        this.network.onBand?.();
      });
    }
  }
}
