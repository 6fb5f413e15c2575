/** Between the tensors of transformers.js and those of a model's worker. */
import type { Feed, KeptTensor, ModelTensor } from "../onnxruntime/index.js";
import { NotDiverted } from "./divert.js";

/** What transformers.js feeds to a session. */
export interface OrtTensor extends ModelTensor {
  readonly location: string;
  readonly gpuBuffer: unknown;
  getData(shouldRelease: boolean): Promise<unknown>;
}

/** The tensor of transformers.js, which wraps one of ORT. */
export interface Wrapper {
  ort_tensor: OrtTensor;
}

export type WrapperClass = new (type: string, data: unknown, dims: readonly number[]) => Wrapper;
export type Output = ModelTensor | KeptTensor;
export type Tensors = Record<string, Output>;

export const isKept = (tensor: Output): tensor is KeptTensor => "read" in tensor;

/** `lean` is not given the class, so it has the model make one. */
export function tensorClassOf(pretrained: object): WrapperClass {
  const made = Object(pretrained)._prepare_decoder_input_ids_for_generation?.({
    model_kwargs: { decoder_input_ids: [[0]] },
  });
  if (!made?.input_ids?.ort_tensor) throw new NotDiverted();
  return made.input_ids.constructor;
}

export function unwrapped(feeds: Record<string, OrtTensor>): Tensors {
  const entries = Object.entries(feeds).map(([name, feed]) => [
    name,
    feed.location === "gpu-buffer" ? (feed.gpuBuffer as Feed) : feed,
  ]);
  return Object.fromEntries(entries);
}

/**
 * A kept tensor poses as one on the GPU. transformers.js then never reads it, and disposes of it
 * once it is replaced.
 */
function wrapperOf(Tensor: WrapperClass, output: Output): Wrapper {
  if (!isKept(output)) return new Tensor(output.type, output.data, output.dims);
  const wrapper = new Tensor("float32", new Float32Array(), [0]);
  wrapper.ort_tensor = Object(wrapper.ort_tensor.constructor).fromGpuBuffer(output, {
    dataType: output.type,
    dims: output.dims,
    download: async () => (await output.read()).data,
    dispose: () => output.release(),
  });
  return wrapper;
}

/**
 * transformers.js walks a session's outputs for tensors of its own copy of ORT, which is out of our
 * reach. In any other object it would visit every element, so a wrapper is empty for that one walk.
 */
function emptyForOneWalk(wrapper: Wrapper): Wrapper {
  const list = (enumerable: boolean) =>
    Object.defineProperty(wrapper, "ort_tensor", { enumerable });
  return Object.defineProperty(list(false), "unwalked", {
    enumerable: true,
    configurable: true,
    get: () => void Reflect.deleteProperty(list(true), "unwalked"),
  });
}

export function wrapped(Tensor: WrapperClass, outputs: Tensors): Record<string, Wrapper> {
  const entries = Object.entries(outputs).map(([name, output]) => [
    name,
    emptyForOneWalk(wrapperOf(Tensor, output)),
  ]);
  return Object.fromEntries(entries);
}

/** The indices from `start` to `end` of `axis`. The axes before it must have one index each. */
export function part(tensor: ModelTensor, axis: number, start: number, end: number): ModelTensor {
  const { type, data, dims } = tensor;
  const stride = data.length / dims[axis];
  return {
    type,
    data: data.slice(start * stride, end * stride),
    dims: dims.map((size, index) => (index === axis ? end - start : size)),
  };
}
