// What lean pipelines give and take, beside plain ones.
import {
  DynamicCache,
  env,
  InterruptableStoppingCriteria,
  pipeline,
  Tensor,
  TextStreamer,
} from "@huggingface/transformers";
import { lean, leanStats } from "tensorheap/transformers";
import { failureOf } from "../onnxruntime/page-tools.js";
import * as tools from "./tools.js";

const { digestOf, embed, FP32, leanExtractor, MIB, plainExtractor, using, words, workers } = tools;
const BUDGET = { maxBytes: 32 * MIB };
const BATCH = Array.from({ length: 33 }, (_, seed) => words(512, seed));

/** What `use` gives for a lean generator, and for a plain one. */
async function generators(options, use) {
  const results = [];
  for (const load of [lean(env, pipeline, options), pipeline]) {
    results.push(await using(load("text-generation", "made/decoder", FP32), use));
  }
  return results;
}

/** The digest of each step's logits, which tells more than the words do. */
async function logitsOf(generator, prompt, options) {
  const digests = [];
  const note = (_, logits) => (digests.push(digestOf(logits.clone())), logits);
  await generator(prompt, { max_new_tokens: 3, logits_processor: [note], ...options });
  return Promise.all(digests);
}

export default {
  streaming: () =>
    generators({}, async (generator) => {
      const [pieces, stop] = [[], new InterruptableStoppingCriteria()];
      const streamer = new TextStreamer(generator.tokenizer, {
        skip_prompt: true,
        callback_function: (piece) => pieces.push(piece) === 5 && stop.interrupt(),
      });
      const options = { max_new_tokens: 50, streamer, stopping_criteria: stop };
      return { pieces, output: await generator(words(20), options) };
    }),

  kept: () =>
    using(lean(env, pipeline)("text-generation", "made/decoder", FP32), async (generator) => {
      const during = [];
      const note = () => {
        if (during.push(leanStats(generator).keptBytes) === 6) throw new Error("mine");
        return [false];
      };
      const failure = await failureOf(
        generator(words(100), { stopping_criteria: [note], max_new_tokens: 9 }),
      );
      // This run's turn comes after those that free the others' tensors.
      await generator.model(generator.tokenizer(words(1)));
      return { during, failure, after: leanStats(generator).keptBytes };
    }),

  callersCache: () =>
    generators(BUDGET, async (generator) => {
      const { model, tokenizer } = generator;
      const past_key_values = new DynamicCache();
      await generator(words(7), { max_new_tokens: 2, past_key_values });
      const next = await logitsOf(generator, words(300), { past_key_values });
      const inputs = tokenizer(words(200));
      const options = { ...inputs, max_new_tokens: 2, return_dict_in_generate: true };
      const returned = (await model.generate(options)).past_key_values;
      const tensors = [past_key_values, returned, await model(inputs)].flatMap(Object.values);
      return {
        next,
        digests: await Promise.all(tensors.map(digestOf)),
        forms: tensors.map((tensor) => [tensor instanceof Tensor, Object.keys(tensor)]),
      };
    }),

  async tagger() {
    const results = [];
    for (const load of [lean(env, pipeline), pipeline]) {
      const tag = async ({ model, tokenizer }) =>
        digestOf((await model(tokenizer(words(9)))).logits);
      results.push(await using(load("token-classification", "made/tagger", FP32), tag));
    }
    return results;
  },

  positions: () =>
    generators({}, async (generator) => {
      const { model, tokenizer } = generator;
      const { forward } = model;
      const counts = [];
      model.forward = async function (inputs) {
        const outputs = await forward.call(this, inputs);
        counts.push(outputs.logits.dims[1]);
        return outputs;
      };
      await generator(words(9), { max_new_tokens: 1 });
      await model(tokenizer(words(9)));
      return { counts, inputNames: model.sessions.model.inputNames };
    }),

  longPrompt: () => generators(BUDGET, (generator) => logitsOf(generator, words(2049))),

  twoPrompts: () =>
    generators(BUDGET, (generator) => logitsOf(generator, [words(150), words(150, 2)])),

  async outOfMemory() {
    const load = lean(env, pipeline, { ...BUDGET, split: false });
    const generator = await load("text-generation", "made/decoder", FP32);
    const before = await logitsOf(generator, words(9));
    const failure = await failureOf(logitsOf(generator, words(2049)));
    const after = await logitsOf(generator, words(9));
    const stats = leanStats(generator);
    await generator.dispose();
    const disposed = { ...leanStats(generator), workers: workers.size };
    const afterDispose = await failureOf(logitsOf(generator, words(9)));
    const plain = await embed(plainExtractor("made/encoder"));
    const atLoad = await failureOf(leanExtractor("made/encoder", {}, { maxBytes: MIB }));
    return { before, failure, after, stats, disposed, afterDispose, plain, atLoad };
  },

  async batch() {
    const q8 = { dtype: "q8" };
    const few = BATCH.slice(0, 3);
    return {
      sliced: await embed(leanExtractor("made/encoder", {}, BUDGET), BATCH),
      plain: await embed(plainExtractor("made/encoder"), BATCH),
      quantized: await embed(leanExtractor("made/encoder", q8, BUDGET), few),
      plainQuantized: await embed(plainExtractor("made/encoder", q8), few),
      tooLarge: await failureOf(embed(leanExtractor("made/encoder", q8, BUDGET), BATCH)),
      asked: await embed(leanExtractor("made/encoder", q8, { ...BUDGET, split: true }), few),
    };
  },
};
