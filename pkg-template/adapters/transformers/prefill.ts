/** A long prompt, fed to a decoder in chunks. Attention's scores grow with the square of a chunk. */
import type { Model, ModelTensor } from "../onnxruntime/index.js";
import type { Pretrained } from "./session.js";
import { isKept, part, type Tensors } from "./tensors.js";

/**
 * ORT sums a row of scores four at a time, and its rest one by one. Chunks therefore end at
 * multiples of this, which keeps the bits of a single run.
 */
const CHUNK_TOKENS = 64;

/** Those of a plain causal decoder. Images, recurrent states and merged branches are left whole. */
const INPUT = /^(input_ids|attention_mask|position_ids|num_logits_to_keep|past_key_values\..*)$/;
const OUTPUT = /^(logits|present\..*)$/;

/** The input that takes an output of keys or values back. */
export const pastOf = (present: string): string => present.replace(/^present/, "past_key_values");

export function canChunk(model: Model, { config }: Pretrained): boolean {
  // These kinds of rotary embedding depend on the length of the whole prompt.
  const rope = JSON.stringify([config.rope_scaling, config.rope_parameters]);
  return (
    !/"(dynamic|longrope|su)"/.test(rope) &&
    model.inputNames.includes("attention_mask") &&
    model.outputNames.some((name) => model.inputNames.includes(pastOf(name))) &&
    model.inputNames.every((name) => INPUT.test(name)) &&
    model.outputNames.every((name) => OUTPUT.test(name))
  );
}

/** Gives the keys and values of the whole prompt, and logits that end with its last position's. */
export async function runInChunks(model: Model, feeds: Tensors, keep: string[]): Promise<Tensors> {
  const { input_ids, attention_mask, position_ids } = feeds as Record<string, ModelTensor>;
  const [batch, length] = input_ids.dims;
  const pastLength = attention_mask.dims[1] - length;
  // ORT's fused attention takes several new tokens after a past only for one sequence.
  if (batch !== 1 || (position_ids && position_ids.dims.length !== 2)) {
    return model.run(feeds, { keep });
  }
  const presents = model.outputNames.filter((name) => name !== "logits");
  let past: Tensors = {};
  for (let start = 0; ;) {
    const boundary = CHUNK_TOKENS * (Math.ceil((pastLength + start) / CHUNK_TOKENS) + 1);
    // A chunk of a few tokens would take other kernels, so the last one has the rest.
    const isLast = pastLength + length - boundary < CHUNK_TOKENS;
    const end = isLast ? length : boundary - pastLength;
    const chunk = {
      ...feeds,
      ...past,
      input_ids: part(input_ids, 1, start, end),
      attention_mask: part(attention_mask, 1, 0, pastLength + end),
      ...(position_ids && { position_ids: part(position_ids, 1, start, end) }),
    };
    const running = model.run(chunk, isLast ? { keep } : { keep: presents, outputNames: presents });
    for (const tensor of Object.values(past)) if (isKept(tensor)) tensor.release();
    const outputs = await running;
    if (isLast) return outputs;
    past = Object.fromEntries(presents.map((name) => [pastOf(name), outputs[name]]));
    start = end;
  }
}
