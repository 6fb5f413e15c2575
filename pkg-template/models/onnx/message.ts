/** A protobuf message, parsed only as far as the rewriter needs, and its encoding. */
import { PbfReader, PbfWriter } from "pbf";
import type { ModelFile } from "../../io/file.js";
import type { Kind } from "./schema.js";

export const WIRE = { varint: 0, fixed64: 1, bytes: 2, fixed32: 5 } as const;

export interface Message {
  readonly kind: Kind;
  /** Its field in the message that holds it. */
  readonly number: number;
  /** Runs of whole fields, as they were stored. */
  runs: Uint8Array[];
  children: Message[];
  /** A tensor's elements, which were passed over and are still in the file. */
  payload?: Payload | undefined;
}

export interface Payload {
  readonly number: number;
  readonly offsetBytes: number;
  readonly lengthBytes: number;
}

export interface Field {
  readonly number: number;
  /** A varint, or the contents of a field that has a length. */
  readonly value: number | Uint8Array;
  /** All of the field, as it was stored. */
  readonly stored: Uint8Array;
}

/** Those fields of `runs` that have one of the `numbers`. */
export function* fieldsIn(runs: Uint8Array[], ...numbers: number[]): Generator<Field> {
  for (const run of runs) {
    const reader = new PbfReader(run);
    while (reader.pos < run.length) {
      const start = reader.pos;
      const number = reader.nextField();
      const { type } = reader;
      let value;
      if (!numbers.includes(number)) reader.skip(type);
      else if (type === WIRE.varint) value = reader.readVarint(true);
      else if (type === WIRE.bytes) value = reader.readBytes();
      else reader.skip(type);
      if (reader.pos > run.length) throw new RangeError("a field runs past the end of its message");
      if (value !== undefined) yield { number, value, stored: run.subarray(start, reader.pos) };
    }
  }
}

export function allBytes(runs: Uint8Array[], number: number): Uint8Array[] {
  const values = Array.from(fieldsIn(runs, number), ({ value }) => value);
  return values.filter((value) => value instanceof Uint8Array);
}

/** Of a field that is given twice, the last one counts. */
export function lastBytes(runs: Uint8Array[], number: number): Uint8Array {
  return allBytes(runs, number).at(-1) ?? new Uint8Array();
}

export function lastVarint(runs: Uint8Array[], number: number): number {
  let last = 0;
  for (const { value } of fieldsIn(runs, number)) if (typeof value === "number") last = value;
  return last;
}

export function written(write: (writer: PbfWriter) => void): Uint8Array {
  const writer = new PbfWriter();
  write(writer);
  return writer.finish();
}

export function bytesField(number: number, bytes: Uint8Array): Uint8Array {
  return written((writer) => writer.writeBytesField(number, bytes));
}

/** Puts `replace(field)` in the place of each field that has one of the `numbers`. */
export function replaceFields(
  message: Message,
  numbers: number[],
  replace: (field: Field) => Uint8Array[],
): void {
  message.runs = message.runs.flatMap((run) => {
    const pieces: Uint8Array[] = [];
    let doneBytes = 0;
    for (const field of fieldsIn([run], ...numbers)) {
      const start = field.stored.byteOffset - run.byteOffset;
      pieces.push(run.subarray(doneBytes, start), ...replace(field));
      doneBytes = start + field.stored.length;
    }
    return [...pieces, run.subarray(doneBytes)].filter(({ length }) => length > 0);
  });
}

export function childrenOf(message: Message, number: number): Message[] {
  return message.children.filter((child) => child.number === number);
}

/** The messages of that kind below `message`, but not those below one of them. */
export function nearest(message: Message, kind: Kind): Message[] {
  return message.children.flatMap((child) => (child.kind === kind ? child : nearest(child, kind)));
}

/** The stored form of `root`, with the payloads that it still has read from `file`. */
export async function encode(root: Message, file: ModelFile): Promise<Uint8Array<ArrayBuffer>> {
  const pieces: (Uint8Array | Payload)[] = [];
  const heads = new PbfWriter();
  const head = (number: number, lengthBytes: number): Uint8Array => {
    const start = heads.pos;
    heads.writeTag(number, WIRE.bytes);
    heads.writeVarint(lengthBytes);
    return heads.buf.subarray(start, heads.pos);
  };
  let sizeBytes = 0;
  const prepend = (piece: Uint8Array | Payload): void => {
    pieces.push(piece);
    sizeBytes += piece instanceof Uint8Array ? piece.length : piece.lengthBytes;
  };
  // Back to front, so that a message's length is known when its head is due.
  const visit = ({ runs, children, payload }: Message): void => {
    for (let index = children.length; index-- > 0;) {
      const endBytes = sizeBytes;
      visit(children[index]);
      prepend(head(children[index].number, sizeBytes - endBytes));
    }
    for (let index = runs.length; index-- > 0;) prepend(runs[index]);
    if (payload) [payload, head(payload.number, payload.lengthBytes)].forEach(prepend);
  };
  visit(root);

  const bytes = new Uint8Array(sizeBytes);
  let at = 0;
  for (const piece of pieces.reverse()) {
    if (piece instanceof Uint8Array) {
      bytes.set(piece, at);
      at += piece.length;
    } else {
      await file.read(bytes.subarray(at, (at += piece.lengthBytes)), piece.offsetBytes);
    }
  }
  return bytes;
}
