import type { RawPool } from "#glue";
import {
  checkedBytes,
  checkedFlag,
  checkedLabel,
  checkedOptions,
  isUint32,
} from "../base/arguments.js";
import type { Lease, Note, Owner } from "../bridge/core.js";
import { addressOf, checkTarget, leaseFor, noteFor, quickId, quickPtr } from "../bridge/rentals.js";
import {
  byteLengthOf,
  checkedShape,
  elementCount,
  elementType,
  type DataOf,
  type DType,
  type ElementType,
  type Shape,
} from "../base/dtypes.js";
import { invalid } from "../base/errors.js";
import { describe } from "../base/text.js";
import { quick } from "../bridge/wasm/quick.js";
import { Handle } from "./handle.js";
import { ownerOf, type AnySession } from "./owners.js";
import { FOLLOW_TABLE, Tensor } from "./tensor.js";
import { PageTable } from "./borrowed.js";

export interface PagedOptions {
  /** The rows in one page: 8 by default. On average half of the last page is unused. */
  rowsPerPage?: number | undefined;
  /** Names the cache, its pages and its forks in errors and reports. */
  label?: string | undefined;
  /** Surrounds each page, and the page table, with guards. */
  guard?: boolean | undefined;
}

/**
 * What a cache has in common with its forks.
 * @internal
 */
export interface Rows {
  readonly type: ElementType;
  readonly shape: Shape;
  readonly bytes: number;
  readonly perPage: number;
}

const OPTIONS = ["rowsPerPage", "label", "guard"];

function addressType({ core }: Owner): ElementType {
  return elementType(core.isMemory64 ? "uint64" : "uint32");
}

/** A list for the ids of the pages and tables that a call rents, if they will be needed. */
function idListFor({ core }: Owner, note: Note | undefined): number[] | undefined {
  return note !== undefined || core.watchers.size > 0 ? [] : undefined;
}

function takeUp(ids: number[] | undefined, owner: Owner, note: Note | undefined): void {
  for (const id of ids ?? []) leaseFor(id, owner, note);
}

/** Makes a cache or a fork, which comes with a table. */
function leaseCache(
  owner: Owner,
  note: Note | undefined,
  call: (raw: RawPool, ids: number[] | undefined) => number,
): Lease {
  const ids = idListFor(owner, note);
  const id = owner.core.gateway.change(owner, (raw) => call(raw, ids));
  takeUp(ids, owner, note);
  return leaseFor(id, owner, note);
}

/** @internal */
export function rentPaged<D extends DType>(
  owner: Owner,
  dtype: D,
  rowShape: unknown,
  options: unknown,
  site: string | undefined,
): PagedCache<D> {
  const [type, shape] = [elementType(dtype), Object.freeze(checkedShape(rowShape))];
  const { rowsPerPage: perPage = 8, label, guard } = checkedOptions(options, OPTIONS);
  if (!isUint32(perPage) || perPage === 0) {
    throw invalid(
      `rowsPerPage must be a whole number from 1 to 2^32 - 1; got ${describe(perPage)}`,
    );
  }
  const isGuarded = checkedFlag(guard, "guard");
  const note = noteFor(checkedLabel(label), site);
  const bytes = byteLengthOf(type, elementCount(shape));
  owner.checkOpen();
  const lease = leaseCache(owner, note, (raw, ids) =>
    raw.paged(owner.slot, bytes, perPage, addressType(owner).bytes, isGuarded, ids),
  );
  return new PagedCache(lease, { type, shape, bytes, perPage }, 0, 0);
}

/**
 * A list of equal rows that grows by whole pages, such as a conversation's keys and values.
 *
 * Each page starts at a multiple of 64, and its rows follow each other without padding. Pages never
 * move, even in a pool that compacts. Only `pageTable` and the methods throw on a dead cache.
 */
