/** An output that stays in a model's worker, as the app sees it. */
import { invalid, TensorHeapError } from "../../base/errors.js";
import type { KeptOutput } from "./protocol.js";
import type { KeptTensor, ModelTensor } from "./types.js";

/** A worker's host, which knows each kept tensor by an id. */
export interface Keeper {
  read(id: number): Promise<ModelTensor>;
  free(id: number): void;
}

const forgotten = new FinalizationRegistry<[Keeper, number]>(([keeper, id]) => keeper.free(id));

export class Kept implements KeptTensor {
  readonly type: string;
  readonly dims: readonly number[];
  readonly #keeper: Keeper;
  #id: number | undefined;

  constructor(keeper: Keeper, { id, type, dims }: KeptOutput) {
    this.type = type;
    this.dims = dims;
    this.#keeper = keeper;
    this.#id = id;
    forgotten.register(this, [keeper, id], this);
  }

  get released(): boolean {
    return this.#id === undefined;
  }

  idFor(keeper: Keeper): number {
    if (keeper !== this.#keeper) {
      throw invalid("a kept tensor is in another model's worker; feed what its read() gives");
    }
    if (this.#id !== undefined) return this.#id;
    throw new TensorHeapError("USE_AFTER_RELEASE", "the kept tensor has been released");
  }

  async read(): Promise<ModelTensor> {
    return this.#keeper.read(this.idFor(this.#keeper));
  }

  release(): void {
    if (this.#id === undefined) return;
    forgotten.unregister(this);
    this.#keeper.free(this.#id);
    this.#id = undefined;
  }

  dispose(): void {
    this.release();
  }

  [Symbol.dispose](): void {
    this.release();
  }
}
