// An ONNX model whose weights stay in its files, from `mapOnnx` until its last array is released.
import type { DType } from "../../base/dtypes.js";
import { invalid } from "../../base/errors.js";
import { closeWhenUnmapped, type MappedFile } from "../../pool/mapped-files.js";
import type { MappedTensor } from "../../pool/mapped.js";
import { mappedArray, type Numpy } from "./arrays.js";
import { getPool } from "./backend.js";
import { plainLayout, tensorsOf, type ModelProto, type TensorProto } from "./onnx-format.js";
import type { JaxArray } from "./tracking.js";

type OpenFile = MappedFile & { close(): Promise<void> };

/** Names a tensor's bytes by the number of their file, and their range in it. */
export const placeKey = (file: number, offsetBytes: number, lengthBytes: number): string =>
  `${file} ${offsetBytes} ${lengthBytes}`;

export class MappedModel {
  /** The graph, in which file number `n` has the location `#n`. */
  readonly structure: Uint8Array;
  readonly #files: OpenFile[];
  /** The tensors that cannot be mapped. */
  readonly #readAhead: Map<string, Uint8Array>;
  readonly #tensors = new Map<string, MappedTensor<DType>>();
  readonly #mapped = new WeakMap<TensorProto, MappedTensor<DType>>();
  /** One for each `ONNXModel` that is not disposed, and one for each buffer. */
  #holdCount = 0;
  #state: "unused" | "used" | "closed" = "unused";

  constructor(structure: Uint8Array, files: OpenFile[], readAhead: Map<string, Uint8Array>) {
    this.structure = structure;
    this.#files = files;
    this.#readAhead = readAhead;
  }

  hold(): void {
    if (this.#state === "closed") {
      throw invalid("the model's files were closed when it was disposed: call mapOnnx() again");
    }
    this.#holdCount += 1;
  }

  readonly release = (): void => {
    if (--this.#holdCount > 0) return;
    this.#handFilesToPool();
    this.#state = "closed";
    for (const tensor of this.#tensors.values()) if (!tensor.released) tensor.release();
    this.#tensors.clear();
    this.#readAhead.clear();
  };

  /** Gives each tensor of the parsed structure its bytes, or maps them. */
  attach(model: ModelProto): void {
    for (const tensor of tensorsOf(model)) {
      if (tensor.externalData.length === 0) continue;
      const entries = Object.fromEntries(tensor.externalData.map(({ key, value }) => [key, value]));
      if (!entries.location?.startsWith("#")) continue;
      const [file, offset] = [Number(entries.location.slice(1)), Number(entries.offset)];
      const key = placeKey(file, offset, Number(entries.length));
      const layout = plainLayout(tensor.dataType, tensor.dims.map(Number));
      if (!layout) {
        tensor.rawData = this.#readAhead.get(key) ?? tensor.rawData;
        continue;
      }
      const { dtype, shape } = layout;
      const fullKey = `${key} ${dtype} ${shape}`;
      const mapped =
        this.#tensors.get(fullKey) ??
        getPool().root.map(this.#files[file], { offset, dtype, shape, label: tensor.name });
      this.#tensors.set(fullKey, mapped);
      this.#mapped.set(tensor, mapped);
    }
    this.#handFilesToPool();
  }

  arrayFor(tensor: TensorProto, np: Numpy): JaxArray | undefined {
    const mapped = this.#mapped.get(tensor);
    if (!mapped) return undefined;
    const array = mappedArray(np, mapped, this.release);
    this.hold();
    return array;
  }

  #handFilesToPool(): void {
    if (this.#state !== "unused") return;
    this.#state = "used";
    this.#files.forEach(closeWhenUnmapped);
  }
}
