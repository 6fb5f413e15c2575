// What the patched @jax-js/onnx calls as it loads a model: a mapped one, or the bytes of a file.
import { TensorHeapError } from "../../base/errors.js";
import { blankArray, type Numpy } from "./arrays.js";
import { plainLayout, tensorsOf, type ModelProto, type TensorProto } from "./onnx-format.js";
import type { MappedModel } from "./onnx-mapped.js";
import { SUPPORTED_ONNX } from "./patch.js";
import type { JaxArray } from "./tracking.js";

interface ReadableArray extends JaxArray {
  readonly ref: { dataSync(): ArrayBufferView };
}

const standIns = new WeakMap<object, MappedModel>();
/** For each parsed model, and for each of its tensors. */
const loadings = new WeakMap<object, Loading>();

/**
 * What the app passes to `ONNXModel` in place of a file's bytes. Only the patched class knows it.
 * Any other reader gets an error, where it might otherwise take the weights for zeros.
 */
export function standInFor(model: MappedModel): Uint8Array<ArrayBuffer> {
  const standIn = new Uint8Array();
  standIns.set(standIn, model);
  const get = () => {
    throw new TensorHeapError(
      "UNSUPPORTED",
      "what mapOnnx() returns is only for `new ONNXModel()` on the same thread, from a copy of " +
        "@jax-js/onnx that tensorheap/jax-js/register or tensorheap/jax-js/plugin could edit. " +
        `The adapter supports ${SUPPORTED_ONNX}`,
    );
  };
  return Object.defineProperty(standIn, "buffer", { get });
}

/** Replaces each view of `file` in a parsed message with a copy, and so lets the file be collected. */
function copyViews(message: object, file: ArrayBufferLike): void {
  const nodes = [message as Record<string, unknown>];
  for (let node; (node = nodes.pop());) {
    for (const [key, { value }] of Object.entries(Object.getOwnPropertyDescriptors(node))) {
      if (typeof value !== "object" || value === null) continue;
      if (!(value instanceof Uint8Array)) nodes.push(value);
      else if (value.buffer === file) node[key] = new Uint8Array(value);
    }
  }
}

/** `ONNXModel` shows its parsed model to the app, so a weight's bytes must still be there to read. */
function readFromPool(tensor: TensorProto, array: ReadableArray): void {
  const own = { configurable: true, enumerable: true };
  Object.defineProperty(tensor, "rawData", {
    ...own,
    get: () => new Uint8Array(array.ref.dataSync().buffer),
    set: (value) => Object.defineProperty(tensor, "rawData", { ...own, writable: true, value }),
  });
}

class Loading {
  /** What to parse. */
  bytes: Uint8Array | undefined;
  #mapped: MappedModel | undefined;
  #model: ModelProto | undefined;
  /** The arrays that the constructor has got from here, while it runs. */
  #arrays: Map<TensorProto, JaxArray> | undefined = new Map();

  constructor(bytes: Uint8Array) {
    const mapped = standIns.get(bytes);
    mapped?.hold();
    this.#mapped = mapped;
    this.bytes = mapped?.structure ?? bytes;
  }

  onParsed(model: ModelProto): void {
    this.#model = model;
    for (const part of [model, ...tensorsOf(model)]) loadings.set(part, this);
    this.#mapped?.attach(model);
  }

  arrayFor(tensor: TensorProto, shape: number[], np: Numpy): JaxArray | undefined {
    const array = this.#mapped ? this.#mapped.arrayFor(tensor, np) : copyOf(tensor, shape, np);
    if (array) this.#arrays?.set(tensor, array);
    return array;
  }

  /** The parsed model is full of views of the file, which would keep all its bytes alive. */
  onLoaded(): void {
    const [arrays, file] = [this.#arrays!, this.bytes!];
    this.#arrays = this.bytes = undefined;
    if (this.#mapped) return;
    const pooledBytes = [...arrays.keys()].reduce((sum, { rawData }) => sum + rawData.length, 0);
    // The rest is copied, which is a loss if the app keeps the file.
    if (pooledBytes < file.length / 2) return;
    for (const [tensor, array] of arrays) readFromPool(tensor, array as ReadableArray);
    copyViews(this.#model!, file.buffer);
  }

  onFailed(): void {
    for (const array of this.#arrays!.values()) array.dispose();
    this.end();
  }

  end(): void {
    this.#mapped?.release();
    this.#mapped = undefined;
  }
}

/** Copies a weight straight into the pool. @jax-js/onnx would make another copy on the way. */
function copyOf(tensor: TensorProto, shape: number[], np: Numpy): JaxArray | undefined {
  const layout = plainLayout(tensor.dataType, shape);
  const made = layout?.byteLength === tensor.rawData.length && blankArray(np, layout);
  if (!made) return undefined;
  const [array, buffer] = made;
  try {
    buffer.write(tensor.rawData);
  } catch (error) {
    array.dispose();
    throw error;
  }
  return array;
}

export const onnxLoading = {
  startLoading: (bytes: Uint8Array): object => new Loading(bytes),
  weightFor: (tensor: TensorProto, shape: number[], np: Numpy): JaxArray | undefined =>
    loadings.get(tensor)?.arrayFor(tensor, shape, np),
  onModelDisposed: (model: ModelProto): void => loadings.get(model)?.end(),
};