export class PagedCache<D extends DType = DType> extends Handle {
  readonly #rows: Rows;
  #length: number;
  #firstRow: number;
  /**
   * The length that the ledger knows. An append claims all of a new page, as zeros, so that those
   * which follow need no call. The spare rows are given back before a fork or a pin.
   */
  #claimed: number;
  /** The table's address, or -1 if the ledger must be asked. */
  #tablePtr = -1;
  /** Made when it is first asked for. */
  #table: Tensor<"uint32" | "uint64"> | undefined = undefined;

  /** @internal */
  constructor(lease: Lease, rows: Rows, firstRow: number, length: number) {
    super(lease, "Paged cache");
    this.#rows = rows;
    this.#firstRow = firstRow;
    this.#length = this.#claimed = length;
  }

  get dtype(): D {
    return this.#rows.type.dtype as D;
  }

  get rowShape(): Shape {
    return this.#rows.shape;
  }

  /** The size of a row, which is also the distance between the rows of a page. */
  get rowBytes(): number {
    return this.#rows.bytes;
  }

  get rowsPerPage(): number {
    return this.#rows.perPage;
  }

  /** The first row that {@link dropBefore} has not let go of. It is a multiple of `rowsPerPage`. */
  get firstRow(): number {
    return this.#firstRow;
  }

  /** The number of rows, with those that were dropped. */
  get length(): number {
    return this.#length;
  }

