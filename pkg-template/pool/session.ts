import { quickMalloc, quickTensor, quickWorkspace } from "#glue";
import {
  checkedBytes,
  checkedFields,
  checkedWishes,
  GUARD,
  RENT_OPTIONS,
  isUint32,
  ZEROED,
  type RentOptions,
  type Wishes,
} from "../core/arguments.js";
import { close, disposerOf, type Resource } from "../core/closing.js";
import type { Lease, Owner } from "../core/core.js";
import { GRANULE_BYTES } from "../core/memories.js";
import {
  leaseFor,
  MALLOC,
  noteFor,
  quickLease,
  REGION,
  rent,
  TENSOR,
  WORKSPACE,
} from "../core/rentals.js";
import type { Entry } from "../core/sites.js";
import { INSPECT } from "../core/symbols.js";
import { acquire } from "../core/waiting.js";
import {
  checkedShape,
  elementCount,
  elementType,
  vectorLength,
  type DType,
  type Shape,
} from "../dtypes.js";
import { invalid } from "../errors.js";
import { checkedLayout, type Layout } from "../plan/layout.js";
import type { Plan } from "../plan/types.js";
import { describe, formatBytes } from "../text.js";
import { Binding } from "./binding.js";
import { rentGroup, type GroupOf, type GroupOptions, type Member } from "./contiguous.js";
import { rentCopy, type DTypeByArrayName, type Source } from "./from.js";
import { OWNER } from "./owners.js";
import { Region } from "./region.js";
import { Tensor } from "./tensor.js";

export interface SessionOptions {
  /** Names the session in errors and reports. */
  label?: string | undefined;
  /** The most that its rentals may take, with their padding and guards. */
  maxBytes?: number | undefined;
}

export interface SessionStats {
  /** Bytes that the session owns, as requested. */
  liveBytes: number;
  peakLiveBytes: number;
  liveCount: number;
  /** What its budget is charged: its rentals with padding and guards. */
  usedBytes: number;
}

export interface AcquireOptions extends RentOptions {
  /** Ends the wait, with the signal's reason. */
  signal?: AbortSignal | undefined;
}

const UINT8 = elementType("uint8");
const WORKSPACE_PAGE_BYTES = 4096;
const GUARD_BYTES = 512;

function wholePages(bytes: number): number {
  return (Math.ceil(bytes / WORKSPACE_PAGE_BYTES) || 1) * WORKSPACE_PAGE_BYTES;
}

function withGuards(bytes: number): number {
  return (Math.ceil(bytes / GUARD_BYTES) + 2) * GUARD_BYTES;
}

function workspaceTensor(lease: Lease, bytes: number): Tensor<"uint8"> {
  const length = wholePages(bytes);
  return new Tensor(lease, UINT8, undefined, length);
}

function tryBind({ core, slot }: Owner, layout: Layout, { alignment, flags }: Wishes): number {
  return core.raw.bind(
    slot,
    layout.sizeBytes,
    layout.pieces,
    Math.max(alignment, layout.alignment),
    flags,
  );
}

/** An owner of rentals. Closing it releases them all. */
export class Session {
  readonly #owner: Owner;

  /** @internal */
  constructor(owner: Owner) {
    this.#owner = owner;
  }

  /** @internal */
  get [OWNER](): Owner {
    return this.#owner;
  }

  /** Unique in its pool, for ever. The root's is 0. */
  get id(): number {
    return this.#owner.id;
  }

  get label(): string | undefined {
    return this.#owner.label;
  }

  get closed(): boolean {
    return this.#owner.closed;
  }

  stats(): SessionStats {
    const owner = this.#owner;
    owner.checkOpen();
    return owner.core.raw.sessionStats(owner.slot) as SessionStats;
  }

  /** An uninitialised tensor. */
  empty<D extends DType>(dtype: D, shape: Shape, options?: RentOptions): Tensor<D> {
    const owner = this.#owner;
    const type = elementType(dtype);
    const vector = vectorLength(shape);
    const dims = vector < 0 ? checkedShape(shape) : undefined;
    const length = dims === undefined ? vector : elementCount(dims);
    const bytes = length * type.bytes;
    const isPlain = options === undefined && bytes <= 0xffff_ffff && !owner.closed;
    const packed = isPlain ? quickTensor(owner.core.address, owner.slot, bytes) : 0;
    const lease =
      packed > 0
        ? quickLease(owner, packed)
        : rent(owner, TENSOR, bytes, checkedWishes(options), this.empty);
    return new Tensor(lease, type, dims, length);
  }

