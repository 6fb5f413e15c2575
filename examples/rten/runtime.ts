// Drives the module that src/lib.rs builds.
import { explained, type HeapExports } from "./heap.js";

interface Exports {
  memory: WebAssembly.Memory;
  new_buffer(length: number): number;
  buffer_start(buffer: number): number;
  reply_start(): number;
  reply_len(): number;
  drop_reply(): void;
  load(file: number): number;
  unload(model: number): void;
  run(model: number, ids: number, batch: number): number;
}

export interface Model {
  /** The hidden states, [rows, tokens, width], of rows of token ids that are equally long. */
  run(rows: number[][]): Float32Array;
  /** Frees the weights. */
  unload(): void;
}

/** One instance of the module. After a trap, only its statistics can be trusted. */
export class Runtime {
  readonly #exports: Exports;
  /** Absent under the other allocators. */
  readonly heap?: HeapExports;

  constructor(module: WebAssembly.Module) {
    const { exports } = new WebAssembly.Instance(module);
    this.#exports = exports as unknown as Exports;
    if ("tensorheap_live_bytes" in exports) this.heap = exports as unknown as HeapExports;
  }

  get memoryBytes(): number {
    return this.#exports.memory.buffer.byteLength;
  }

  load(onnx: Uint8Array): Model {
    let model = this.#call(() => this.#exports.load(this.#send(onnx)));
    return {
      run: (rows) => {
        if (!model) throw new Error("The model was unloaded");
        if (rows.some((row) => row.length !== rows[0].length)) {
          throw new Error("The rows differ in length");
        }
        const ids = new Uint8Array(Int32Array.from(rows.flat()).buffer);
        this.#call(() => this.#exports.run(model, this.#send(ids), rows.length));
        return new Float32Array(this.#takeReply().buffer);
      },
      unload: () => {
        if (model) this.#exports.unload(model);
        model = 0;
      },
    };
  }

  /** For exports that return 0 with the reason in the reply. */
  #call(call: () => number): number {
    const result = this.heap ? explained(this.heap, call) : call();
    if (result === 0) throw new Error(new TextDecoder().decode(this.#takeReply()));
    return result;
  }

  /** Exports return addresses from 2 GiB up as negative numbers. */
  #view(start: number, length: number): Uint8Array {
    return new Uint8Array(this.#exports.memory.buffer, start >>> 0, length);
  }

  #send(bytes: Uint8Array): number {
    const buffer = this.#exports.new_buffer(bytes.length);
    this.#view(this.#exports.buffer_start(buffer), bytes.length).set(bytes);
    return buffer;
  }

  #takeReply(): Uint8Array<ArrayBuffer> {
    const reply = this.#view(this.#exports.reply_start(), this.#exports.reply_len()).slice();
    this.#exports.drop_reply();
    return reply;
  }
}
