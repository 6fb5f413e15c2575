/** Turns a model into its structure alone, with its large tensors as external data. */
import { invalid, TensorHeapError } from "../../base/errors.js";
import { impostorOf } from "../../io/impostors.js";
import { constantsOf, countUses, keyOf } from "./constants.js";
import { readRange, type ModelFile } from "../../io/file.js";
import { hoist } from "./hoist.js";
import { addPiece, type Layout } from "./layout.js";
import { allBytes, childrenOf, encode, lastVarint, nearest, type Message } from "./message.js";
import { checkStructure, damaged, parseModel } from "./parse.js";
import { MODEL } from "./schema.js";
import { pointAt, rangeOf, type Range } from "./tensors.js";

const HEAD_BYTES = 64;

export interface RewriteOptions {
  /** Gets the tensors that leave the model. */
  readonly layout: Layout;
  /** Opens a file of external data. It is called once for each. */
  readonly openExternal: (location: string) => Promise<ModelFile>;
  readonly signal?: AbortSignal | undefined;
}

type Detached = Range & { readonly isShared: boolean };

async function checkedHead(file: ModelFile, expected: string): Promise<Uint8Array> {
  const head = await readRange(file, 0, Math.min(HEAD_BYTES, file.sizeBytes));
  const impostor = impostorOf(head);
  if (impostor) throw invalid(`${file.name} is not ${expected}: it looks like ${impostor}`);
  return head;
}

/** Hoists what must be hoisted, and returns the tensors that can be left out. */
function detach(model: Message, file: ModelFile, tag: string): Map<Message, Detached> {
  const [graph] = childrenOf(model, MODEL.graph);
  const lacks = !graph ? "graph" : !allBytes(model.runs, MODEL.opsetImport)[0] && "operator set";
  if (lacks) throw invalid(`${file.name} is cut off, or is not an ONNX model: it has no ${lacks}`);

  // Before version 4, every initializer had to be an input too.
  if (lastVarint(model.runs, MODEL.irVersion) >= 4) {
    hoist(graph, tag, (tensor) => rangeOf(tensor, file) !== undefined);
  }
  const uses = countUses(graph);
  const constants = new Map(
    constantsOf(graph).map(({ tensor, name }) => [tensor, uses.get(keyOf(name)) ?? 0]),
  );
  const ranges = new Map<Message, Detached>();
  let structureBytes = file.sizeBytes;
  for (const tensor of nearest(model, "tensor")) {
    const range = rangeOf(tensor, file);
    // Operators read their other attributes straight from the model.
    if (!range || (range.location === undefined && !constants.has(tensor))) continue;
    ranges.set(tensor, { ...range, isShared: (constants.get(tensor) ?? 0) > 1 });
    structureBytes -= tensor.payload?.lengthBytes ?? 0;
  }
  checkStructure(file, structureBytes);
  return ranges;
}

/** The model to give to ORT. It names one external file, the layout. */
export async function rewriteModel(
  file: ModelFile,
  { layout, openExternal, signal }: RewriteOptions,
): Promise<Uint8Array<ArrayBuffer>> {
  if (file.sizeBytes === 0) throw invalid(`${file.name} is not an ONNX model: it is empty`);
  const head = await checkedHead(file, "an ONNX model");
  // ORT's own format has no external data.
  if (String.fromCharCode(...head.subarray(4, 8)) === "ORTM")
    return readRange(file, 0, file.sizeBytes);

  const model = await parseModel(file, signal);
  let ranges;
  try {
    ranges = detach(model, file, layout.name);
  } catch (error) {
    // The parser has not looked into names and entries. Any other error is the protobuf reader's.
    throw error instanceof TensorHeapError ? error : damaged(file, (error as Error).message);
  }

  const files = new Map<string | undefined, ModelFile>([[undefined, file]]);
  for (const [tensor, { location, ...piece }] of ranges) {
    let holder = files.get(location);
    if (!holder) {
      files.set(location, (holder = await openExternal(location as string)));
      await checkedHead(holder, "a model's external data");
    }
    const atBytes = addPiece(layout, { ...piece, file: holder });
    pointAt(tensor, {
      location: layout.name,
      offsetBytes: atBytes,
      lengthBytes: piece.lengthBytes,
    });
  }
  return encode(model, file);
}
