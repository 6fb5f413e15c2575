/**
 * A safetensors file is the header's length in 8 bytes, the header as JSON, and then the tensors'
 * bytes with no gap: https://github.com/huggingface/safetensors#format
 */
import { elementCount, elementType, MAX_RANK, type DType } from "../../base/dtypes.js";
import { invalid, type TensorHeapError } from "../../base/errors.js";
import { impostorOf } from "../../io/impostors.js";
import type { Source } from "../../io/source.js";
import { describe } from "../../base/text.js";
import { Cursor, isRecord, type Refuse } from "./json.js";

export const PREFIX_BYTES = 8;
/** The format's own limit. */
export const MAX_HEADER_BYTES = 100_000_000;

/** Each dtype of the format, and ours. */
const DTYPES = new Map<unknown, DType>([
  ["F64", "float64"],
  ["F32", "float32"],
  ["F16", "float16"],
  ["BF16", "bfloat16"],
  ["C64", "complex64"],
  ["F8_E4M3", "float8e4m3fn"],
  ["F8_E5M2", "float8e5m2"],
  ["F8_E4M3FNUZ", "float8e4m3fnuz"],
  ["F8_E5M2FNUZ", "float8e5m2fnuz"],
  ["F8_E8M0", "float8e8m0"],
  ["F6_E2M3", "float6e2m3"],
  ["F6_E3M2", "float6e3m2"],
  ["F4", "float4e2m1"],
  ["I64", "int64"],
  ["I32", "int32"],
  ["I16", "int16"],
  ["I8", "int8"],
  ["U64", "uint64"],
  ["U32", "uint32"],
  ["U16", "uint16"],
  ["U8", "uint8"],
  ["BOOL", "bool"],
]);

/** One tensor, and where its bytes lie in the file. */
export interface Entry {
  readonly name: string;
  readonly dtype: DType;
  readonly shape: number[];
  readonly startByte: number;
  readonly endByte: number;
}

export interface Header {
  /** In the order of their bytes. */
  readonly entries: Entry[];
  /** How long the whole file must be. */
  readonly fileBytes: number;
  readonly metadata: [key: string, value: string][];
}

type Named = { readonly name: string };

export function cutOff(source: Named, hasBytes: number, needsBytes: number): TensorHeapError {
  return invalid(`${source.name} is cut off: it ends at byte ${hasBytes}, and needs ${needsBytes}`);
}

export function tooLong(source: Named, { fileBytes }: Header): TensorHeapError {
  return invalid(
    `${source.name} has extra bytes after its last tensor, which ends at byte ${fileBytes}`,
  );
}

/** Reads on from the `prefix`, and checks all that can be checked without the tensors' bytes. */
export async function readHeader(source: Source, prefix: Uint8Array): Promise<Header> {
  const notOurs = (why: string) => invalid(`${source.name} is not a safetensors file: ${why}`);
  if (prefix.length === 0) throw notOurs("it is empty");
  if (prefix.length < PREFIX_BYTES) throw notOurs(`it is cut off after ${prefix.length} bytes`);
  const claimedBytes = new DataView(prefix.buffer, prefix.byteOffset).getBigUint64(0, true);
  // Another format's first bytes may pass for a length, so they count only once the header fails.
  const what = impostorOf(prefix);
  const unlessImpostor = (error: Error) => (what ? notOurs(`it looks like ${what}`) : error);
  if (claimedBytes > MAX_HEADER_BYTES) {
    const why = `its header would have ${claimedBytes} bytes, and the limit is ${MAX_HEADER_BYTES}`;
    throw unlessImpostor(notOurs(why));
  }
  const dataStart = PREFIX_BYTES + Number(claimedBytes);
  const { sizeBytes = Infinity } = source;
  if (sizeBytes < dataStart) throw unlessImpostor(cutOff(source, sizeBytes, dataStart));
  const bytes = await source.readBytes(Number(claimedBytes));
  if (source.positionBytes < dataStart)
    throw unlessImpostor(cutOff(source, source.positionBytes, dataStart));
  if (bytes[0] !== "{".charCodeAt(0))
    throw unlessImpostor(notOurs('its header does not begin with "{"'));

  const damaged = (why: string) => invalid(`${source.name} has a damaged header: ${why}`);
  const json = new Cursor(bytes, damaged);
  const entries: Entry[] = [];
  let metadata: Header["metadata"] = [];
  for (const name of json.keys()) {
    if (name === "__metadata__") metadata = readMetadata(json, damaged);
    else entries.push(checkedEntry(name, json.value(), dataStart, damaged));
  }
  json.end();
  entries.sort((a, b) => a.startByte - b.startByte || a.endByte - b.endByte);
  const header = { entries, metadata, fileBytes: endOfAll(entries, dataStart, damaged) };
  if (sizeBytes < header.fileBytes) throw cutOff(source, sizeBytes, header.fileBytes);
  if (sizeBytes > header.fileBytes && sizeBytes < Infinity) throw tooLong(source, header);
  return header;
}

function readMetadata(json: Cursor, damaged: Refuse): Header["metadata"] {
  const notText = () => damaged("__metadata__ must map strings to strings");
  if (!json.isAtObject) {
    if (json.value() === null) return [];
    throw notText();
  }
  return Array.from(json.keys(), (key) => {
    const value = json.value();
    if (typeof value !== "string") throw notText();
    return [key, value];
  });
}

function isCounts(value: unknown): value is number[] {
  return Array.isArray(value) && value.every((count) => Number.isSafeInteger(count) && count >= 0);
}

function checkedEntry(name: string, fields: unknown, dataStart: number, damaged: Refuse): Entry {
  const fault = (why: string) => damaged(`tensor ${describe(name)} ${why}`);
  if (!isRecord(fields)) throw fault(`must be an object; got ${describe(fields)}`);
  const { dtype: storedAs, shape, data_offsets: offsets } = fields;
  const dtype = DTYPES.get(storedAs);
  if (dtype === undefined) throw fault(`has an unknown dtype, ${describe(storedAs)}`);
  if (!isCounts(shape)) throw fault("needs a shape of whole numbers, 0 or more");
  if (shape.length > MAX_RANK)
    throw fault(`has ${shape.length} dimensions; the limit is ${MAX_RANK}`);
  if (!isCounts(offsets) || offsets.length !== 2 || offsets[0] > offsets[1]) {
    throw fault("needs data_offsets of two whole numbers, in rising order");
  }
  const [start, end] = offsets;
  const neededBytes = (elementCount(shape) * elementType(dtype).bits) / 8;
  if (neededBytes !== end - start) {
    throw fault(
      `has offsets that span ${end - start} bytes, but ${storedAs} of shape [${shape.join(", ")}] takes ${neededBytes}`,
    );
  }
  return {
    name,
    dtype,
    shape,
    startByte: dataStart + start,
    endByte: dataStart + end,
  };
}

/** Sorted entries must tile the data. */
function endOfAll(entries: Entry[], dataStart: number, damaged: Refuse): number {
  let endByte = dataStart;
  entries.forEach(({ name, startByte, endByte: next }, index) => {
    if (startByte < endByte) {
      throw damaged(
        `the offsets of tensors ${describe(entries[index - 1].name)} and ${describe(name)} overlap`,
      );
    }
    if (startByte > endByte) {
      throw damaged(
        `the offsets leave a gap of ${startByte - endByte} bytes before tensor ${describe(name)}`,
      );
    }
    endByte = next;
  });
  return endByte;
}
