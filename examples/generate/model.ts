// Who holds what: the model's session has the weights and the prompt, and each conversation its own.
import { instantiate, type PagedCache, type Pool, type Session, type Tensor } from "tensorheap";
import { loadSafetensors } from "tensorheap/safetensors";
import { buildKernels } from "../shared/cargo.js";
import { Decoder, isWeight, rowShape, type Kernels } from "./decoder.js";
import type { ModelFiles } from "./files.js";

export interface GenerateOptions {
  maxTokens: number;
  label?: string;
  signal?: AbortSignal;
}

export class Model {
  /** What the weights and the prompt leave of the budget. */
  #spareBytes = 0;

  private constructor(
    readonly pool: Pool,
    private readonly kernels: Kernels,
    private readonly files: ModelFiles,
    private readonly session: Session,
    private readonly weights: Map<string, Tensor>,
    private readonly prompt: PagedCache<"float32">,
  ) {}

  /** Every conversation will begin with `promptText`. All that is rented stays within `maxBytes`. */
  static async load(files: ModelFiles, promptText: string, maxBytes: number): Promise<Model> {
    const bytes = buildKernels(import.meta.url, "gpt2_kernels");
    const { pool, exports: kernels } = await instantiate<Kernels>(bytes, { maxBytes });

    const session = pool.session({ label: "model" });
    const weights = await loadSafetensors(session, files.weightsPath, { filter: isWeight });

    const options = { rowsPerPage: 16, label: "keys and values" };
    const prompt = session.paged("float32", rowShape(files.config), options);
    const model = new Model(pool, kernels, files, session, weights, prompt);
    if (promptText !== "") {
      const tokens = model.#encode(promptText, 0);
      await pool.run((scratch) =>
        new Decoder(scratch, kernels, files.config, weights, prompt).feed(tokens),
      );
    }
    model.#spareBytes = maxBytes - pool.stats().usedBytes;
    return model;
  }

  /** The greedy tokens that follow the prompt and `text`. It waits its turn if the pool is full. */
  async *generate(
    text: string,
    { maxTokens, label, signal }: GenerateOptions,
  ): AsyncGenerator<number> {
    const { config } = this.files;
    let tokens = this.#encode(text, maxTokens);
    const reserveBytes = this.#bytesFor(tokens.length + maxTokens);
    const session = await this.pool.admit({ reserveBytes, label, signal });
    try {
      const weights = new Map(
        [...this.weights].map(([name, weight]) => [name, session.share(weight)]),
      );
      const decoder = new Decoder(
        session,
        this.kernels,
        config,
        weights,
        this.prompt.fork(session),
      );
      for (let count = 0; count < maxTokens; count++) {
        tokens = [await decoder.feed(tokens)];
        if (tokens[0] === config.eos_token_id) return;
        yield tokens[0];
      }
    } catch (error) {
      signal?.throwIfAborted();
      throw error;
    } finally {
      session.close();
    }
  }

  decode(tokens: number[]): string {
    return this.files.tokenizer.decode(tokens, { clean_up_tokenization_spaces: false });
  }

  /** Running conversations go on, and the weights are freed when the last of them ends. */
  unload(): void {
    this.session.close();
  }

  /** The kernels check no bounds, so a sequence past the model's positions must stop here. */
  #encode(text: string, maxTokens: number): number[] {
    const { ids } = this.files.tokenizer.encode(text);
    const room = this.files.config.n_positions - this.prompt.length - maxTokens;
    if (ids.length >= 1 && ids.length <= room) return ids;
    throw new RangeError(`The text has ${ids.length} tokens, and needs between 1 and ${room}.`);
  }

  /** What to reserve for a conversation, if it adds `rows` tokens to the prompt. */
  #bytesFor(rows: number): number {
    const { length, rowsPerPage, rowBytes } = this.prompt;
    // The prompt's full pages stay shared. Its last one is copied if it is partly filled.
    const ownPages = Math.ceil((length + rows) / rowsPerPage) - Math.floor(length / rowsPerPage);
    // The decoder's buffers and the page table fill half a page, but may spoil a whole one's hole.
    const bytes = (ownPages + 1) * rowsPerPage * rowBytes;
    // `admit` would wait for the weights to be unloaded, and hold up everybody behind it.
    if (bytes <= this.#spareBytes) return bytes;
    throw new RangeError(
      `The conversation needs ${bytes} bytes, and the budget leaves ${this.#spareBytes}.`,
    );
  }
}
