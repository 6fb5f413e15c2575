/** A batch of independent items, run a few at a time. */
import { discard } from "../../base/discard.js";
import type { Model, ModelTensor } from "../onnxruntime/index.js";
import { part, type Tensors } from "./tensors.js";

/** Enough rows for ORT's kernels to run at full speed. An image or a clip always runs alone. */
const ELEMENTS_PER_SLICE = 256;

/** The inputs of encoders. A model with any other may relate its items to each other. */
const PER_ITEM =
  /^(input_ids|attention_mask|token_type_ids|position_ids|pixel_values|pixel_mask|input_values|input_features)$/;

/** Whether the first axis of every input is one and the same batch, and no output's is fixed. */
export function canSlice({ inputMetadata, outputMetadata }: Model): boolean {
  const batch = inputMetadata[0]?.shape?.[0];
  return (
    typeof batch === "string" &&
    inputMetadata.every(({ name, shape }) => PER_ITEM.test(name) && shape?.[0] === batch) &&
    outputMetadata.every(
      ({ shape = [] }) => typeof shape[0] === "string" && !shape.includes(batch, 1),
    )
  );
}

export async function runInSlices(model: Model, feeds: Tensors): Promise<Tensors> {
  const inputs = Object.entries(feeds) as [string, ModelTensor][];
  const count = inputs[0][1].dims[0];
  const itemLength = Math.max(...inputs.map(([, { data }]) => data.length / count));
  const step = Math.max(1, Math.floor(ELEMENTS_PER_SLICE / itemLength));
  if (!(count > step) || inputs.some(([, { dims }]) => dims[0] !== count)) return model.run(feeds);

  const whole: Record<string, ModelTensor> = {};
  for (let start = 0; start < count; start += step) {
    const end = Math.min(count, start + step);
    const slice = inputs.map(([name, input]) => [name, part(input, 0, start, end)]);
    const outputs = await model.run(Object.fromEntries(slice));
    for (const [name, { type, data, dims }] of Object.entries(outputs)) {
      const allDims = [count, ...dims.slice(1)];
      const stride = data.length / (end - start);
      const isAlike = !whole[name] || String(whole[name].dims) === String(allDims);
      // The output is not one row an item after all.
      if (dims[0] !== end - start || !isAlike || Array.isArray(data)) return model.run(feeds);
      const View = data.constructor as Uint8ArrayConstructor;
      whole[name] ??= { type, dims: allDims, data: new View(count * stride) };
      (whole[name].data as Uint8Array).set(data as Uint8Array, start * stride);
      discard(data);
    }
  }
  return whole;
}
