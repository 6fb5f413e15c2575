/** Where a tensor's elements are, and how to point it somewhere else. */
import { PbfReader } from "pbf";
import { invalid } from "../../base/errors.js";
import { describe } from "../../base/text.js";
import type { ModelFile } from "../../io/file.js";
import {
  allBytes,
  fieldsIn,
  lastBytes,
  lastVarint,
  replaceFields,
  written,
  type Message,
} from "./message.js";
import { DATA_LOCATION_EXTERNAL, DATA_TYPE, ELEMENT_BITS, ENTRY, TENSOR } from "./schema.js";

/** One tensor's elements. */
export interface Range {
  /** The external file that has them, as the model names it. Undefined for the model's own. */
  readonly location: string | undefined;
  readonly offsetBytes: number;
  readonly lengthBytes: number;
}

/** Shape inference reads lists of integers, such as `Split`'s sizes, but never external ones. */
const MAX_INLINE_INTEGER_BYTES = 2 ** 16;

const OTHER_STORAGE = [
  TENSOR.segment,
  TENSOR.floatData,
  TENSOR.int32Data,
  TENSOR.stringData,
  TENSOR.int64Data,
  TENSOR.rawData,
  TENSOR.doubleData,
  TENSOR.uint64Data,
  TENSOR.externalData,
];

const UTF8 = new TextDecoder();

/** The size that its type and dimensions call for, or NaN if they call for none. */
function sizeBytesOf({ runs }: Message): number {
  let bits = ELEMENT_BITS[lastVarint(runs, TENSOR.dataType)] ?? NaN;
  const multiply = (size: number) => (bits *= size < 0 ? NaN : size);
  for (const { value } of fieldsIn(runs, TENSOR.dims)) {
    if (typeof value === "number") multiply(value);
    else
      for (const list = new PbfReader(value); list.pos < list.length;)
        multiply(list.readVarint(true));
  }
  return Math.ceil(bits / 8);
}

function externalRange(tensor: Message, file: ModelFile): Range {
  const text = (runs: Uint8Array[], number: number) => UTF8.decode(lastBytes(runs, number));
  const entries = new Map(
    allBytes(tensor.runs, TENSOR.externalData).map((entry) => [
      text([entry], ENTRY.key),
      text([entry], ENTRY.value),
    ]),
  );
  const wrong = (what: string) =>
    invalid(`tensor ${describe(text(tensor.runs, TENSOR.name))} of ${file.name} ${what}`);
  const count = (key: string): number => {
    const value = entries.get(key) || "0";
    if (/^\d{1,15}$/.test(value)) return Number(value);
    throw wrong(`has ${describe(value)} as the ${key} of its external data`);
  };
  const [location, lengthBytes] = [entries.get("location"), sizeBytesOf(tensor)];
  if (!location) throw wrong("has external data, but names no file");
  if (Number.isNaN(lengthBytes)) throw wrong("has external data, but no known size");
  if (![0, lengthBytes].includes(count("length"))) {
    throw wrong(
      `has ${count("length")} bytes of external data, but its shape needs ${lengthBytes}`,
    );
  }
  return { location, offsetBytes: count("offset"), lengthBytes };
}

/**
 * Where the elements are, if ORT can take them from there. A tensor that is odd in any way stays
 * as it is, for ORT to judge.
 */
export function rangeOf(tensor: Message, file: ModelFile): Range | undefined {
  const { runs, payload } = tensor;
  if (lastVarint(runs, TENSOR.dataLocation) === DATA_LOCATION_EXTERNAL) {
    return externalRange(tensor, file);
  }
  if (!payload || !fieldsIn(runs, ...OTHER_STORAGE).next().done) return undefined;
  const { number, offsetBytes, lengthBytes } = payload;
  const type = lastVarint(runs, TENSOR.dataType);
  const isInteger = type === DATA_TYPE.int32 || type === DATA_TYPE.int64;
  const canLeave =
    number === TENSOR.rawData
      ? !isInteger || lengthBytes > MAX_INLINE_INTEGER_BYTES
      : type === (number === TENSOR.floatData ? DATA_TYPE.float : DATA_TYPE.double);
  if (!canLeave || lengthBytes !== sizeBytesOf(tensor)) return undefined;
  return { location: undefined, offsetBytes, lengthBytes };
}

/** Makes the tensor external data at `range`. */
export function pointAt(tensor: Message, range: Range & { location: string }): void {
  const entries = {
    location: range.location,
    offset: range.offsetBytes,
    length: range.lengthBytes,
  };
  replaceFields(tensor, [TENSOR.externalData, TENSOR.dataLocation], () => []);
  tensor.payload = undefined;
  tensor.runs.push(
    written((writer) => {
      for (const [key, value] of Object.entries(entries)) {
        const writeEntry = () => {
          writer.writeStringField(ENTRY.key, key);
          writer.writeStringField(ENTRY.value, String(value));
        };
        writer.writeMessage(TENSOR.externalData, writeEntry, undefined);
      }
      writer.writeVarintField(TENSOR.dataLocation, DATA_LOCATION_EXTERNAL);
    }),
  );
}
