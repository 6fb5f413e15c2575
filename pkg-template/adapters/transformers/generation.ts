/** While a model generates, it gives only its last logits, and its keys and values stay in the worker. */
import type { KeptTensor } from "../onnxruntime/index.js";
import { canChunk, pastOf, runInChunks } from "./prefill.js";
import { Session, type Pretrained } from "./session.js";
import { isKept, type Tensors, type Wrapper } from "./tensors.js";

const ONE = { type: "int64", data: BigInt64Array.of(1n), dims: [] };

/** A decoder's session, for one call of `generate`. */
class Decoding extends Session {
  readonly #keep: string[];
  readonly #isChunked: boolean;
  readonly #held = new Set<KeptTensor>();

  constructor({ model, context }: Session, pretrained: Pretrained) {
    super(model, context);
    // With `proxy`, transformers.js copies each feed, and so must be able to read it.
    const outputs = context.env.backends.onnx?.wasm?.proxy ? [] : model.outputMetadata;
    this.#keep = outputs
      .filter(({ name, type }) => name.startsWith("present.") && /^float(16|32)$/.test(type ?? ""))
      .map(({ name }) => name)
      .filter((name) => model.inputNames.includes(pastOf(name)));
    this.#isChunked = this.maySplit && canChunk(model, pretrained);
  }

  protected override async compute(own: Tensors): Promise<Tensors> {
    const { model } = this;
    const canAsk = model.inputMetadata.some(({ isAdded }) => isAdded);
    const feeds: Tensors = canAsk ? { ...own, num_logits_to_keep: ONE } : own;
    // transformers.js takes the encoder's keys and values once, and drops later ones undisposed.
    const isDropped = (name: string) => name.includes("encoder") && isKept(feeds[pastOf(name)]);
    const keep = this.#keep.filter((name) => !isDropped(name));
    const outputs = await (this.#isChunked
      ? runInChunks(model, feeds, keep)
      : model.run(feeds, { keep }));
    for (const tensor of this.#held) if (tensor.released) this.#held.delete(tensor);
    for (const tensor of Object.values(outputs)) if (isKept(tensor)) this.#held.add(tensor);
    return outputs;
  }

  /** transformers.js leaves some behind, and all of them if a callback throws. */
  releaseKept(): void {
    for (const tensor of this.#held) tensor.release();
  }
}

/** A cache that the caller gets to see holds plain tensors, as it does without `lean`. */
async function bringBack(owner: unknown): Promise<void> {
  const cache = Object.values<Wrapper>(Object(owner).past_key_values ?? {});
  const kept = cache.filter(({ ort_tensor }) => ort_tensor?.location === "gpu-buffer");
  await Promise.all(kept.map(({ ort_tensor }) => ort_tensor.getData(true)));
}

/** Each call gets a view of the model with a session of its own, so other calls are unaffected. */
export function generateLeanly(pretrained: Pretrained): void {
  const { generate, sessions } = pretrained;
  const decoder = sessions.decoder_model_merged ?? sessions.model;
  const value = async function (this: Pretrained, options: object): Promise<unknown> {
    const decoding = new Decoding(decoder, pretrained);
    const keyed = Object.getOwnPropertyDescriptors(sessions);
    for (const entry of Object.values(keyed)) if (entry.value === decoder) entry.value = decoding;
    const view = Object.create(this, { sessions: { value: Object.defineProperties({}, keyed) } });
    try {
      const result = await generate.call(view, options);
      await bringBack(result);
      await bringBack(options);
      return result;
    } catch (error) {
      // If the worker has died, so have they, and the first error says why.
      await bringBack(options).catch(() => {});
      throw error;
    } finally {
      decoding.releaseKept();
    }
  };
  Object.defineProperty(pretrained, "generate", { value, writable: true, configurable: true });
}
