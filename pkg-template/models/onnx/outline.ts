/** An ONNX model without its weights, and where they are. */
import { invalid } from "../../base/errors.js";
import { readRange, type ModelFile } from "../../io/file.js";
import { impostorOf } from "../../io/impostors.js";
import { judging, newPasses } from "./module.js";
import type { Range } from "./ranges.js";

const HEAD_BYTES = 64;
const WINDOW_BYTES = 2 ** 16;

/** Plain data, which can be sent to a worker. */
export interface Outline {
  /**
   * A valid model in which each tensor that still lies in a file is external data at the location
   * `#n`. File 0 is the model's own, and file `n` is `externals[n - 1]`.
   */
  readonly structure: Uint8Array<ArrayBuffer>;
  readonly externals: readonly { readonly location: string; readonly neededBytes: number }[];
  /** Whether an operator takes a scale from all of a run's values. */
  readonly quantisesActivations: boolean;
}

/** A tensor that an outline leaves in a file. */
export interface InFile {
  /** For a `Constant` node, its output. */
  readonly name: string;
  /** As `TensorProto.DataType` numbers it. */
  readonly dataType: number;
  readonly dims: number[];
  readonly range: Range;
}

const headOf = (file: ModelFile) => readRange(file, 0, Math.min(HEAD_BYTES, file.sizeBytes));

/** ORT's own format has no external data, so all of such a file is its structure. */
export function isOrtFormat(head: Uint8Array): boolean {
  return String.fromCharCode(...head.subarray(4, 8)) === "ORTM";
}

export async function outlineOf(file: ModelFile, signal?: AbortSignal): Promise<Outline> {
  const { name, sizeBytes } = file;
  if (sizeBytes === 0) throw invalid(`${name} is not an ONNX model: it is empty`);
  const head = await headOf(file);
  const impostor = impostorOf(head);
  if (impostor) throw invalid(`${name} is not an ONNX model: it looks like ${impostor}`);
  if (isOrtFormat(head)) {
    const structure = await readRange(file, 0, sizeBytes);
    return { structure, externals: [], quantisesActivations: false };
  }

  const scanner = new (await newPasses()).Scanner(sizeBytes);
  const buffer = new Uint8Array(WINDOW_BYTES);
  for (let at = scanner.wanted(); at !== undefined; at = scanner.wanted()) {
    signal?.throwIfAborted();
    const window = buffer.subarray(0, Math.min(WINDOW_BYTES, sizeBytes - at));
    await file.read(window, at);
    judging(name, () => scanner.feed(window));
  }
  return {
    structure: judging(name, () => scanner.finish()),
    externals: scanner.externals() as Outline["externals"],
    quantisesActivations: scanner.quantisesActivations(),
  };
}

/** Weights may begin with any bytes, so those are judged only when the file is too short. */
async function checkExternal(file: ModelFile, neededBytes: number): Promise<void> {
  const { name, sizeBytes } = file;
  if (sizeBytes >= neededBytes) return;
  const impostor = impostorOf(await headOf(file));
  throw invalid(
    impostor
      ? `${name} is not a model's external data: it looks like ${impostor}`
      : `${name} is cut off: it ends at byte ${sizeBytes}, and needs ${neededBytes}`,
  );
}

/** The outline, and its files by their numbers. `beside` opens an external one. */
export async function openOutline<File extends ModelFile>(
  main: File,
  beside: (location: string) => Promise<File>,
  signal?: AbortSignal,
): Promise<{ outline: Outline; files: File[] }> {
  const [outline, files] = [await outlineOf(main, signal), [main]];
  for (const { location, neededBytes } of outline.externals) {
    files.push(await beside(location));
    await checkExternal(files[files.length - 1], neededBytes);
  }
  return { outline, files };
}

/** Every tensor that the outline leaves in a file, in any graph or attribute. */
export async function tensorsOf({ structure }: Outline): Promise<InFile[]> {
  return (await newPasses()).tensors(structure) as InFile[];
}
