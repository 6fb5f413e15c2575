/**
 * The state behind a pool's handles. Every decision about bytes is the wasm module's; this side
 * knows which handles are alive, and keeps the text (labels, call sites) that goes with them.
 */
import { TensorHeapError } from "../base/errors.js";
import type { PoolStats } from "./stats.js";
import { quote } from "../base/text.js";
import { rentalVisitor, type RentedBlock } from "./blocks.js";
import { Gateway, type Outcomes } from "./gateway.js";
import { Host, type FreeListener } from "./host.js";
import { memoryFor, type Settings } from "./settings.js";
import { checkKernelRoom } from "./trespass.js";
import { callSite, siteLines, type Entry } from "../base/sites.js";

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
  /** The ledger has changed, in any way. */
  changed?(): void;
  closed?(owner: Owner): void;
}

/** What is known of a session that its signal has closed. */
export interface Cancellation {
  readonly reason: unknown;
  /** What closing threw, until `close()` has passed it on. */
  readonly errors: unknown[];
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
  cancellation: Cancellation | undefined = undefined;
  /** Set if it has a signal. */
  stopListening: (() => void) | undefined = undefined;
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
    const how = this.cancellation ? "was cancelled, and is closed" : "is closed";
    return new TensorHeapError(
      "SESSION_CLOSED",
      `${this.name} ${how}${siteLines("closed", this.closeSite)}`,
      { cause: this.cancellation?.reason },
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
  /** The references that its views hold. */
  declare viewReferences: number;
  /** The reads that are under way. Each must not call the pool, nor throw. */
  declare followers: Set<() => void> | undefined;

  constructor(id: number, owner: Owner, note: Note | undefined) {
    this.id = id;
    this.owner = owner;
    this.ended = false;
    this.endSite = undefined;
    this.note = note;
    this.viewReferences = 0;
    this.followers = undefined;
  }

  /** The rental has changed hands, or one of its handles may be about to die. */
  tellFollowers(): void {
    if (this.followers !== undefined) for (const follower of this.followers) follower();
  }

  get isDead(): boolean {
    return this.ended || this.owner.closed;
  }
}

export function poolDisposed(): TensorHeapError {
  return new TensorHeapError("POOL_DISPOSED", "the pool has been disposed");
}

function changed({ core }: Owner): void {
  core.changed();
}

export class Core implements FreeListener {
  /** These two are gone once the pool is disposed; by then every handle is dead. */
  gateway: Gateway<Owner>;
  host: Host;
  readonly maxBytes: number;
  readonly compacts: boolean;
  readonly debug: boolean;
  readonly isMemory64: boolean;
  /** The gateway's, one look-up nearer to the quick calls. */
  readonly address: number;
  readonly #hasKernelRoom: boolean;
  disposed = false;
  /** How many changes have gone through the gateway. */
  changeCount = 0;
  /** Open sessions by id, oldest first, starting with the root. */
  readonly owners = new Map<number, Owner>();
  readonly root: Owner;
  lastSessionId = 0;
  /** By ledger id, and stale unless the ledger marks that rental as noted. A string is a label. */
  readonly notes: (Note | string | undefined)[] = [];
  readonly watchers = new Set<Watcher>();
  onDrop: (() => void) | undefined = undefined;

  constructor(settings: Settings, errorFor: Outcomes<Owner>["errorFor"]) {
    this.host = new Host(memoryFor(settings), settings.memory64, settings.compact);
    this.gateway = new Gateway(this.host, settings, { errorFor, changed });
    this.maxBytes = settings.maxBytes;
    this.compacts = settings.compact;
    this.debug = settings.debug;
    this.isMemory64 = settings.memory64;
    this.#hasKernelRoom = settings.hasKernelRoom;
    this.address = this.gateway.address;
    this.root = new Owner(this, 0, 0);
    this.owners.set(0, this.root);
  }

  checkUsable(): void {
    if (this.disposed) throw poolDisposed();
  }

  checkKernelRoom(): void {
    if (this.#hasKernelRoom) checkKernelRoom(this.host);
  }

  site(entry: Entry): string | undefined {
    return this.debug ? callSite(entry) : undefined;
  }

  stats(): PoolStats {
    return this.gateway.call((raw) => raw.stats() as PoolStats);
  }

  watch(watcher: Watcher, on: boolean): void {
    if (!this.disposed) {
      const watched = on || this.watchers.size > Number(this.watchers.has(watcher));
      this.gateway.call((raw) => raw.observe(watched));
      this.host.listener = watched ? this : undefined;
    }
    if (on) this.watchers.add(watcher);
    else this.watchers.delete(watcher);
  }

  freed(id: number): void {
    for (const watcher of this.watchers) watcher.freed(id);
  }

  changed(): void {
    this.changeCount += 1;
    if (this.watchers.size > 0) for (const watcher of this.watchers) watcher.changed?.();
  }

  keepNote(id: number, note: Note): void {
    this.notes[id] = note;
    this.gateway.call((raw) => raw.markNoted(id));
  }

  noteOf(block: Pick<RentedBlock, "id" | "noted">): Note | undefined {
    const note = block.noted ? this.notes[block.id] : undefined;
    return typeof note === "string" ? { label: note, site: undefined } : note;
  }

  /** Visits a session's newest `most` rentals; with no session, those that only a pin holds. */
  visit(owner: Owner | undefined, visit: (block: RentedBlock) => void, most = 2 ** 32 - 1): void {
    this.gateway.call((raw) => raw.visitSession(owner?.slot ?? -1, most, rentalVisitor(visit)));
  }

  /** Visits the block of every mapped tensor that has one, with its session if that is open. */
  visitMapped(visit: (block: RentedBlock, owner: Owner | undefined) => void): void {
    const bySlot = new Map(Array.from(this.owners.values(), (owner) => [owner.slot, owner]));
    const visitor = rentalVisitor((block) => visit(block, bySlot.get(block.slot)));
    this.gateway.call((raw) => raw.visitMapped(visitor));
  }

  /** Lets go of the bookkeeping and the memory. */
  drop(): void {
    this.disposed = true;
    for (const owner of this.owners.values()) owner.closed = true;
    this.gateway.close();
    this.host.views.clear();
    this.gateway = this.host = undefined as never;
    this.owners.clear();
    this.notes.length = 0;
    this.onDrop?.();
  }
}
