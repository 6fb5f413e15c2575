/** An output that stays in a model's worker, as the app sees it. */
import { invalid, TensorHeapError } from "../../base/errors.js";
import type { Channel } from "./channel.js";
import type { KeptOutput } from "./protocol.js";
import type { KeptTensor, ModelTensor } from "./types.js";

/** Names a kept tensor. A worker that replaces a spoiled one does not have it. */
export interface Claim {
  readonly channel: Channel;
  readonly id: number;
}

export interface Keeper {
  read(claim: Claim): Promise<ModelTensor>;
  free(claim: Claim): void;
}

const forgotten = new FinalizationRegistry<() => void>((free) => free());
const freeing = (keeper: Keeper, claim: Claim) => () => keeper.free(claim);

export class Kept implements KeptTensor {
  readonly type: string;
  readonly dims: readonly number[];
  readonly #keeper: Keeper;
  #claim: Claim | undefined;

  constructor(keeper: Keeper, channel: Channel, { id, type, dims }: KeptOutput) {
    this.type = type;
    this.dims = dims;
    this.#keeper = keeper;
    this.#claim = { channel, id };
    forgotten.register(this, freeing(keeper, this.#claim), this);
  }

  get released(): boolean {
    return this.#claim === undefined;
  }

  claimFor(keeper: Keeper): Claim {
    if (keeper !== this.#keeper) {
      throw invalid("a kept tensor is in another model's worker; feed what its read() gives");
    }
    if (this.#claim) return this.#claim;
    throw new TensorHeapError("USE_AFTER_RELEASE", "the kept tensor has been released");
  }

  async read(): Promise<ModelTensor> {
    return this.#keeper.read(this.claimFor(this.#keeper));
  }

  release(): void {
    if (!this.#claim) return;
    forgotten.unregister(this);
    this.#keeper.free(this.#claim);
    this.#claim = undefined;
  }

  dispose(): void {
    this.release();
  }

  [Symbol.dispose](): void {
    this.release();
  }
}
