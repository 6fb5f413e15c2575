/** The outputs that a worker keeps for its app. They lie beside ORT's wasm memory, not in it. */
import { discard } from "../../base/discard.js";
import type { KeptOutput, Rescued } from "./protocol.js";
import { pack } from "./tensors.js";
import type { ModelTensor } from "./types.js";

const bytesIn = ({ data }: ModelTensor): number => (Array.isArray(data) ? 0 : data.byteLength);

export class Keep {
  sizeBytes = 0;
  readonly #tensors = new Map<number, ModelTensor>();
  #lastId = 0;

  /** `id` is given for a tensor that an earlier worker kept. */
  add(name: string, tensor: ModelTensor, id = this.#lastId + 1): KeptOutput {
    this.#lastId = Math.max(this.#lastId, id);
    this.#tensors.set(id, tensor);
    this.sizeBytes += bytesIn(tensor);
    return { name, id, type: tensor.type, dims: tensor.dims };
  }

  get(id: number): ModelTensor {
    return this.#tensors.get(id) as ModelTensor;
  }

  free(id: number): void {
    const tensor = this.get(id);
    this.#tensors.delete(id);
    this.sizeBytes -= bytesIn(tensor);
    discard(tensor.data);
  }

  /** All of them, for the worker that replaces this one. */
  rescue(): Rescued {
    return new Map([...this.#tensors].map(([id, tensor]) => [id, pack("", tensor)]));
  }
}
