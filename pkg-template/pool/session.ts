import { Kind } from "#glue";
import {
  checkedBytes,
  checkedFields,
  checkedWishes,
  RENT_OPTIONS,
  isUint32,
  labelAlone,
  type RentOptions,
} from "../base/arguments.js";
import { close, disposerOf, type Resource } from "./closing.js";
import type { Lease, Owner } from "../bridge/core.js";
import { GRANULE_BYTES } from "../base/memories.js";
import {
  addressOf,
  blockCheck,
  blockCall,
  leaseFor,
  noteFor,
  rent,
  rentBy,
} from "../bridge/rentals.js";
import { checkedSignal } from "../base/signals.js";
import type { Entry } from "../base/sites.js";
import { INSPECT } from "../base/symbols.js";
import { waitFor } from "./waiting.js";
import {
  byteLengthOf,
  checkedShape,
  elementCount,
  elementType,
  vectorLength,
  type DType,
  type Shape,
} from "../base/dtypes.js";
import { invalid } from "../base/errors.js";
import { checkedLayout } from "../plan/layout.js";
import type { Plan } from "../plan/types.js";
import { counted, describe, formatBytes } from "../base/text.js";
import { quick } from "../bridge/wasm/quick.js";
import { Binding } from "./binding.js";
import { bindingCheck, bindingCall } from "./binding-calls.js";
import { rentGroup, type GroupOf, type GroupOptions, type Member } from "./contiguous.js";
import { rentCopy, type DTypeOf, type FromOptions, type Source } from "./from.js";
import { mapTensor, type MapOptions, type MappedTensor } from "./mapped.js";
import type { MappedFile } from "./mapped-files.js";
import { OWNER, type AnySession } from "./owners.js";
import { rentPaged, type PagedCache, type PagedOptions } from "./paged.js";
import { Region } from "./region.js";
import { Whole } from "./counted.js";
import { RENT_QUICKLY, SHARE, Tensor } from "./tensor.js";

export interface SessionOptions {
  /** Names the session in errors and reports. */
  label?: string | undefined;
  /** The most that its rentals, with their padding and guards, and its mapped bytes may take. */
  maxBytes?: number | undefined;
  /** An abort closes the session. Later uses then throw an error whose `cause` is the reason. */
  signal?: AbortSignal | undefined;
}

export interface SessionStats {
  /** Bytes that the session owns, as requested. */
  liveBytes: number;
  peakLiveBytes: number;
  liveCount: number;
  /** Its rentals with padding and guards. Its budget is charged these and `mappedBytes`. */
  usedBytes: number;
  /** Its mapped bytes that are resident, pinned or not. */
  mappedBytes: number;
  /** What has been read for its mapped tensors so far. */
  readBytes: number;
}

export interface AcquireOptions extends RentOptions {
  /** Ends the wait, with its reason. It may be another frame's, and many requests may share it. */
  signal?: AbortSignal | undefined;
}

const UINT8 = elementType("uint8");

/** Rounds up to one page of 4096 bytes or more, without a division. */
function wholePages(bytes: number): number {
  return bytes + (-bytes & 4095) || 4096;
}

function workspaceTensor(lease: Lease | undefined, bytes: number): Tensor<"uint8"> {
  const length = wholePages(bytes);
  return new Tensor(lease && new Whole(lease), UINT8, undefined, length);
}

/**
 * An owner of rentals. Closing it releases them all.
 *
 * Most programs need only {@link empty}, {@link zeros} and {@link from}. For a model's weights use
 * {@link map}, and for a cache that grows, {@link paged}. The other kinds of rental serve those who
 * write a runtime.
 */
