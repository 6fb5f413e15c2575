/** Reads a model's structure, and passes over its large tensors. */
import { PbfReader } from "pbf";
import { invalid } from "../../base/errors.js";
import { formatBytes } from "../../base/text.js";
import { readRange, type ModelFile } from "../../io/file.js";
import { WIRE, type Message } from "./message.js";
import { CHILDREN, PAYLOAD_FIELDS, type Kind } from "./schema.js";

/** Protobuf itself stops at 100 messages, and a graph within a graph takes three. */
const MAX_NESTED_GRAPHS = 32;
const MAX_MESSAGES = 1_000_000;
const MAX_STRUCTURE_BYTES = 256 * 2 ** 20;

/** A smaller tensor is not worth a read of its own. */
const MIN_PAYLOAD_BYTES = 1024;
const WINDOW_BYTES = 2 ** 16;
/** A tag, and a length or varint. */
const MAX_HEAD_BYTES = 15;

export function damaged(file: ModelFile, why: string): Error {
  return invalid(`${file.name} is damaged, or is not an ONNX model: ${why}`);
}

export function checkStructure(file: ModelFile, sizeBytes: number): void {
  if (sizeBytes <= MAX_STRUCTURE_BYTES) return;
  throw invalid(
    `${file.name} has more than ${formatBytes(MAX_STRUCTURE_BYTES)} of structure, which is the limit. ` +
      "Weights count towards it unless they are stored as raw_data, float_data or external data",
  );
}

class Parser {
  readonly #file: ModelFile;
  readonly #signal: AbortSignal | undefined;
  readonly #reader = new PbfReader(new Uint8Array(WINDOW_BYTES + MAX_HEAD_BYTES));
  #windowStart = 0;
  #windowEnd = 0;
  #messages = 0;
  #structureBytes = 0;

  constructor(file: ModelFile, signal: AbortSignal | undefined) {
    this.#file = file;
    this.#signal = signal;
  }

  /** Adds the fields from `start` to `end` to `message`, which lies within `depth` graphs. */
  async parse(message: Message, start: number, end: number, depth: number): Promise<void> {
    let runStart = start;
    let hasElements = message.runs.length > 0 || message.payload !== undefined;
    for (let at = start; at < end;) {
      if (Math.min(at + MAX_HEAD_BYTES, end) > this.#windowEnd) {
        checkStructure(this.#file, this.#structureBytes + at - runStart);
        await this.#slideTo(at);
      }
      const { number, hasLength, valueStart, fieldEnd } = this.#fieldAt(at, end, message.kind);
      const lengthBytes = fieldEnd - valueStart;
      const child = hasLength ? CHILDREN[message.kind][number] : undefined;
      const isElements = message.kind === "tensor" && PAYLOAD_FIELDS.includes(number);
      // `encode` writes a payload first, so no field that it would join or replace may precede it.
      const isPayload = isElements && !hasElements && lengthBytes >= MIN_PAYLOAD_BYTES;
      hasElements ||= isElements;
      if (child || isPayload) {
        if (at > runStart) message.runs.push(await this.#keep(runStart, at));
        runStart = fieldEnd;
      }
      if (isPayload) message.payload = { number, offsetBytes: valueStart, lengthBytes };
      if (child) {
        const earlier = child.single && message.children.find((other) => other.number === number);
        const inner = earlier || this.#add(message, child.kind, number);
        const innerDepth = depth + Number(child.kind === "graph");
        this.#checkLimits(innerDepth);
        await this.parse(inner, valueStart, fieldEnd, innerDepth);
      }
      at = fieldEnd;
    }
    if (end > runStart) message.runs.push(await this.#keep(runStart, end));
  }

  #add(parent: Message, kind: Kind, number: number): Message {
    const message = { kind, number, runs: [], children: [] };
    // In front, a single child is found at once however many others there are.
    if (CHILDREN[parent.kind][number]?.single) parent.children.unshift(message);
    else parent.children.push(message);
    return message;
  }

  #checkLimits(depth: number): void {
    const { name } = this.#file;
    if (depth > MAX_NESTED_GRAPHS) {
      throw invalid(
        `${name} has graphs nested more than ${MAX_NESTED_GRAPHS} deep, which is the limit`,
      );
    }
    if (++this.#messages > MAX_MESSAGES) {
      throw invalid(
        `${name} has more than ${MAX_MESSAGES} nodes, attributes and tensors, which is the limit`,
      );
    }
  }

  async #slideTo(at: number): Promise<void> {
    this.#signal?.throwIfAborted();
    const lengthBytes = Math.min(WINDOW_BYTES, this.#file.sizeBytes - at);
    await this.#file.read(this.#reader.buf.subarray(0, lengthBytes), at);
    // Zeros end a varint that the file's end has cut.
    this.#reader.buf.fill(0, lengthBytes, lengthBytes + MAX_HEAD_BYTES);
    [this.#windowStart, this.#windowEnd] = [at, at + lengthBytes];
  }

  #fieldAt(at: number, end: number, kind: Kind) {
    const [reader, file] = [this.#reader, this.#file];
    reader.pos = at - this.#windowStart;
    const tag = this.#varint(at);
    const [number, type] = [tag >>> 3, tag & 7];
    if (number === 0 || tag >= 2 ** 32) throw damaged(file, `byte ${at} starts no field`);
    let lengthBytes = 0;
    if (type === WIRE.bytes) lengthBytes = this.#varint(at);
    else if (type === WIRE.varint) this.#varint(at);
    else if (type === WIRE.fixed32) lengthBytes = 4;
    else if (type === WIRE.fixed64) lengthBytes = 8;
    else throw damaged(file, `byte ${at} starts no field`);

    const valueStart = this.#windowStart + reader.pos;
    const fieldEnd = valueStart + lengthBytes;
    if (fieldEnd <= end) return { number, hasLength: type === WIRE.bytes, valueStart, fieldEnd };
    if (kind !== "model") throw damaged(file, `the field at byte ${at} overruns its ${kind}`);
    throw invalid(
      `${file.name} is cut off, or is not an ONNX model: it ends at byte ${end}, and needs ${fieldEnd}`,
    );
  }

  #varint(at: number): number {
    try {
      return this.#reader.readVarint();
    } catch {
      throw damaged(this.#file, `the field at byte ${at} has a number of more than 64 bits`);
    }
  }

  #keep(start: number, end: number): Uint8Array | Promise<Uint8Array> {
    checkStructure(this.#file, (this.#structureBytes += end - start));
    return start >= this.#windowStart && end <= this.#windowEnd
      ? this.#reader.buf.slice(start - this.#windowStart, end - this.#windowStart)
      : readRange(this.#file, start, end - start);
  }
}

export async function parseModel(file: ModelFile, signal?: AbortSignal): Promise<Message> {
  const model: Message = { kind: "model", number: 0, runs: [], children: [] };
  await new Parser(file, signal).parse(model, 0, file.sizeBytes, 0);
  return model;
}
