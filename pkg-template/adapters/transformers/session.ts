/** What transformers.js takes for an `InferenceSession`. */
import type { Model } from "../onnxruntime/index.js";
import type { Env } from "./env.js";
import type { LeanOptions } from "./options.js";
import { canSlice, runInSlices } from "./slices.js";
import { unwrapped, wrapped, type OrtTensor, type Tensors, type WrapperClass } from "./tensors.js";

/** A `PreTrainedModel` of transformers.js. */
export interface Pretrained {
  readonly config: { model_type?: string; rope_scaling?: unknown; rope_parameters?: unknown };
  readonly sessions: Record<string, Session>;
  generate(options: object): Promise<unknown>;
}

/** What a pipeline's sessions share. The last two are set when transformers.js has built it. */
export interface Context {
  readonly env: Env;
  readonly settings: LeanOptions;
  Tensor: WrapperClass;
  hasIndependentItems: boolean;
}

/**
 * transformers.js chains all of a page's runs on one promise, so after one rejection none would
 * ever run again. These outputs throw a step later, when it first reads them.
 */
function failedOutputs(names: readonly string[], error: unknown): object {
  const get = () => {
    throw error;
  };
  const properties = names.map((name) => [name, { enumerable: true, get }]);
  return Object.defineProperties({}, Object.fromEntries(properties));
}

export class Session {
  readonly inputNames: readonly string[];
  readonly outputNames: readonly string[];
  readonly inputMetadata: Model["inputMetadata"];
  readonly outputMetadata: Model["outputMetadata"];
  readonly config: object;
  readonly model: Model;
  readonly context: Context;

  constructor(model: Model, context: Context) {
    // transformers.js demands every input that is listed, and fills this one in only for some models.
    this.inputMetadata = model.inputMetadata.filter(({ isAdded }) => !isAdded);
    this.inputNames = this.inputMetadata.map(({ name }) => name);
    this.outputNames = model.outputNames;
    this.outputMetadata = model.outputMetadata;
    const cache = model.inputMetadata.find(({ name }) => name.startsWith("past_key_values."));
    this.config = { device: "wasm", kv_cache_dtype: cache?.type };
    this.model = model;
    this.context = context;
  }

  async run(feeds: Record<string, OrtTensor>): Promise<object> {
    try {
      return wrapped(this.context.Tensor, await this.compute(unwrapped(feeds)));
    } catch (error) {
      return failedOutputs(this.outputNames, error);
    }
  }

  release(): Promise<void> {
    return this.model.release();
  }

  /** Dynamic quantisation scales by a whole tensor's range, which differs from a part's. */
  protected get maySplit(): boolean {
    const { split, maxBytes } = this.context.settings;
    return split ?? (maxBytes !== undefined && !this.model.quantizesDynamically);
  }

  protected compute(feeds: Tensors): Promise<Tensors> {
    const { model, context } = this;
    const isSliced = this.maySplit && context.hasIndependentItems && canSlice(model);
    return isSliced ? runInSlices(model, feeds) : model.run(feeds);
  }
}
