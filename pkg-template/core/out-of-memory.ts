/** The `OUT_OF_MEMORY` error: what ran out, what may help, and who holds the most. */
import { TensorHeapError } from "../errors.js";
import { formatBytes, quote } from "../text.js";
import type { Core, Owner } from "./core.js";
import { holdingsOf, largestFirst } from "./holders.js";
import type { Shortage } from "./host.js";
import { addressableBytes } from "./memories.js";

/** The limits of `src/ledger/mod.rs`. */
export const MAX_RENTALS = 2 ** 22;
const MAX_SESSIONS = 2 ** 20;

const NAMED_SESSIONS = 3;
const NAMED_LABELS = 3;
/** Per session, so that a refusal stays quick however much is live. */
const EXAMINED_RENTALS = 100_000;

type Figures = Omit<Shortage, "kind">;

export function outOfMemory(
  owner: Owner,
  requestedBytes: number,
  shortage: Figures,
  preface = "",
): TensorHeapError {
  const { core } = owner;
  const { limit, liveBytes, largestFreeBytes } = shortage;
  // The ledger rounds the pool's limit down to whole granules.
  const maxBytes = limit === "session" || limit === "region" ? shortage.maxBytes : core.maxBytes;
  const cause = core.host.growError;
  core.host.growError = undefined;

  const noRoom = `no room for ${Number.isFinite(requestedBytes) ? formatBytes(requestedBytes) : "more than any memory holds"}`;
  const summary = {
    pool: `${noRoom} in the pool${cause === undefined ? "" : ", and the memory would not grow"}`,
    session: `${noRoom} in the budget of ${owner.name}`,
    region: `${noRoom} between the two ends of the region`,
    rentals: `a pool holds at most ${MAX_RENTALS} live rentals`,
    sessions: `a pool holds at most ${MAX_SESSIONS} open sessions`,
    bookkeeping: `${noRoom}: the memory for the pools' bookkeeping is full`,
  }[limit];
  const [live, hole, most] = [liveBytes, largestFreeBytes, maxBytes].map(formatBytes);
  const hint = cause === undefined ? advice(core, requestedBytes, { ...shortage, maxBytes }) : "";
  const suspects = limit === "session" ? [owner] : limit === "region" ? [] : core.owners.values();
  return new TensorHeapError(
    "OUT_OF_MEMORY",
    `${preface}${summary} (${live} live, largest hole ${hole}, limit ${most})${hint}` +
      largestHolders(core, suspects),
    { requestedBytes, liveBytes, largestFreeBytes, maxBytes, cause },
  );
}

/** For when the figures alone would puzzle. */
function advice(core: Core, requestedBytes: number, figures: Figures): string {
  const { limit, liveBytes, largestFreeBytes, maxBytes } = figures;
  if (limit !== "pool" && limit !== "session" && limit !== "region") return "";
  const roomBytes =
    limit === "session" || liveBytes === 0 ? maxBytes - liveBytes : largestFreeBytes;
  if (requestedBytes <= roomBytes) {
    const guards = core.debug ? ", and `debug` adds 1 KiB of guards or more" : "";
    return `. Padding, alignment and guards take room too${guards}`;
  }
  const wallBytes = addressableBytes(false);
  const isAtTheWall = limit === "pool" && maxBytes > wallBytes / 2 && maxBytes < wallBytes;
  return isAtTheWall && requestedBytes + liveBytes > wallBytes
    ? ". Past 4 GiB, use memory64 or createPoolGroup"
    : "";
}

function largestHolders(core: Core, owners: Iterable<Owner>): string {
  let largest: { owner: Owner; bytes: number }[] = [];
  const rest = { count: 0, bytes: 0 };
  for (const owner of owners) {
    const bytes = core.raw.sessionUsedBytes(owner.slot);
    rest.count += Math.sign(bytes);
    rest.bytes += bytes;
    if (bytes > (largest[NAMED_SESSIONS - 1]?.bytes ?? 0)) {
      largest = [...largest, { owner, bytes }].sort(largestFirst).slice(0, NAMED_SESSIONS);
    }
  }
  const lines = largest.map(({ owner, bytes }) => {
    rest.count -= 1;
    rest.bytes -= bytes;
    const holdings = holdingsOf(core, owner, EXAMINED_RENTALS).slice(0, NAMED_LABELS);
    const named = holdings.map(({ label, site, count, bytes }) => {
      const where = site === undefined ? "" : `, rented at ${site.split("\n")[0]}`;
      return `\n    ${label === undefined ? "no label" : quote(label)}: ${formatBytes(bytes)} in ${count} rental${count === 1 ? "" : "s"}${where}`;
    });
    return `\n  ${owner.name}: ${formatBytes(bytes)}${named.join("")}`;
  });
  if (rest.count > 0)
    lines.push(`\n  ${rest.count} more open sessions: ${formatBytes(rest.bytes)}`);
  return lines.length === 0 ? "" : `\nLargest holders:${lines.join("")}`;
}
