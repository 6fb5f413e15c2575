/** The `OUT_OF_MEMORY` error: what ran out, what may help, and who holds the most. */
import { Limit } from "#glue";
import { TensorHeapError } from "../base/errors.js";
import { counted, formatBytes, quote } from "../base/text.js";
import type { Core, Owner } from "./core.js";
import { holdingsOf, largestFirst } from "./holders.js";
import { addressableBytes } from "../base/memories.js";
import type { Shortage } from "./port.js";

/** The limits of `src/ledger/mod.rs`. */
export const MAX_RENTALS = 2 ** 22;
const MAX_SESSIONS = 2 ** 20;

const NAMED_SESSIONS = 3;
const NAMED_LABELS = 3;
/** Per session, so that a refusal stays quick however much is live. */
const EXAMINED_RENTALS = 100_000;
const EXAMINED_SESSIONS = 64;

type Figures = Omit<Shortage, "kind">;

/** `isOneOfMany` is for errors that come in crowds, which must not each look at every session. */
export function outOfMemory(
  owner: Owner,
  requestedBytes: number,
  shortage: Figures,
  preface = "",
  isOneOfMany = false,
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
  const [live, hole, most] = [liveBytes, largestFreeBytes, maxBytes].map(formatBytes);
  const slot = limit === Limit.Session ? owner.slot : -1;
  const [mappedBytes, pinnedBytes] = limit === Limit.Region ? [0, 0] : mappedIn(core, slot);
  const mapped =
    mappedBytes === 0
      ? ""
      : `, ${formatBytes(mappedBytes)} mapped of which ${formatBytes(pinnedBytes)} pinned`;
  const figures = { ...shortage, maxBytes, liveBytes: liveBytes + pinnedBytes };
  const hint = cause === undefined ? advice(core, requestedBytes, figures) : "";
  const isBrief = isOneOfMany && core.owners.size > EXAMINED_SESSIONS;
  const everyone = isBrief ? new Set([core.root, owner]) : core.owners.values();
  const suspects = limit === Limit.Session ? [owner] : limit === Limit.Region ? [] : everyone;
  return new TensorHeapError(
    "OUT_OF_MEMORY",
    `${preface}${summary} (${live} live${mapped}, largest hole ${hole}, limit ${most})${hint}` +
      largestHolders(core, suspects, isBrief ? "Among the holders" : "Largest holders"),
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

function largestHolders(core: Core, owners: Iterable<Owner>, heading: string): string {
  let largest: { owner: Owner; bytes: number; unspentBytes: number }[] = [];
  const rest = { count: 0, bytes: 0 };
  for (const owner of owners) {
    const unspentBytes = core.gateway.call((raw) => raw.unspentBytes(owner.slot));
    const heldBytes = core.gateway.call(
      (raw) => raw.sessionUsedBytes(owner.slot) + raw.mappedBytes(owner.slot, true),
    );
    const bytes = heldBytes + unspentBytes;
    rest.count += Math.sign(bytes);
    rest.bytes += bytes;
    if (bytes > (largest[NAMED_SESSIONS - 1]?.bytes ?? 0)) {
      largest.push({ owner, bytes, unspentBytes });
      largest = largest.sort(largestFirst).slice(0, NAMED_SESSIONS);
    }
  }
  const lines = largest.map(({ owner, bytes, unspentBytes }) => {
    rest.count -= 1;
    rest.bytes -= bytes;
    const holdings = holdingsOf(core, owner, EXAMINED_RENTALS).slice(0, NAMED_LABELS);
    const named = holdings.map(({ label, site, count, bytes }) => {
      const where = site === undefined ? "" : `, rented at ${site.split("\n")[0]}`;
      return `\n    ${label === undefined ? "no label" : quote(label)}: ${formatBytes(bytes)} in ${counted(count, "rental")}${where}`;
    });
    const [, pinnedBytes] = mappedIn(core, owner.slot);
    if (pinnedBytes > 0) named.push(`\n    mapped, and pinned: ${formatBytes(pinnedBytes)}`);
    if (unspentBytes > 0)
      named.push(`\n    reserved, and not rented: ${formatBytes(unspentBytes)}`);
    return `\n  ${owner.name}: ${formatBytes(bytes)}${named.join("")}`;
  });
  if (rest.count > 0)
    lines.push(`\n  ${counted(rest.count, "more open session")}: ${formatBytes(rest.bytes)}`);
  return lines.length === 0 ? "" : `\n${heading}:${lines.join("")}`;
}
