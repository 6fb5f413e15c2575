import { checkedBytes, checkedLabel, checkedOptions } from "../base/arguments.js";
import {
  byteLengthOf,
  checkedShape,
  elementCount,
  elementType,
  type DType,
  type ElementType,
  type Shape,
} from "../base/dtypes.js";
import { invalid, TensorHeapError } from "../base/errors.js";
import { checkedSignal } from "../base/signals.js";
import type { Entry } from "../base/sites.js";
import { INSPECT } from "../base/symbols.js";
import { formatBytes, quote } from "../base/text.js";
import type { Owner } from "../bridge/core.js";
import { noteFor } from "../bridge/rentals.js";
import { MappedBytes } from "./mapped-bytes.js";
import { Job, Reader } from "./mapped-files.js";
import { Gathering, type Table } from "./mapped-gather.js";
import { MappedPin } from "./mapped-pin.js";
import type { ReadOptions } from "./read-from.js";
import type { Tensor } from "./tensor.js";

/** Which bytes of a file `session.map` takes, and as what. */
export interface MapOptions<D extends DType = DType> {
  /** Where the first byte is in the file. It may be past 4 GiB, and need not be aligned. */
  offset: number;
  dtype: D;
  shape: Shape;
  /** Names the tensor in errors and reports. At most 1,024 characters. */
  label?: string | undefined;
}

const BYTES = Symbol("bytes");

/**
 * A tensor in a file, whose bytes are in the pool only while there is room. They are read when it is
 * pinned, and stay until the pool or its session would pass its `maxBytes`.
 */
export class MappedTensor<D extends DType = DType> {
  readonly shape: Shape;
  readonly #type: ElementType;
  readonly #bytes: MappedBytes;
  /** What `session.map` gave, if this came from `rows`. */
  readonly #whole: MappedTensor<D> | undefined;
  readonly #firstRow: number;
  /** What `rows` gave, by first row and count. */
  #parts: Map<string, MappedTensor<D>> | undefined;
  #knownTable: Table | undefined;
  #isReleased = false;

  /** @internal */
  constructor(
    bytes: MappedBytes,
    type: ElementType,
    shape: number[],
    whole?: MappedTensor<D>,
    firstRow = 0,
  ) {
    this.shape = Object.freeze(shape);
    this.#type = type;
    this.#bytes = bytes;
    this.#whole = whole;
    this.#firstRow = firstRow;
  }

  get dtype(): D {
    return this.#type.dtype as D;
  }

  get byteLength(): number {
    return this.#bytes.byteLength;
  }

  get label(): string | undefined {
    return this.#bytes.lease.note?.label;
  }

  /** Whether this handle is dead. Never throws. */
  get released(): boolean {
    return this.#isReleased || this.#bytes.lease.isDead;
  }

  /** Whether a pin would read nothing now. */
  get resident(): boolean {
    return !this.#isReleased && this.#bytes.isResident;
  }