  /** A tensor of zeros. */
  zeros<D extends DType>(dtype: D, shape: Shape, options?: RentOptions): Tensor<D> {
    const [type, dims, wishes] = [elementType(dtype), checkedShape(shape), checkedWishes(options)];
    const length = elementCount(dims);
    const zeroed = { ...wishes, flags: wishes.flags | ZEROED };
    return new Tensor(
      rent(this.#owner, TENSOR, length * type.bytes, zeroed, this.zeros),
      type,
      dims,
      length,
    );
  }

  /** A copy of a typed array, which may be a view of this pool. With no shape it is a vector. */
  from<S extends Source>(
    source: S,
    shape?: Shape,
    options?: RentOptions,
  ): Tensor<DTypeByArrayName[S[typeof Symbol.toStringTag]]> {
    return rentCopy(this.#owner, source, shape, options, this.from) as never;
  }

  /** Scratch space of whole 4096-byte pages, one at least, which are cached when released. */
  workspace(bytes: number, options?: RentOptions): Tensor<"uint8"> {
    const owner = this.#owner;
    const isPlain = options === undefined && isUint32(bytes) && !owner.closed;
    const packed = isPlain ? quickWorkspace(owner.core.address, owner.slot, bytes) : 0;
    const lease =
      packed > 0
        ? quickLease(owner, packed)
        : this.#rentBytes(WORKSPACE, bytes, options, this.workspace);
    return workspaceTensor(lease, bytes);
  }

  /** A bare address, unique and never 0, for `pool.free`. It never moves. */
  malloc(bytes: number, options?: RentOptions): number {
    const owner = this.#owner;
    if (options === undefined && isUint32(bytes) && !owner.closed) {
      const granule = quickMalloc(owner.core.address, owner.slot, bytes);
      if (granule !== 0) return granule * GRANULE_BYTES;
    }
    const { id } = this.#rentBytes(MALLOC, bytes, options, this.malloc);
    return owner.core.raw.offset(id);
  }

  /** Uninitialised tensors, in order in one run of memory. They are released one by one. */
  contiguous<const Members extends readonly Member[]>(
    members: Members,
    options?: GroupOptions,
  ): GroupOf<Members> {
    return rentGroup(this.#owner, members, options, this.contiguous) as never;
  }

  /** A bump area of `bytes`, rounded up to 512. */
  region(bytes: number, options?: RentOptions): Region {
    return new Region(this.#rentBytes(REGION, bytes, options, this.region), bytes);
  }

  /** All the memory of a plan: one block, or else its pieces in separate holes, or else nothing. */
  bind(plan: Plan, options?: RentOptions): Binding {
    const owner = this.#owner;
    const [layout, wishes] = [checkedLayout(plan), checkedWishes(options)];
    const note = noteFor(wishes.label, owner.core.site(this.bind));
    owner.checkOpen();
    return new Binding(
      leaseFor(tryBind(owner, layout, wishes), owner, layout.sizeBytes, note),
      layout,
    );
  }

  /** `bind(plan)` or `workspace(bytes)`, as soon as there is room: first come, first served. */
  acquire(plan: Plan, options?: AcquireOptions): Promise<Binding>;
  acquire(bytes: number, options?: AcquireOptions): Promise<Tensor<"uint8">>;
  acquire(planOrBytes: Plan | number, options?: AcquireOptions): Promise<Binding | Tensor<"uint8">>;
  async acquire(
    wanted: Plan | number,
    options?: AcquireOptions,
  ): Promise<Binding | Tensor<"uint8">> {
    const owner = this.#owner;
    const layout = typeof wanted === "object" ? checkedLayout(wanted) : undefined;
    const bytes = layout?.sizeBytes ?? checkedBytes(wanted, "bytes");
    const { signal } = checkedFields(options, "options");
    if (signal !== undefined && !(signal instanceof AbortSignal)) {
      throw invalid(`signal must be an AbortSignal; got ${describe(signal)}`);
    }
    const wishes = checkedWishes(options, [...RENT_OPTIONS, "signal"]);
    const isGuarded = owner.core.debug || (wishes.flags & GUARD) !== 0;
    const dataBytes = layout ? bytes : wholePages(bytes);
    const lease = await acquire({
      owner,
      bytes,
      leastBytes: isGuarded ? withGuards(dataBytes) : dataBytes,
      signal,
      note: noteFor(wishes.label, owner.core.site(this.acquire)),
      attempt: () =>
        layout
          ? tryBind(owner, layout, wishes)
          : owner.core.raw.rent(owner.slot, WORKSPACE, bytes, wishes.alignment, wishes.flags),
    });
    return layout ? new Binding(lease, layout) : workspaceTensor(lease, bytes);
  }

  /** Adopts a resource, to dispose of it at `close()`. A closed session does so now, and throws. */
  use<R extends Resource>(resource: R): R {
    const owner = this.#owner;
    const dispose = disposerOf(resource);
    if (owner.closing) {
      const error = owner.closedError();
      try {
        dispose.call(resource);
      } catch (cause) {
        error.cause = cause;
      }
      throw error;
    }
    (owner.adopted ??= new Set()).add(resource);
    return resource;
  }

  /** Undoes `use`. A resource that was not adopted is returned all the same. */
  disown<R extends Resource>(resource: R): R {
    this.#owner.checkOpen();
    this.#owner.adopted?.delete(resource);
    return resource;
  }

  /**
   * Disposes of adopted resources, newest first, then releases all that the session owns. It always
   * completes, and then throws the first error. A second call does nothing.
   */
  close(): void {
    const owner = this.#owner;
    if (owner.id === 0 && !owner.closing) {
      throw invalid("the root session is closed only by pool.dispose()");
    }
    close(owner, owner.core.site(this.close));
  }

  [Symbol.dispose](): void {
    const owner = this.#owner;
    if (owner.id !== 0) close(owner, owner.core.site(this[Symbol.dispose]));
  }

  toString(): string {
    const { name } = this.#owner;
    const stats = this.closed ? undefined : this.stats();
    const state = stats
      ? `${formatBytes(stats.liveBytes)} live in ${stats.liveCount} rentals`
      : "closed";
    return `${this.id === 0 ? "Session 0, the root" : `S${name.slice(1)}`} (${state})`;
  }

  /** @internal */
  [INSPECT](): string {
    return this.toString();
  }

  #rentBytes(kind: number, bytes: unknown, options: unknown, entry: Entry): Lease {
    return rent(this.#owner, kind, checkedBytes(bytes, "bytes"), checkedWishes(options), entry);
  }
}
