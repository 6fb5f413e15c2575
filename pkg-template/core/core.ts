/**
 * The state behind a pool's handles. Every decision about bytes is the wasm module's; this side
 * knows which handles are alive, and keeps the text (labels, call sites) that goes with them.
 */
import type { RawPool } from "#glue";
import { TensorHeapError } from "../errors.js";
import { quote } from "../text.js";
import { rentalVisitor, type RentedBlock } from "./blocks.js";
import type { FreeListener, Host } from "./host.js";
import type { Settings } from "./settings.js";
import { callSite, siteLines, type Entry } from "./sites.js";

/** The text that goes with a rental. */
export interface Note {
  readonly label: string | undefined;
  readonly site: string | undefined;
  /** In a region: the guarded items by `ptr`, so that damage can be put to a name. */
  items?: Map<number, Note & { bytes: number }>;
}

/** Follows what happens in a pool. While there is one, the fast paths are off. */
export interface Watcher extends FreeListener {
  rented?(id: number, owner: Owner, label: string | undefined): void;
  /** A rental has changed hands. */
  moved?(): void;
  closed?(owner: Owner): void;
}

/** A session's state. */
export class Owner {
  readonly core: Core;
  /** Its place in the ledger, which a later session may reuse; `id` is never reused. */
  readonly slot: number;
  readonly id: number;
  readonly label: string | undefined;
  readonly maxBytes: number | undefined;
  /** From the start of `close()`. Its rentals stay alive while adopted resources are disposed. */
  closing = false;
  closed = false;
  closeSite: string | undefined = undefined;
  adopted: Set<object> | undefined = undefined;
  /** The caller's `Session`, or a weak reference to it. */
  handle: object | undefined = undefined;

  constructor(core: Core, slot: number, id: number, label?: string, maxBytes?: number) {
    this.core = core;
    this.slot = slot;
    this.id = id;
    this.label = label;
    this.maxBytes = maxBytes;
  }

  get name(): string {
    if (this.id === 0) return "the root session";
    return `session ${this.id}${this.label === undefined ? "" : ` ${quote(this.label)}`}`;
  }

  checkOpen(): void {
    if (this.closed) throw this.closedError();
  }

  closedError(): TensorHeapError {
    if (this.core.disposed) return poolDisposed();
    return new TensorHeapError(
      "SESSION_CLOSED",
      `${this.name} is closed${siteLines("closed", this.closeSite)}`,
    );
  }
}

/** Something that ends once, and with it the handles that refer to it. */
export interface Scope {
  /** Ends the sentence "the tensor was released". */
  readonly how?: string;
  ended: boolean;
  endSite: string | undefined;
}

/**
 * One rental. Handles compare no ids or generations: they hold this object, which stays dead
 * whatever the ledger later does with the id.
 */
export class Lease implements Scope {
  declare readonly id: number;
  declare owner: Owner;
  declare ended: boolean;
  declare endSite: string | undefined;
  declare note: Note | undefined;
  /** Views that have not been released. */
  declare viewCount: number;
  /** The data's address, or -1 if the ledger must be asked. */
  declare ptr: number;

  constructor(id: number, owner: Owner, note: Note | undefined, ptr = -1) {
    this.id = id;
    this.owner = owner;
    this.ended = false;
    this.endSite = undefined;
    this.note = note;
    this.viewCount = 0;
    this.ptr = ptr;
  }

  get isDead(): boolean {
    return this.ended || this.owner.closed;
  }
}

export function poolDisposed(): TensorHeapError {
  return new TensorHeapError("POOL_DISPOSED", "the pool has been disposed");
}

export class Core implements FreeListener {
  /** These two are gone once the pool is disposed; by then every handle is dead. */
  raw: RawPool;
  host: Host;
  readonly maxBytes: number;
  readonly compacts: boolean;
  readonly debug: boolean;
  /** For the calls of `src/bindings/quick.rs`, which must not get it once the pool is disposed. */
  readonly address: number;
  disposed = false;
  /** Open sessions by id, oldest first, starting with the root. */
  readonly owners = new Map<number, Owner>();
  readonly root: Owner;
  lastSessionId = 0;
  /** By ledger id. An entry is stale unless the ledger marks that rental as noted. */
  readonly notes = new Map<number, Note>();
  readonly watchers = new Set<Watcher>();
  onDrop: (() => void) | undefined = undefined;

  constructor(raw: RawPool, host: Host, settings: Settings) {
    this.raw = raw;
    this.host = host;
    this.maxBytes = settings.maxBytes;
    this.compacts = settings.compact;
    this.debug = settings.debug;
    this.address = raw.address();
    this.root = new Owner(this, 0, 0);
    this.owners.set(0, this.root);
  }

  checkUsable(): void {
    if (this.disposed) throw poolDisposed();
  }

  site(entry: Entry): string | undefined {
    return this.debug ? callSite(entry) : undefined;
  }

  watch(watcher: Watcher, on: boolean): void {
    if (on) this.watchers.add(watcher);
    else this.watchers.delete(watcher);
    if (this.disposed) return;
    const watched = this.watchers.size > 0;
    this.host.listener = watched ? new WeakRef(this) : undefined;
    this.raw.observe(watched);
  }

  freed(id: number): void {
    for (const watcher of this.watchers) watcher.freed(id);
  }

  keepNote(id: number, note: Note): void {
    this.notes.set(id, note);
    this.raw.markNoted(id);
  }

  noteOf(block: Pick<RentedBlock, "id" | "noted">): Note | undefined {
    return block.noted ? this.notes.get(block.id) : undefined;
  }

  /** Visits a session's newest `most` rentals; with no session, those that only a pin holds. */
  visit(owner: Owner | undefined, visit: (block: RentedBlock) => void, most = 2 ** 32 - 1): void {
    this.raw.visitSession(owner?.slot ?? -1, most, rentalVisitor(visit));
  }

  /** Lets go of the bookkeeping and the memory. */
  drop(): void {
    this.disposed = true;
    for (const owner of this.owners.values()) owner.closed = true;
    this.raw.free();
    this.host.views.clear();
    this.raw = this.host = undefined as never;
    this.owners.clear();
    this.notes.clear();
    this.onDrop?.();
  }
}
