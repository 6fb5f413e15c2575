/**
 * A safetensors file is the header's length in 8 bytes, the header as JSON, and then the tensors'
 * bytes with no gap: https://github.com/huggingface/safetensors#format
 */
import { elementCount, MAX_RANK, type DType } from "../../base/dtypes.js";
import { invalid, type TensorHeapError } from "../../base/errors.js";
import { impostorOf } from "../../io/impostors.js";
import type { Source } from "../../io/source.js";
import { describe } from "../../base/text.js";
import { isRecord, parseJson } from "./json.js";

export const PREFIX_BYTES = 8;
/** The format's own limit. */
export const MAX_HEADER_BYTES = 100_000_000;

/** Each dtype of the format: its bits, and ours if we have it. */
const DTYPES = new Map<unknown, [bits: number, dtype?: DType]>([
  ["F64", [64, "float64"]],
  ["F32", [32, "float32"]],
  ["F16", [16, "float16"]],
  ["BF16", [16, "bfloat16"]],
  ["F8_E4M3", [8, "float8e4m3fn"]],
  ["F8_E5M2", [8, "float8e5m2"]],
  ["I64", [64, "int64"]],
  ["I32", [32, "int32"]],
  ["I16", [16, "int16"]],
  ["I8", [8, "int8"]],
  ["U64", [64, "uint64"]],
  ["U32", [32, "uint32"]],
  ["U16", [16, "uint16"]],
  ["U8", [8, "uint8"]],
  ["BOOL", [8, "bool"]],
  ["C64", [64]],
  ["F8_E4M3FNUZ", [8]],
  ["F8_E5M2FNUZ", [8]],
  ["F8_E8M0", [8]],
  ["F6_E2M3", [6]],
  ["F6_E3M2", [6]],
  ["F4", [4]],
]);

/** One tensor, and where its bytes lie in the file. */
export interface Entry {
  readonly name: string;
  /** The format's name for its type. */
  readonly storedAs: string;
  readonly dtype: DType | undefined;
  readonly shape: number[];
  readonly startByte: number;
  readonly endByte: number;
}

export interface Header {
  /** In the order of their bytes. */
  readonly entries: Entry[];
  /** How long the whole file must be. */
  readonly fileBytes: number;
}

export function cutOff(source: Source, hasBytes: number, needsBytes: number): TensorHeapError {
  return invalid(`${source.name} is cut off: it ends at byte ${hasBytes}, and needs ${needsBytes}`);
}

export function tooLong(source: Source, { fileBytes }: Header): TensorHeapError {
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
  const { __metadata__: metadata, ...tensors } = parseJson(bytes, damaged) as Record<
    string,
    unknown
  >;
  const isText = (value: unknown) => typeof value === "string";
  if (metadata != null && !(isRecord(metadata) && Object.values(metadata).every(isText))) {
    throw damaged("__metadata__ must map strings to strings");
  }
  const entries = Object.entries(tensors)
    .map(([name, fields]) => checkedEntry(name, fields, dataStart, damaged))
    .sort((a, b) => a.startByte - b.startByte || a.endByte - b.endByte);
  const header = { entries, fileBytes: endOfAll(entries, dataStart, damaged) };
  if (sizeBytes < header.fileBytes) throw cutOff(source, sizeBytes, header.fileBytes);
  if (sizeBytes > header.fileBytes && sizeBytes < Infinity) throw tooLong(source, header);
  return header;
}

function isCounts(value: unknown): value is number[] {
  return Array.isArray(value) && value.every((count) => Number.isSafeInteger(count) && count >= 0);
}

function checkedEntry(
  name: string,
  fields: unknown,
  dataStart: number,
  damaged: (why: string) => Error,
): Entry {
  const fault = (why: string) => damaged(`tensor ${describe(name)} ${why}`);
  if (!isRecord(fields)) throw fault(`must be an object; got ${describe(fields)}`);
  const { dtype: storedAs, shape, data_offsets: offsets } = fields;
  const [bits, dtype] = DTYPES.get(storedAs) ?? [];
  if (bits === undefined) throw fault(`has an unknown dtype, ${describe(storedAs)}`);
  if (!isCounts(shape)) throw fault("needs a shape of whole numbers, 0 or more");
  if (shape.length > MAX_RANK)
    throw fault(`has ${shape.length} dimensions; the limit is ${MAX_RANK}`);
  if (!isCounts(offsets) || offsets.length !== 2 || offsets[0] > offsets[1]) {
    throw fault("needs data_offsets of two whole numbers, in rising order");
  }
  const [start, end] = offsets;
  const neededBytes = (elementCount(shape) * bits) / 8;
  if (neededBytes !== end - start) {
    throw fault(
      `has offsets that span ${end - start} bytes, but ${storedAs} of shape [${shape.join(", ")}] takes ${neededBytes}`,
    );
  }
  return {
    name,
    storedAs: storedAs as string,
    dtype,
    shape,
    startByte: dataStart + start,
    endByte: dataStart + end,
  };
}

/** Sorted entries must tile the data. */
function endOfAll(entries: Entry[], dataStart: number, damaged: (why: string) => Error): number {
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