  /**
   * The address of each page from `firstRow` on, for kernels: `uint32`, or `uint64` with `memory64`.
   * It is always the same tensor, and follows the cache. **Read its `ptr` again after `append` and
   * `dropBefore`.** It cannot be released, resized, viewed or shared.
   *
   * Its `pin()` keeps the table and every page, even if the session closes. Until that ends,
   * `append`, `truncate` and `dropBefore` are `INVALID_ARGUMENT`.
   */
  get pageTable(): Tensor<"uint32" | "uint64"> {
    const lease = this.liveLease();
    if (this.#table !== undefined) return this.#table;
    const tenure = new PageTable(lease, () => this.#unclaim());
    const table = new Tensor<"uint32" | "uint64">(tenure, addressType(lease.owner), undefined, 0);
    table[FOLLOW_TABLE](this.#tableAddress(), this.#pagesFor(this.#length));
    return (this.#table = table);
  }

  /**
   * Adds `count` rows of zeros, or throws and adds none. Returns the index of the first. If the
   * last page is partly filled and a fork holds it too, this cache first takes a copy of that page.
   */
  append(count = 1): number {
    const first = this.#length;
    const lease = this.liveLease();
    const length = first + (isUint32(count) ? count : checkedBytes(count, "count"));
    lease.owner.core.gateway.checkIdle();
    if (length <= this.#claimed) this.#length = length;
    else if (!this.#claimQuickly(lease, length)) this.#claim(lease, length);
    return first;
  }

  /**
   * A row's elements, not a copy. Forks see what is written to a page that they share. **Read this
   * again after every rental or append,** which can detach a typed array that was kept.
   */
  row(index: number): DataOf[D] {
    const { owner, id } = this.liveLease();
    if (!Number.isInteger(index) || index < this.#firstRow || index >= this.#length) {
      throw invalid(`there is no row ${describe(index)}: ${this.#holding()}`);
    }
    const { type, bytes } = this.#rows;
    const ptr = owner.core.gateway.call((raw) => raw.rowOffset(id, index));
    return new type.View(owner.core.host.buffer(ptr + bytes), ptr, bytes / type.bytes) as DataOf[D];
  }

  /** Keeps the first `length` rows, and lets go of the pages beyond them. It must be `firstRow` or more. */
  truncate(length: number): void {
    const lease = this.liveLease();
    if (checkedBytes(length, "length") > this.#length || length < this.#firstRow) {
      throw invalid(`cannot truncate to ${length} rows: ${this.#holding()}`);
    }
    this.#truncate(lease, length);
  }

  /**
   * Lets go of the pages that lie wholly before row `index`, which is at most `length`. This is how
   * a cache keeps a sliding window. The other rows keep their indices and addresses, `length` stays
   * as it is, and forks keep their pages. `firstRow` and `pageTable` move on.
   */
  dropBefore(index: number): void {
    const { owner, id } = this.liveLease();
    if (checkedBytes(index, "index") > this.#length) {
      throw invalid(`cannot drop the rows before ${index}: ${this.#holding()}`);
    }
    owner.core.gateway.change(
      owner,
      (raw) => raw.dropBefore(id, index),
      0,
      () => {
        this.#firstRow = Math.max(this.#firstRow, index - (index % this.#rows.perPage));
        this.#tablePtr = -1;
        this.#follow(this.#length, this.#claimed);
      },
    );
  }

  /** A cache in `session` with the same rows, in the same pages. It outlives this one. */
  fork(session: AnySession): PagedCache<D> {
    const target = ownerOf(session);
    const note = noteFor(this.label, this.site(this.fork));
    const origin = this.liveLease();
    checkTarget(origin, target);
    this.#unclaim();
    const lease = leaseCache(target, note, (raw, ids) => raw.fork(origin.id, target.slot, ids));
    return new PagedCache(lease, this.#rows, this.#firstRow, this.#length);
  }

  /** @internal */
  protected override get extent(): string {
    return `${this.#length} rows of ${this.dtype}[${this.rowShape.join(", ")}]`;
  }

  #holding(): string {
    const dropped = this.#firstRow > 0 ? `, and has dropped the first ${this.#firstRow}` : "";
    return `the cache has ${this.#length} rows${dropped}`;
  }

  /** Appends up to `length` rows, if that takes one new page and the ledger has it at hand. */
  #claimQuickly(lease: Lease, length: number): boolean {
    const { core } = lease.owner;
    const { bytes, perPage } = this.#rows;
    if (length > this.#claimed + perPage) return false;
    core.gateway.checkReady();
    const page = quick.quickPage(core.address, lease.id);
    if (page === 0) return false;
    // A quick call cannot reach the memory, so the page and the table are written here.
    core.host.zero(quickPtr(page), Math.ceil((bytes * perPage) / 8) * 8);
    const entry = this.#tableAddress() + this.#pagesFor(this.#claimed) * (core.isMemory64 ? 8 : 4);
    core.host.writeWord(entry, quickPtr(page));
    if (core.isMemory64) core.host.writeWord(entry + 4, quickPtr(page) / 2 ** 32);
    if (lease.note !== undefined) core.notes[quickId(page)] = lease.note;
    this.#follow(length, this.#claimed + perPage);
    return true;
  }

  /** Appends up to `length` rows. */
  #claim({ owner, id, note }: Lease, length: number): void {
    const { bytes, perPage } = this.#rows;
    // Claiming the rest of a page again after each `truncate` would zero it over and over.
    const hasNewPage = this.#pagesFor(length) > this.#pagesFor(this.#claimed);
    const claimed = hasNewPage ? Math.ceil(length / perPage) * perPage : length;
    const count = claimed - this.#claimed;
    const ids = idListFor(owner, note);
    owner.core.gateway.change(
      owner,
      (raw) => raw.append(id, count, ids),
      Math.max(Math.floor(count / perPage), 1) * perPage * bytes,
      () => {
        this.#tablePtr = -1;
        this.#follow(length, claimed);
        takeUp(ids, owner, note);
      },
    );
  }

  #unclaim(): void {
    if (this.#claimed > this.#length) this.#truncate(this.liveLease(), this.#length);
  }

  #truncate({ owner, id }: Lease, length: number): void {
    owner.core.gateway.change(
      owner,
      (raw) => raw.truncate(id, length),
      0,
      () => this.#follow(length, length),
    );
  }

  #tableAddress(): number {
    if (this.#tablePtr < 0) this.#tablePtr = addressOf(this.liveLease());
    return this.#tablePtr;
  }

  /** The pages that the cache holds at this length. */
  #pagesFor(length: number): number {
    return Math.ceil((length - this.#firstRow) / this.#rows.perPage);
  }

  /** Follows a change that the ledger has made. */
  #follow(length: number, claimed: number): void {
    this.#length = length;
    this.#claimed = claimed;
    this.#table?.[FOLLOW_TABLE](this.#tableAddress(), this.#pagesFor(length));
  }
}
