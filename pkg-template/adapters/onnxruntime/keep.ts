/** The outputs that a worker keeps for its app. They lie beside ORT's wasm memory, not in it. */
import type { KeptOutput, Rescued } from "./protocol.js";
import { pack } from "./tensors.js";
import type { ModelTensor } from "./types.js";

type Bytes = { byteLength?: number; buffer?: { transfer?(bytes: number): unknown } };

export class Keep {
  sizeBytes = 0;
  readonly #tensors = new Map<number, ModelTensor>();
  #lastId = 0;

  /** `id` is given for a tensor that an earlier worker kept. */
  add(name: string, tensor: ModelTensor, id = this.#lastId + 1): KeptOutput {
    this.#lastId = Math.max(this.#lastId, id);
    this.#tensors.set(id, tensor);
    this.sizeBytes += (tensor.data as Bytes).byteLength ?? 0;
    return { name, id, type: tensor.type, dims: tensor.dims };
  }

  get(id: number): ModelTensor {
    return this.#tensors.get(id) as ModelTensor;
  }

  free(id: number): void {
    const { byteLength = 0, buffer } = this.get(id).data as Bytes;
    this.#tensors.delete(id);
    this.sizeBytes -= byteLength;
    // Left to the collector, a decoder's keys and values pile up for many steps.
    buffer?.transfer?.(0);
  }

  /** All of them, for the worker that replaces this one. */
  rescue(): Rescued {
    return new Map([...this.#tensors].map(([id, tensor]) => [id, pack("", tensor)]));
  }
}
