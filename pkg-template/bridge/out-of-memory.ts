/** The `OUT_OF_MEMORY` error: what ran out, what may help, and who holds the most. */
import { Limit } from "#glue";
import { TensorHeapError } from "../base/errors.js";
import { formatBytes } from "../base/text.js";
import type { Core, Owner } from "./core.js";
import { largestHolders } from "./largest-holders.js";
import { addressableBytes } from "../base/memories.js";
import type { Shortage } from "./port.js";

/** The limits of `src/ledger/mod.rs`. */
export const MAX_RENTALS = 2 ** 22;
const MAX_SESSIONS = 2 ** 20;

type Figures = Omit<Shortage, "kind">;

export function outOfMemory(
  owner: Owner,
  requestedBytes: number,
  shortage: Figures,
  preface = "",
): TensorHeapError {
  const { core } = owner;
  const { limit, liveBytes, largestFreeBytes, cause } = shortage;
  // The ledger rounds the pool's limit down to whole granules.
  const maxBytes =
    limit === Limit.Session || limit === Limit.Region ? shortage.maxBytes : core.maxBytes;

  const noRoom = `no room for ${Number.isFinite(requestedBytes) ? formatBytes(requestedBytes) : "more than any memory holds"}`;
  const summary = {
    [Limit.Pool]: `${noRoom} in the pool${cause === undefined ? "" : ", and the memory would not grow"}`,
    [Limit.Session]: `${noRoom} in the budget of ${owner.name}`,
    [Limit.Region]: `${noRoom} between the two ends of the region`,
    [Limit.Rentals]: `a pool holds at most ${MAX_RENTALS} live rentals`,
    [Limit.Sessions]: `a pool holds at most ${MAX_SESSIONS} open sessions`,
    [Limit.Bookkeeping]: `${noRoom}: the memory for the pools' bookkeeping is full`,
    [Limit.Reserved]: `${noRoom} in the pool: the rest is reserved for admitted sessions`,
  }[limit];
  const slot = limit === Limit.Session ? owner.slot : -1;
  const [mappedBytes, pinnedBytes] = limit === Limit.Region ? [0, 0] : mappedIn(core, slot);
  const mapped =
    mappedBytes === 0
      ? ""
      : `, ${formatBytes(mappedBytes)} mapped of which ${formatBytes(pinnedBytes)} pinned`;
  const figures = { ...shortage, maxBytes, liveBytes: liveBytes + pinnedBytes };
  const hint = cause === undefined ? advice(core, requestedBytes, figures) : "";
  const [live, most] = [liveBytes, maxBytes].map(formatBytes);
  // A pool has no holes before it grows, and that is not what it lacks.
  const mayGrow = largestFreeBytes === 0 && cause === undefined && limit !== Limit.Region;
  const ungrownBytes = mayGrow ? core.gateway.call((raw) => raw.ungrownBytes()) : 0;
  const room =
    ungrownBytes > 0
      ? `room to grow by ${formatBytes(ungrownBytes)}`
      : `largest hole ${formatBytes(largestFreeBytes)}`;
  const holders = limit === Limit.Region ? "" : largestHolders(owner, limit === Limit.Session);
  return new TensorHeapError(
    "OUT_OF_MEMORY",
    `${preface}${summary} (${live} live${mapped}, ${room}, limit ${most})${hint}${holders}`,
    { requestedBytes, liveBytes, mappedBytes, largestFreeBytes, maxBytes, cause },
  );
}

/** The mapped bytes that are resident, and those that are pinned, of a session or (-1) the pool. */
function mappedIn({ gateway }: Core, slot: number): [number, number] {
  return gateway.call((raw) => [raw.mappedBytes(slot, false), raw.mappedBytes(slot, true)]);
}

/** For when the figures alone would puzzle. */
function advice(core: Core, requestedBytes: number, figures: Figures): string {
  const { limit, liveBytes, largestFreeBytes, maxBytes } = figures;
  if (limit !== Limit.Pool && limit !== Limit.Session && limit !== Limit.Region) return "";
  const roomBytes =
    limit === Limit.Session || liveBytes === 0 ? maxBytes - liveBytes : largestFreeBytes;
  if (requestedBytes <= roomBytes) {
    const guards = core.debug ? ", and `debug` adds 1 KiB of guards or more" : "";
    return `. Padding, alignment and guards take room too${guards}`;
  }
  const wallBytes = addressableBytes(false);
  const isAtTheWall = limit === Limit.Pool && maxBytes > wallBytes / 2 && maxBytes < wallBytes;
  return isAtTheWall && requestedBytes + liveBytes > wallBytes
    ? ". Past 4 GiB, use memory64 or createPoolGroup"
    : "";
}
