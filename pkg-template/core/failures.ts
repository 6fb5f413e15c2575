/** Turns what the module reported into an error that says what to change. */
import { invalid, TensorHeapError } from "../errors.js";
import { formatBytes, quote } from "../text.js";
import type { Core, Lease, Note, Owner, Scope } from "./core.js";
import { holdingsOf, largestFirst } from "./holders.js";
import type { Damage, Shortage } from "./host.js";
import { siteLines } from "./sites.js";

/** The limits of `src/ledger/mod.rs`. */
export const MAX_RENTALS = 2 ** 22;
const MAX_SESSIONS = 2 ** 20;

const NAMED_SESSIONS = 3;
const NAMED_LABELS = 3;
/** Per session, so that a refusal stays quick however much is live. */
const EXAMINED_RENTALS = 100_000;

/** The error for the call that just failed. */
export function failure(owner: Owner, requestedBytes = 0): TensorHeapError {
  const { core } = owner;
  const reported = core.host.failure;
  switch (reported.kind) {
    case "refusal":
      return invalid(reported.why);
    case "shortage":
      return outOfMemory(owner, requestedBytes, reported);
    case "damage":
      return guardCorrupted(core, reported);
    case "unknown pointer":
      return new TensorHeapError("UNKNOWN_POINTER", "the address is not that of a live malloc");
  }
}

export function outOfMemory(
  owner: Owner,
  requestedBytes: number,
  shortage: Omit<Shortage, "kind">,
  preface = "",
): TensorHeapError {
  const { core } = owner;
  const { limit, liveBytes, largestFreeBytes } = shortage;
  // The ledger rounds the pool's limit down to whole granules.
  const maxBytes = limit === "session" || limit === "region" ? shortage.maxBytes : core.maxBytes;
  const cause = core.host.growError;
  core.host.growError = undefined;
  const size = (bytes: number): string =>
    Number.isFinite(bytes) ? formatBytes(bytes) : "more than any memory";
  const figures = `${size(liveBytes)} live, largest hole ${size(largestFreeBytes)}, limit ${size(maxBytes)}`;
  const noRoom = `no room for ${size(requestedBytes)}`;
  const summary = {
    pool: `${noRoom} in the pool${cause === undefined ? "" : ", and the memory would not grow"} (${figures})`,
    session: `${noRoom} in the budget of ${owner.name} (${figures})`,
    region: `${noRoom} between the two ends of the region (${figures})`,
    rentals: `a pool holds at most ${MAX_RENTALS} live rentals (${figures})`,
    sessions: `a pool holds at most ${MAX_SESSIONS} open sessions`,
    bookkeeping: `${noRoom}: the memory for the pools' bookkeeping is full (${figures})`,
  }[limit];
  const roomBytes = limit === "session" ? maxBytes - liveBytes : largestFreeBytes;
  const seemsToFit = requestedBytes <= (liveBytes === 0 ? maxBytes : roomBytes);
  const isAboutBytes = cause === undefined && ["pool", "session", "region"].includes(limit);
  const advice =
    isAboutBytes && seemsToFit
      ? `. Padding, alignment and guards take room too${core.debug ? ", and `debug` adds 1 KiB of guards or more" : ""}`
      : limit === "pool" &&
          maxBytes > 2 ** 31 &&
          maxBytes < 2 ** 32 &&
          requestedBytes + liveBytes > 2 ** 32
        ? ". Past 4 GiB, use memory64 or createPoolGroup"
        : "";
  const suspects = limit === "session" ? [owner] : limit === "region" ? [] : core.owners.values();
  const details = { requestedBytes, liveBytes, largestFreeBytes, maxBytes, cause };
  return new TensorHeapError(
    "OUT_OF_MEMORY",
    preface + summary + advice + largestHolders(core, suspects),
    details,
  );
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

function guardCorrupted(core: Core, { id, ptr, bytes, offset }: Damage): TensorHeapError {
  const rental = core.noteOf({ id, noted: core.raw.isNoted(id) });
  const item = rental?.items?.get(ptr);
  const { label, site } = (item?.bytes === bytes ? item : rental) ?? {};
  const side = offset < 0 ? "before" : "after";
  return new TensorHeapError(
    "GUARD_CORRUPTED",
    `the guard ${side} ${nameOf("tensor", label)} (${bytes} bytes at ${ptr}) was overwritten, ` +
      `first at offset ${offset}${siteLines("rented", site)}`,
    { label, side, offset },
  );
}

export function nameOf(what: string, label: string | undefined): string {
  return label === undefined ? `the ${what}` : `${what} ${quote(label)}`;
}

/** For a handle whose lease is dead, or whose own `scope` has ended. */
export function useAfterRelease(
  what: string,
  lease: Lease,
  note: Note | undefined,
  scope?: Scope,
): TensorHeapError {
  const { owner } = lease;
  const ended: Scope | undefined = scope?.ended ? scope : lease.ended ? lease : undefined;
  const how = ended
    ? (ended.how ?? "")
    : owner.core.disposed
      ? " when its pool was disposed"
      : ` when ${owner.name} closed`;
  const sites =
    siteLines("rented", note?.site) +
    siteLines("released", ended ? ended.endSite : owner.closeSite);
  const hint = owner.core.debug ? "" : ". A pool made with `debug: true` says where";
  return new TensorHeapError(
    "USE_AFTER_RELEASE",
    `${nameOf(what, note?.label)} was released${how}${hint}${sites}`,
  );
}
