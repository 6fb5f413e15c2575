// Who holds what: one session maps the weights, one has the prompt, and each conversation its own.
// Nothing here needs Node, so the site's demo runs it in a worker.
import type { Tokenizer } from "@huggingface/tokenizers";
import { instantiate, type PagedCache, type Pool, type Session } from "tensorheap";
import type { FileSource } from "tensorheap/files";
import { mapSafetensors } from "tensorheap/safetensors";
import { isWeight, type Config } from "./config.js";
import { bufferLengths, Decoder, rowShape } from "./decoder.js";
import type { Hooks, Kernels, Network } from "./decoder.js";
import { BAND_BYTES, Weights, type Weight } from "./weights.js";

export interface ModelParts {
  /** The module that src/lib.rs compiles to. */
  kernels: Uint8Array;
  config: Config;
  tokenizer: Tokenizer;
  /** The safetensors file, or a function that gets the tensors in another way. */
  weights: FileSource | ((session: Session) => Promise<Map<string, Weight>>);
}

export interface ModelOptions extends Hooks {
  /** For the weights that are resident, the prompt and all conversations together. */
  maxBytes: number;
  /** What every conversation begins with. */
  prompt?: string;
}

export interface GenerateOptions {
  maxTokens: number;
  label?: string;
  signal?: AbortSignal;
}

/** Conversations may take all of the budget but this, in which a pin always finds room for a band. */
const PIN_BYTES = 2 * BAND_BYTES;

export class Model {
  /** What the pins and the prompt leave of the budget. */
  #spareBytes = 0;

  private constructor(
    readonly pool: Pool,
    private readonly network: Network,
    private readonly tokenizer: Tokenizer,
    private readonly sessions: Session[],
    private readonly prompt: PagedCache<"float32">,
  ) {}

  static async load(parts: ModelParts, options: ModelOptions): Promise<Model> {
    const { config, tokenizer, weights: source } = parts;
    const { maxBytes, prompt: promptText = "", ...hooks } = options;
    const { pool, exports: kernels } = await instantiate<Kernels>(parts.kernels, { maxBytes });
    try {
      const session = await pool.admit({ label: "weights", reserveBytes: PIN_BYTES });
      const tensors = await (typeof source === "function"
        ? source(session)
        : mapSafetensors(session, source, { filter: isWeight }));
      const network = { kernels, config, weights: new Weights(tensors), ...hooks };

      const shared = pool.session({ label: "prompt" });
      const paging = { rowsPerPage: 16, label: "keys and values" };
      const prompt = shared.paged("float32", rowShape(config), paging);
      const model = new Model(pool, network, tokenizer, [session, shared], prompt);
      if (promptText !== "") {
        const tokens = model.#encode(promptText, 0);
        await pool.run((scratch) => new Decoder(scratch, network, prompt).feed(tokens));
      }
      model.#spareBytes = maxBytes - PIN_BYTES - pool.stats().usedBytes;
      return model;
    } catch (error) {
      pool.dispose();
      throw error;
    }
  }

  /** The greedy tokens that follow the prompt and `text`. It waits its turn if the pool is full. */
  async *generate(
    text: string,
    { maxTokens, label, signal }: GenerateOptions,
  ): AsyncGenerator<number> {
    let tokens = this.#encode(text, maxTokens);
    const reserveBytes = this.#bytesFor(tokens.length + maxTokens);
    const session = await this.pool.admit({ reserveBytes, label, signal });
    try {
      const decoder = new Decoder(session, this.network, this.prompt.fork(session));
      for (let count = 0; count < maxTokens; count++) {
        tokens = [await decoder.feed(tokens)];
        if (tokens[0] === this.network.config.eos_token_id) return;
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
    if (tokens.length === 0) return "";
    return this.tokenizer.decode(tokens, { clean_up_tokenization_spaces: false });
  }

  /** Closes the weights' file. A conversation that is still running fails. */
  unload(): void {
    for (const session of this.sessions) session.close();
  }

  /** The kernels check no bounds, so a sequence past the model's positions must stop here. */
  #encode(text: string, maxTokens: number): number[] {
    const { ids } = this.tokenizer.encode(text);
    const room = this.network.config.n_positions - this.prompt.length - maxTokens;
    if (ids.length >= 1 && ids.length <= room) return ids;
    throw new RangeError(`The text has ${ids.length} tokens, and needs between 1 and ${room}.`);
  }

  /** What to reserve for a conversation, if it adds `rows` tokens to the prompt. */
  #bytesFor(rows: number): number {
    const { length, rowsPerPage, rowBytes } = this.prompt;
    // The prompt's full pages stay shared. Its last one is copied if it is partly filled.
    const ownPages = Math.ceil((length + rows) / rowsPerPage) - Math.floor(length / rowsPerPage);
    const floats = Object.values(bufferLengths(this.network.config)).reduce((a, b) => a + b);
    // One page more covers the page table, and a hole that the buffers have spoilt.
    const bytes = (ownPages + 1) * rowsPerPage * rowBytes + 4 * floats;
    // `admit` would wait for the model to be unloaded, and hold up everybody behind it.
    if (bytes <= this.#spareBytes) return bytes;
    throw new RangeError(
      `The conversation needs ${bytes} bytes, and the budget leaves ${this.#spareBytes}.`,
    );
  }
}
