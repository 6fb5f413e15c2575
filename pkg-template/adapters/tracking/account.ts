// Who pays for a runtime's buffers. Only the runtime frees them, since it alone knows when another
// tensor, a cache or a worker has finished with one.
import { Kind } from "#glue";
import { checkedWishes } from "../../base/arguments.js";
import { TensorHeapError } from "../../base/errors.js";
import { formatBytes } from "../../base/text.js";
import type { Owner } from "../../bridge/core.js";
import {
  addressOf,
  blockCheck,
  blockCall,
  leaseFor,
  moveMalloc,
  noteFor,
  type RentCall,
} from "../../bridge/rentals.js";
import type { Entry } from "../../base/sites.js";
import { OWNER, ownerOf } from "../../pool/owners.js";
import type { Pool } from "../../pool/pool.js";
import type { Session } from "../../pool/session.js";
import { sessionOf } from "../../pool/sessions.js";

const NO_WISHES = checkedWishes(undefined);

/** What is known of a block ahead of its rental. */
export interface Advice {
  /** With `debug`, where the app asked for it. */
  readonly site?: string | undefined;
  /** The address to take, if those bytes are free. */
  readonly aim?: number | undefined;
}

function malloc(owner: Owner, bytes: number, { site, aim }: Advice): number {
  if (site === undefined && aim === undefined) return sessionOf(owner).malloc(bytes);
  owner.checkOpen();
  const call: RentCall =
    aim === undefined
      ? blockCall(owner, Kind.Malloc, bytes, NO_WISHES)
      : (raw) => raw.mallocAimed(owner.slot, bytes, aim);
  const id = owner.core.gateway.change(owner, call, bytes);
  return addressOf(leaseFor(id, owner, noteFor(undefined, site)));
}

export class Account {
  readonly #pool: Pool;
  /** Not the `Session`, or `debug` could never see that collected while it is open. */
  #payer: Owner;
  /** The session that paid at first. Its budget holds for what it promised, also after its close. */
  readonly #debtor: Owner;
  /** The sizes of that session's blocks, by address. The root's are not listed. */
  readonly #blocks: Map<number, number> | undefined;
  #liveBytes = 0;

  /** The root pays, unless `session` is another session of `pool`. */
  constructor(pool: Pool, session?: Session) {
    const [root, owner] = [ownerOf(pool.root), session?.[OWNER]];
    this.#pool = pool;
    this.#payer = this.#debtor = owner?.core === root.core ? owner : root;
    this.#blocks = this.#payer === root ? undefined : new Map();
  }

  /** Whether `malloc` could succeed once everything else is released. */
  canEverFit(bytes: number): boolean {
    const { maxBytes = Infinity, core } = this.#payer;
    if (core.disposed) return false;
    const chargeBytes = core.gateway.attempt(blockCheck(core.root, Kind.Malloc, bytes, NO_WISHES));
    return typeof chargeBytes === "number" && chargeBytes <= maxBytes;
  }

  /** With `debug`, the code that called `entry`: for a block that will be rented later. */
  site(entry: Entry): string | undefined {
    return this.#payer.core.site(entry);
  }

  malloc(bytes: number, advice: Advice = {}): number {
    const ptr = malloc(this.#payer, bytes, advice);
    this.#blocks?.set(ptr, bytes);
    if (this.#blocks) this.#liveBytes += bytes;
    return ptr;
  }

  /** For a block that was asked for while the session was open, though it may have closed since. */
  mallocPromised(bytes: number, advice: Advice): number {
    const { maxBytes = Infinity, name } = this.#debtor;
    const liveBytes = this.#liveBytes;
    if (this.#payer === this.#debtor || liveBytes + bytes <= maxBytes) {
      return this.malloc(bytes, advice);
    }
    const [requested, live, most] = [bytes, liveBytes, maxBytes].map(formatBytes);
    throw new TensorHeapError(
      "OUT_OF_MEMORY",
      `no room for ${requested} in the budget of ${name}, which still holds for the arrays that ` +
        `outlive it (${live} live, limit ${most})`,
      { requestedBytes: bytes, liveBytes, largestFreeBytes: maxBytes - liveBytes, maxBytes },
    );
  }

  free(ptr: number): void {
    this.#liveBytes -= this.#blocks?.get(ptr) ?? 0;
    this.#blocks?.delete(ptr);
    // Workers finish, and tensors are disposed, after `pool.dispose()` too.
    if (!this.#pool.disposed) this.#pool.free(ptr);
  }

  /** Makes the root pay for the blocks that are left, and for later ones. */
  passToRoot(): void {
    const { root } = this.#payer.core;
    if (this.#payer === root) return;
    this.#payer = root;
    if (this.#pool.disposed) return;
    for (const [ptr, bytes] of this.#blocks ?? []) moveMalloc(ptr, this.#payer, bytes);
  }
}