export class Session implements AnySession {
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
    return owner.core.gateway.call((raw) => raw.sessionStats(owner.slot) as SessionStats);
  }

  /** An uninitialised tensor: it holds whatever an earlier rental left there. */
  empty<D extends DType>(dtype: D, shape: Shape, options?: RentOptions): Tensor<D> {
    const owner = this.#owner;
    const type = elementType(dtype);
    const vector = vectorLength(shape);
    const dims = vector < 0 ? checkedShape(shape) : undefined;
    const length = dims === undefined ? vector : elementCount(dims);
    const bytes = byteLengthOf(type, length);
    const label = options === undefined ? undefined : labelAlone(options);
    const tensor = new Tensor<D>(undefined, type, dims, length);
    if (label !== false && tensor[RENT_QUICKLY](owner, false, bytes, label)) return tensor;
    const lease = rent(owner, Kind.Tensor, bytes, checkedWishes(options), this.#site(this.empty));
    return new Tensor(new Whole(lease), type, dims, length);
  }

  /**
   * A tensor of zeros. Pages that it grows are not written, so they are not resident until you use
   * them.
   */
  zeros<D extends DType>(dtype: D, shape: Shape, options?: RentOptions): Tensor<D> {
    const [type, dims, wishes] = [elementType(dtype), checkedShape(shape), checkedWishes(options)];
    const length = elementCount(dims);
    const zeroed = { ...wishes, zeroed: true };
    const bytes = byteLengthOf(type, length);
    const lease = rent(this.#owner, Kind.Tensor, bytes, zeroed, this.#site(this.zeros));
    return new Tensor(new Whole(lease), type, dims, length);
  }

  /**
   * A copy of the bytes of a typed array or a buffer, taken as `options.dtype`. No value is
   * converted.
   */
  from<D extends DType>(
    source: Source | ArrayBufferLike,
    shape: Shape | undefined,
    options: FromOptions<D>,
  ): Tensor<D>;
  /**
   * A copy of a typed array, which may be a view of this pool. A buffer gives `uint8`. With no
   * shape it is a vector.
   */
  from<S extends Source | ArrayBufferLike>(
    source: S,
    shape?: Shape,
    options?: RentOptions,
  ): Tensor<DTypeOf<S>>;
  from(source: unknown, shape?: Shape, options?: RentOptions): Tensor {
    return rentCopy(this.#owner, source, shape, options, this.#site(this.from));
  }

  /**
   * Uninitialised scratch space of whole 4096-byte pages, one at least. Released pages are cached
   * for the next workspace, and go back to the heap before the high-water mark rises.
   */
  workspace(bytes: number, options?: RentOptions): Tensor<"uint8"> {
    const owner = this.#owner;
    const label = options === undefined ? undefined : labelAlone(options);
    if (label !== false && isUint32(bytes)) {
      const tensor = workspaceTensor(undefined, bytes);
      if (tensor[RENT_QUICKLY](owner, true, bytes, label)) return tensor;
    }
    return workspaceTensor(this.#rentBytes(Kind.Workspace, bytes, options, this.workspace), bytes);
  }

  /**
   * A bare address of uninitialised bytes, unique and never 0, for {@link Pool.free}. It never
   * moves.
   */
  malloc(bytes: number, options?: RentOptions): number {
    const owner = this.#owner;
    if (options === undefined && isUint32(bytes) && !owner.closed) {
      const granule = quick.quickMalloc(owner.core.address, owner.slot, bytes);
      if (granule !== 0) return granule * GRANULE_BYTES;
    }
    return addressOf(this.#rentBytes(Kind.Malloc, bytes, options, this.malloc));
  }

  /**
   * Uninitialised tensors, in order in one run of memory, each 64-byte aligned unless they are
   * `packed`. They are released one by one. `guard` puts guards between the members, even packed
   * ones, whereas the pool's `debug` keeps the layout.
   */
  contiguous<const Members extends readonly Member[]>(
    members: Members,
    options?: GroupOptions,
  ): GroupOf<Members> {
    return rentGroup(this.#owner, members, options, this.#site(this.contiguous)) as never;
  }

  /** A bump area of `bytes`, rounded up to 512. */
  region(bytes: number, options?: RentOptions): Region {
    return new Region(this.#rentBytes(Kind.Region, bytes, options, this.region), bytes);
  }

  /** All the memory of a plan: one block, or else its pieces in separate holes, or else nothing. */
  bind(plan: Plan, options?: RentOptions): Binding {
    const owner = this.#owner;
    const [layout, wishes] = [checkedLayout(plan), checkedWishes(options)];
    const call = bindingCall(owner, layout, wishes);
    return new Binding(
      rentBy(owner, call, layout.sizeBytes, wishes.label, this.#site(this.bind)),
      layout,
    );
  }

  /** An empty list of rows that grows by whole pages, so that appending copies nothing. */
  paged<D extends DType>(dtype: D, rowShape: Shape, options?: PagedOptions): PagedCache<D> {
    return rentPaged(this.#owner, dtype, rowShape, options, this.#site(this.paged));
  }

  /**
   * A tensor that lies in a file, and is read into the pool when it is pinned. This rents nothing.
   * Its bytes stay until the pool or this session would pass its `maxBytes`.
   */
  map<D extends DType>(file: MappedFile, options: MapOptions<D>): MappedTensor<D> {
    return mapTensor(this.#owner, file, options, this.#site(this.map));
  }

  /**
   * This session's own handle to the tensor's bytes, which live until every holder has let go. They
   * stay charged to the session that rented them for as long as it holds them, and then to the root.
   */
  share<D extends DType>(tensor: Tensor<D>): Tensor<D> {
    if (!(tensor instanceof Tensor)) throw invalid(`expected a tensor; got ${describe(tensor)}`);
    return tensor[SHARE](this.#owner, this.#site(this.share));
  }

  /**
   * `bind(plan)`, as soon as there is room. Synchronous rentals do not wait their turn.
   *
   * Requests are served in order, in a microtask after the release that makes room, and in one
   * queue with {@link Pool.admit}. One that its session's reservation covers goes first. One may
   * also pass a waiting `admit`, since that waits for running sessions to finish, but only until
   * the room that it lacks is held by those who passed it. In a heap of thousands of blocks, a
   * search for scattered room that keeps failing is put off, by about a millisecond for each
   * thousand.
   *
   * It rejects when its session closes, its pool is disposed or its signal aborts. It is
   * `OUT_OF_MEMORY` in two cases:
   *
   * - It would not fit even an emptied pool, or exceeds what is left of its session's budget. It is
   *   then refused at once, whoever waits before it.
   * - Every session that holds a grant, or was admitted, is itself waiting. The newest of those is
   *   refused.
   *
   * The second rule prevents deadlocks, and errs toward refusing. It applies even when only one
   * session holds a grant, and even if the room that it wants is a synchronous rental that is about
   * to end. So acquire once for each request, or reserve all that it needs with `admit`.
   *
   * A session that holds no grant waits without end for room that synchronous rentals hold, such as
   * weights, since the pool cannot know that they will stay. Pass a `signal` to bound the wait.
   */
  acquire(plan: Plan, options?: AcquireOptions): Promise<Binding>;
  /** `workspace(bytes)`, as soon as there is room, by the same rules. */
  acquire(bytes: number, options?: AcquireOptions): Promise<Tensor<"uint8">>;
  acquire(planOrBytes: Plan | number, options?: AcquireOptions): Promise<Binding | Tensor<"uint8">>;
  async acquire(
    wanted: Plan | number,
    options?: AcquireOptions,
  ): Promise<Binding | Tensor<"uint8">> {
    const owner = this.#owner;
    const layout = typeof wanted === "object" ? checkedLayout(wanted) : undefined;
    const bytes = layout?.sizeBytes ?? checkedBytes(wanted, "bytes");
    const signal = checkedSignal(checkedFields(options, "options").signal);
    const wishes = checkedWishes(options, [...RENT_OPTIONS, "signal"]);
    const note = noteFor(wishes.label, this.#site(this.acquire));
    const lease = await waitFor(owner.core, {
      owner,
      bytes,
      signal,
      check: layout
        ? bindingCheck(owner, layout, wishes)
        : blockCheck(owner, Kind.Workspace, bytes, wishes),
      call: layout
        ? bindingCall(owner, layout, wishes)
        : blockCall(owner, Kind.Workspace, bytes, wishes),
      grant: (id) => leaseFor(id, owner, note),
    });
    return layout ? new Binding(lease, layout) : workspaceTensor(lease, bytes);
  }

  /**
   * Adopts anything with `dispose()` or `Symbol.dispose`, to dispose of it at `close()`, and
   * returns it. A closed session disposes of it now, and throws.
   */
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
   * Disposes of adopted resources, newest first, then releases all that the session owns, whatever
   * the counts. It always completes, and then throws the first error; in {@link Pool.run}, the
   * callback's error wins. A second call does nothing.
   */
  close(): void {
    const owner = this.#owner;
    if (owner.id === 0 && !owner.closing) {
      throw invalid("the root session is closed only by pool.dispose()");
    }
    close(owner, this.#site(this.close));
  }

  [Symbol.dispose](): void {
    const owner = this.#owner;
    if (owner.id !== 0) close(owner, this.#site(this[Symbol.dispose]));
  }

  toString(): string {
    const { name } = this.#owner;
    const stats = this.closed ? undefined : this.stats();
    const state = stats
      ? `${formatBytes(stats.liveBytes)} live in ${counted(stats.liveCount, "rental")}`
      : "closed";
    return `${this.id === 0 ? "Session 0, the root" : `S${name.slice(1)}`} (${state})`;
  }

  /** @internal */
  [INSPECT](): string {
    return this.toString();
  }

  #site(entry: Entry): string | undefined {
    return this.#owner.core.site(entry);
  }

  #rentBytes(kind: Kind, bytes: unknown, options: unknown, entry: Entry): Lease {
    return rent(
      this.#owner,
      kind,
      checkedBytes(bytes, "bytes"),
      checkedWishes(options),
      this.#site(entry),
    );
  }
}
