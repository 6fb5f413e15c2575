/** Tensors on their way to and from a model's worker. */
import { checkedShape, elementType } from "../../base/dtypes.js";
import { invalid } from "../../base/errors.js";
import { bytesOf } from "../../io/data.js";
import { describe } from "../../base/text.js";
import type { ModelTensor } from "./types.js";

/** Elements travel as bytes, since Node cannot send a `Float16Array`. */
export interface SentTensor {
  readonly name: string;
  readonly type: string;
  readonly dims: readonly number[];
  readonly data: Uint8Array<ArrayBuffer> | string[];
}

/** ORT gives 16-bit floats in this, where the engine has it. */
const { Float16Array } = globalThis as { Float16Array?: Uint16ArrayConstructor };

function checkedData(type: unknown, data: unknown, what: string): Uint8Array | string[] {
  if (type === "string") {
    if (Array.isArray(data) && data.every((text) => typeof text === "string")) return data;
    throw invalid(`the data of ${what} must be an array of strings`);
  }
  const wanted = elementType(type).View.name;
  const given = ArrayBuffer.isView(data) ? (data as Uint8Array)[Symbol.toStringTag] : undefined;
  const alike = { float16: "Float16Array", uint8: "Uint8ClampedArray" }[type as string] ?? wanted;
  if (given === wanted || given === alike) return bytesOf(data) as Uint8Array;
  throw invalid(
    `${what} is ${type}, so its data must be a ${wanted}; got ${given ?? describe(data)}`,
  );
}

/** Copies each feed, for a pool's may move or be released before its turn comes. */
export function packFeeds(feeds: [name: string, feed: unknown][]): SentTensor[] {
  return feeds.map(([name, feed]) => {
    const what = `feed ${describe(name)}`;
    const tensor = Object(feed) as Record<string, unknown>;
    const [type, dims] =
      "dtype" in tensor ? [tensor.dtype, tensor.shape] : [tensor.type, tensor.dims];
    if (typeof type !== "string" || dims === undefined) {
      throw invalid(
        `${what} must be a tensor of ORT or of a pool, or {type, data, dims}; got ${describe(feed)}`,
      );
    }
    return {
      name,
      type,
      dims: checkedShape(dims),
      data: checkedData(type, tensor.data, what).slice(),
    };
  });
}

/** Takes an output's array, which ORT has made for it alone. */
export function pack(name: string, { type, dims, data }: ModelTensor): SentTensor {
  return { name, type, dims, data: (bytesOf(data) ?? data) as SentTensor["data"] };
}

export function buffersOf(tensors: SentTensor[]): ArrayBuffer[] {
  return tensors.flatMap(({ data }) =>
    Array.isArray(data) || data.length === 0 ? [] : data.buffer,
  );
}

export function unpack({ type, dims, data }: SentTensor): ModelTensor {
  if (Array.isArray(data)) return { type, data, dims };
  const { View, bytes } = elementType(type);
  // Node delivers views into one buffer for the whole message.
  const { buffer } = data.length === data.buffer.byteLength ? data : new Uint8Array(data);
  const Wanted = (type === "float16" && Float16Array) || View;
  return { type, data: new Wanted(buffer, 0, data.length / bytes), dims };
}
