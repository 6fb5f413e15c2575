// All that the adapter relies on inside TensorFlow.js 4.22, and the way it hooks in.
import { isMemory } from "../../base/memories.js";
import { invalid, TensorHeapError } from "../../base/errors.js";
import { describe } from "../../base/text.js";

/** Stands for one buffer, which several tensors may share. */
export type DataId = object;

export interface TfTensor {
  readonly kept: boolean;
  readonly isDisposed: boolean;
  dispose(): void;
}

export interface Engine {
  readonly state: { readonly numTensors: number };
  /** Offers a new tensor to the innermost `tidy`. Variables never come here. */
  track(tensor: TfTensor): TfTensor;
  disposeTensor(tensor: TfTensor): void;
  runKernel(name: string, inputs: unknown, attributes: unknown): unknown;
}

export interface Emscripten {
  /** The threaded build imports its memory, and the others export theirs. */
  readonly wasmMemory?: unknown;
  readonly asm?: { readonly memory?: unknown };
  _malloc(bytes: number): number;
  _free(ptr: number): void;
}

export interface Backend {
  readonly wasm: Emscripten;
  readonly dataIdMap: { get(id: DataId): { shape: number[]; dtype: string; refCount: number } };
  /** Makes a new buffer, by way of `move`. */
  write(values: unknown, shape: number[], dtype: string): DataId;
  /** The backend's only call of `_malloc`. The engine also calls it, with another backend's data. */
  move(id: DataId, values: unknown, shape: number[], dtype: string, refCount: number): void;
  incRef(id: DataId): void;
  /** Drops a reference, and says whether the buffer is gone. */
  disposeData(id: DataId, force?: boolean): boolean;
  dispose(): void;
}

export interface Internals {
  engine: Engine;
  backend: Backend;
  memory: WebAssembly.Memory;
}

function hasMethods(object: unknown, ...names: string[]): boolean {
  return names.every((name) => typeof (object as Record<string, unknown>)?.[name] === "function");
}

export function internalsOf(namespace: unknown): Internals {
  if (!hasMethods(namespace, "engine", "getBackend", "backend")) {
    throw invalid(`attach() needs the tf namespace of TensorFlow.js, not ${describe(namespace)}`);
  }
  const tf = namespace as { engine(): Engine; getBackend(): unknown; backend(): Backend };
  const notReady = (why: string, cause?: unknown): TensorHeapError =>
    new TensorHeapError("UNSUPPORTED", `${why}: await tf.setBackend("wasm") first`, { cause });
  if (tf.getBackend() !== "wasm") throw notReady(`the backend is ${describe(tf.getBackend())}`);
  let backend: Backend;
  try {
    backend = tf.backend();
  } catch (cause) {
    throw notReady("the wasm backend has not started", cause);
  }
  const engine = tf.engine();
  const memory = backend.wasm?.wasmMemory ?? backend.wasm?.asm?.memory;
  if (
    isMemory(memory) &&
    hasMethods(engine, "track", "disposeTensor", "runKernel") &&
    hasMethods(backend, "write", "move", "incRef", "disposeData", "dispose") &&
    hasMethods(backend.dataIdMap, "get") &&
    hasMethods(backend.wasm, "_malloc", "_free")
  ) {
    return { engine, backend, memory };
  }
  throw new TensorHeapError(
    "UNSUPPORTED",
    "this wasm backend is not as expected. The adapter supports @tensorflow/tfjs-backend-wasm 4.22",
  );
}

/** Methods that have been replaced, and can be put back. */
export class Hooks {
  readonly #undos: (() => void)[] = [];

  get removed(): boolean {
    return this.#undos.length === 0;
  }

  /** Replaces a method with what `wrap` makes of the present one. */
  add<T extends object, K extends keyof T>(target: T, name: K, wrap: (stock: T[K]) => T[K]): void {
    const stock = target[name];
    const isOwn = Object.hasOwn(target, name);
    this.#undos.push(() => (isOwn ? (target[name] = stock) : delete target[name]));
    target[name] = wrap((stock as () => unknown).bind(target) as T[K]);
  }

  remove(): void {
    for (const undo of this.#undos.splice(0).reverse()) undo();
  }
}