  /**
   * Pins the bytes, reading them if they are not resident, which needs the file's `readSync`. Like
   * a rental it may grow the memory and evict others, so pin all operands before you take `data`.
   */
  pin(): MappedPin<D> {
    const pin = new MappedPin<D>(this.#bytes, this.#type, true);
    this[BYTES].pin();
    return pin;
  }

  /**
   * `pin()`, where reads are asynchronous. To read ahead, call it early, and either keep the pin
   * until the bytes are used or release it at once. Calls for the same bytes share one read.
   */
  async load(options?: ReadOptions): Promise<MappedPin<D>> {
    const signal = signalIn(options);
    await this[BYTES].load(signal);
    return new MappedPin(this.#bytes, this.#type, false);
  }

  /**
   * `count` rows of the first axis, as a mapped tensor that is read and evicted by itself. The same
   * range gives the same tensor, which ends with the one that `session.map` gave.
   */
  rows(first: number, count: number): MappedTensor<D> {
    const end = checkedBytes(first, "first") + checkedBytes(count, "count");
    const { rowCount, rowBytes } = this.#table();
    if (end > rowCount) {
      throw invalid(`rows ${first} to ${end} pass the end of ${this.#bytes.name}, at ${rowCount}`);
    }
    const whole = this.#whole ?? this;
    const [firstRow, bytes] = [this.#firstRow + first, whole.#bytes];
    const key = `${firstRow},${count}`;
    let part = (whole.#parts ??= new Map<string, MappedTensor<D>>()).get(key);
    if (part === undefined) {
      const { owner, note } = bytes.lease;
      const offset = bytes.fileOffset + firstRow * rowBytes;
      const own =
        count === whole.shape[0]
          ? bytes
          : new MappedBytes(owner, bytes.reader, offset, count * rowBytes, note, bytes);
      part = new MappedTensor(own, this.#type, [count, ...this.shape.slice(1)], whole, firstRow);
      whole.#parts.set(key, part);
    }
    return part;
  }

  /**
   * Copies the rows at `indices` into `tensor`, which has this dtype and exactly their size. It keeps
   * nothing, so an embedding table need never be resident.
   */
  async gather(
    indices: ArrayLike<number | bigint>,
    tensor: Tensor,
    options?: ReadOptions,
  ): Promise<void> {
    const signal = signalIn(options);
    await new Gathering(this.#table(), indices, tensor).copy(signal);
  }

  /** `gather` without waiting, which needs the file's `readSync`. */
  gatherSync(indices: ArrayLike<number | bigint>, tensor: Tensor): void {
    new Gathering(this.#table(), indices, tensor).copySync();
  }

  /** Unmaps it, as closing its session does. Pinned bytes stay until their last pin ends. */
  release(): void {
    this.#release(this.release);
  }

  /** `release()`, unless it is dead. */
  [Symbol.dispose](): void {
    if (!this.released) this.#release(this[Symbol.dispose]);
  }

  toString(): string {
    const label = this.label === undefined ? "" : ` ${quote(this.label)}`;
    const state = this.released ? "released" : this.resident ? "resident" : "not resident";
    return `MappedTensor${label} ${this.dtype}[${this.shape.join(", ")}] (${formatBytes(this.byteLength)}, ${state})`;
  }

  /** @internal */
  [INSPECT](): string {
    return this.toString();
  }

  /**
   * Throws if it is dead.
   * @internal
   */
  get [BYTES](): MappedBytes {
    this.#bytes.checkLive();
    if (!this.#isReleased) return this.#bytes;
    throw new TensorHeapError(
      "USE_AFTER_RELEASE",
      `these rows of ${this.#bytes.name} were released`,
    );
  }

  #table(): Table {
    const bytes = this[BYTES];
    if (this.#knownTable) return this.#knownTable;
    const [rowCount, ...rowShape] = this.shape;
    const rowLength = elementCount(rowShape);
    if (rowCount === undefined) throw invalid(`${bytes.name} is a scalar, which has no rows`);
    if ((rowLength * this.#type.bits) % 8 !== 0) {
      throw invalid(`the rows of ${bytes.name} are not whole bytes`);
    }
    const rowBytes = byteLengthOf(this.#type, rowLength);
    return (this.#knownTable = { bytes, dtype: this.dtype, rowCount, rowBytes });
  }

  #release(entry: Entry): void {
    const [bytes, whole] = [this[BYTES], this.#whole];
    if (whole === undefined || bytes !== whole.#bytes) {
      const parts = Array.from(this.#parts?.values() ?? [], (part) => part.#bytes);
      bytes.unmap(parts, bytes.lease.owner.core.site(entry));
    }
    this.#isReleased = true;
    this.#parts = undefined;
    if (whole) whole.#parts?.delete(`${this.#firstRow},${this.shape[0]}`);
  }
}

function signalIn(options: unknown): AbortSignal | undefined {
  return checkedSignal(checkedOptions(options, ["signal"]).signal);
}

/** @internal */
export function mapTensor<D extends DType>(
  owner: Owner,
  file: unknown,
  options: unknown,
  site: string | undefined,
): MappedTensor<D> {
  const reader = Reader.of(file);
  const fields = checkedOptions(options, ["offset", "dtype", "shape", "label"]);
  const offset = checkedBytes(fields.offset, "offset");
  const [type, shape] = [elementType(fields.dtype), checkedShape(fields.shape)];
  const label = checkedLabel(fields.label);
  const byteLength = byteLengthOf(type, elementCount(shape));
  const { name, sizeBytes = Number.MAX_SAFE_INTEGER } = reader;
  if (offset + byteLength > sizeBytes) {
    throw invalid(
      `the tensor would end at byte ${offset + byteLength}, past the end of ${name} at ${sizeBytes}`,
    );
  }
  const bytes = new MappedBytes(owner, reader, offset, byteLength, noteFor(label, site));
  return new MappedTensor(bytes, type, shape);
}

/**
 * Says that these are pinned next, in this order. Those that are resident count as just used, the
 * furthest first, so they are evicted last. It reads nothing.
 * @internal
 */
export function willNeed(tensors: readonly MappedTensor[]): void {
  for (const tensor of [...tensors].reverse()) if (tensor.resident) tensor.pin().release();
}

/**
 * Says that rows will be copied out of it, so that the memory does not grow ahead to hold it whole.
 * @internal
 */
export function willGather(tensor: MappedTensor): void {
  if (!tensor.released) tensor[BYTES].noteTable();
}

/** @internal */
export function ownerOfMapped(tensor: MappedTensor): Owner {
  return tensor[BYTES].lease.owner;
}

/** @internal */
export function canReadSync(tensor: MappedTensor): boolean {
  return tensor[BYTES].reader.canReadSync;
}

/** @internal */
export function prefersAsync(tensor: MappedTensor): boolean {
  return tensor[BYTES].reader.prefersAsync;
}

/**
 * Fills `target`, which lies outside the pool, from `byteOffset` of the tensor. It keeps nothing.
 * @internal
 */
export function readRangeSync(tensor: MappedTensor, target: Uint8Array, byteOffset: number): void {
  bytesHolding(tensor, byteOffset + target.length).copySync(
    () => target,
    byteOffset,
    "an asynchronous read",
  );
}

/** @internal */
export async function readRange(
  tensor: MappedTensor,
  target: Uint8Array,
  byteOffset: number,
): Promise<void> {
  const [bytes, job] = [bytesHolding(tensor, byteOffset + target.length), new Job()];
  job.follow(bytes.copy(() => target, byteOffset, job));
  await bytes.wait(job, undefined).finally(() => job.end());
}

function bytesHolding(tensor: MappedTensor, endByte: number): MappedBytes {
  if (endByte <= tensor.byteLength) return tensor[BYTES];
  throw invalid(`the range would end at byte ${endByte} of a tensor of ${tensor.byteLength} bytes`);
}
