// GPT-2's forward pass: JavaScript rents the buffers and calls the kernels of src/lib.rs in order.
import { setImmediate } from "node:timers/promises";
import type { PagedCache, Session, Tensor } from "tensorheap";
import type { Config } from "./files.js";

export type Kernels = Record<
  "layer_norm" | "add_linear" | "gelu" | "attend" | "likeliest",
  (...args: number[]) => number
>;

/** Tokens that go through the layers together. */
const BATCH = 16;

/** The file also holds a 4 MiB causal mask for each layer, which our kernel has no use for. */
export const isWeight = (name: string): boolean => !name.endsWith(".attn.bias");

/** A row of the cache is one token: its key and its value in each layer. */
export function rowShape({ n_layer, n_embd }: Config): number[] {
  return [n_layer, 2, n_embd];
}

/** Continues one sequence of tokens, whose past is in `cache`. */
export class Decoder {
  readonly #buffers: Record<"state" | "normed" | "wide" | "scores", Tensor<"float32">>;

  constructor(
    session: Session,
    private readonly kernels: Kernels,
    private readonly config: Config,
    private readonly weights: Map<string, Tensor>,
    private readonly cache: PagedCache<"float32">,
  ) {
    const rent = (label: string, length: number) => session.empty("float32", [length], { label });
    this.#buffers = {
      state: rent("state", BATCH * config.n_embd),
      normed: rent("normed", BATCH * config.n_embd),
      wide: rent("wide", BATCH * 4 * config.n_embd),
      scores: rent("scores", config.n_positions),
    };
  }

  /** Adds one or more tokens to the sequence, and returns the likeliest next one. */
  async feed(tokens: number[]): Promise<number> {
    const { n_embd: width, vocab_size } = this.config;
    for (let start = 0; start < tokens.length; start += BATCH) {
      // Other conversations get their turn here, and this one may be cancelled.
      await setImmediate();
      this.#forward(tokens.slice(start, start + BATCH));
    }
    const last = this.#buffers.normed.ptr + ((tokens.length - 1) % BATCH) * width * 4;
    return this.kernels.likeliest(last, this.#weight("wte.weight").ptr, vocab_size, width);
  }

  #forward(tokens: number[]): void {
    const { n_embd: width, n_layer } = this.config;
    const { state, normed, wide } = this.#buffers;
    const rows = tokens.length;
    // The step's only rental comes first. After it, no address changes and no array is detached.
    const firstRow = this.cache.append(rows);

    const [words, places] = [this.#weight("wte.weight").data, this.#weight("wpe.weight").data];
    tokens.forEach((token, row) => {
      const word = words.subarray(token * width, (token + 1) * width);
      state.data.set(
        word.map((x, i) => x + places[(firstRow + row) * width + i]),
        row * width,
      );
    });
    for (let layer = 0; layer < n_layer; layer++) {
      this.#normalize(`h.${layer}.ln_1`, rows);
      wide.data.fill(0, 0, rows * 3 * width);
      this.#addLinear(wide, normed, `h.${layer}.attn.c_attn`, rows);
      for (let row = 0; row < rows; row++) this.#attend(layer, row, firstRow + row);
      this.#addLinear(state, normed, `h.${layer}.attn.c_proj`, rows);

      this.#normalize(`h.${layer}.ln_2`, rows);
      wide.data.fill(0, 0, rows * 4 * width);
      this.#addLinear(wide, normed, `h.${layer}.mlp.c_fc`, rows);
      this.kernels.gelu(wide.ptr, rows * 4 * width);
      this.#addLinear(state, wide, `h.${layer}.mlp.c_proj`, rows);
    }
    this.#normalize("ln_f", rows);
  }

  /** Each row of `wide` holds a query, a key and a value. The result goes to `normed`. */
  #attend(layer: number, row: number, position: number): void {
    const { cache, kernels } = this;
    const { n_embd: width, n_head } = this.config;
    const { normed, wide, scores } = this.#buffers;
    const [queryStart, keyStart] = [row * 3 * width, layer * 2 * width];
    const keyAndValue = wide.data.subarray(queryStart + width, queryStart + 3 * width);
    cache.row(position).set(keyAndValue, keyStart);
    const [out, query] = [normed.ptr + row * width * 4, wide.ptr + queryStart * 4];
    const pages = [cache.pageTable.ptr, cache.rowsPerPage, cache.rowBytes / 4];
    kernels.attend(out, query, scores.ptr, ...pages, keyStart, position + 1, width, n_head);
  }

  #normalize(name: string, rows: number): void {
    const { n_embd, layer_norm_epsilon } = this.config;
    const { normed, state } = this.#buffers;
    const [gain, bias] = [this.#weight(`${name}.weight`), this.#weight(`${name}.bias`)];
    this.kernels.layer_norm(
      normed.ptr,
      state.ptr,
      gain.ptr,
      bias.ptr,
      rows,
      n_embd,
      layer_norm_epsilon,
    );
  }

  #addLinear(out: Tensor, x: Tensor, name: string, rows: number): void {
    const [weight, bias] = [this.#weight(`${name}.weight`), this.#weight(`${name}.bias`)];
    this.kernels.add_linear(out.ptr, x.ptr, weight.ptr, bias.ptr, rows, ...weight.shape);
  }

  #weight(name: string): Tensor<"float32"> {
    const weight = this.weights.get(`transformer.${name}`);
    if (weight?.dtype !== "float32") throw new Error(`The model has no float32 tensor ${name}.`);
    return weight as Tensor<"float32">;
  }
}
