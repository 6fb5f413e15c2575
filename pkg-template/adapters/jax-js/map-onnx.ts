// Opens an ONNX model for @jax-js/onnx, and reads all of it but its weights.
import { checkedOptions } from "../../base/arguments.js";
import { invalid } from "../../base/errors.js";
import { quote } from "../../base/text.js";
import { readRange } from "../../io/file.js";
import { checkedFileSettings, FILE_OPTIONS } from "../../io/settings.js";
import { openTogether } from "../../io/together.js";
import type { FileOptions, FileSource, ModelFile } from "../../io/types.js";
import { openOutline, tensorsOf, type InFile } from "../../models/onnx/outline.js";
import { CONVERTED_TYPES, elementCount, MIN_WEIGHT_ELEMENTS, plainLayout } from "./onnx-format.js";
import { standInFor } from "./onnx-loading.js";
import { MappedModel, placeKey } from "./onnx-mapped.js";

/** No element of any type is wider. */
const MAX_ELEMENT_BYTES = 16;

/** Whether jax-js needs its bytes at the load. It refuses the types that are not named here. */
function isReadAhead({ name, dataType, dims, range }: InFile): boolean {
  const { lengthBytes } = range;
  const [layout, count] = [plainLayout(dataType, dims), elementCount(dims)];
  if (layout ? lengthBytes !== layout.byteLength : lengthBytes > count * MAX_ELEMENT_BYTES) {
    throw invalid(`the tensor ${quote(name)} has ${lengthBytes} bytes for the shape [${dims}]`);
  }
  return !layout && (count < MIN_WEIGHT_ELEMENTS || CONVERTED_TYPES.has(dataType));
}

async function readAhead(tensors: InFile[], files: ModelFile[], signal?: AbortSignal) {
  const contents = new Map<string, Uint8Array>();
  for (const tensor of tensors) {
    const { file, offsetBytes, lengthBytes } = tensor.range;
    const key = placeKey(file, offsetBytes, lengthBytes);
    if (!isReadAhead(tensor) || contents.has(key)) continue;
    signal?.throwIfAborted();
    contents.set(key, await readRange(files[file], offsetBytes, lengthBytes));
  }
  return contents;
}

/**
 * Opens an ONNX model without reading its weights. Pass the result to `new ONNXModel()` of
 * `@jax-js/onnx`, in place of the file's bytes; it is good for nothing else. Each weight is then read
 * when a computation needs it, and is evicted when {@link configure}'s `maxBytes` leaves no room. Of
 * a table that is only gathered from, only the rows are read.
 *
 * The files stay open until the model, and every array that still needs it, has been disposed.
 *
 * @param source - As for `openFile`. External data is found beside it.
 * @param options - As for `openFile`.
 */
export async function mapOnnx(
  source: FileSource,
  options?: FileOptions,
): Promise<Uint8Array<ArrayBuffer>> {
  const settings = checkedFileSettings(checkedOptions(options, FILE_OPTIONS));
  const { signal } = settings;
  const { outline, files, contents } = await openTogether(
    source,
    settings,
    async (main, beside) => {
      const { outline, files } = await openOutline(main, beside, signal);
      return { outline, files, contents: await readAhead(await tensorsOf(outline), files, signal) };
    },
  );
  return standInFor(new MappedModel(outline.structure, files, contents));
}
