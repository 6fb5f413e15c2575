/** The end of an `OUT_OF_MEMORY` message: who holds the most. */
import { counted, formatBytes, quote } from "../base/text.js";
import type { Core, Owner } from "./core.js";
import { holdingsOf, largestFirst } from "./holders.js";

const NAMED_SESSIONS = 3;
const NAMED_LABELS = 3;
/** Per session, so that a refusal stays quick however much is live. */
const EXAMINED_RENTALS = 100_000;

/**
 * Refusals come in crowds, which must not each look at every session and rental. A pool may owe
 * this many looks. Past that its reports are brief, until later refusals and changes have paid.
 */
const MAX_OWED_LOOKS = 300_000;
const FREE_LOOKS = 64;

interface Debt {
  looks: number;
  changeCount: number;
  /** The ids of the sessions that the last full report named. */
  named: number[];
}

const debts = new WeakMap<Core, Debt>();

interface Holder {
  owner: Owner;
  bytes: number;
  /** Of mapped tensors. */
  pinnedBytes: number;
  unspentBytes: number;
}

/** `refused` is the session that had no room. With `isAlone`, no other is to blame. */
export function largestHolders(refused: Owner, isAlone: boolean): string {
  const { core } = refused;
  const debt = debts.get(core) ?? { looks: 0, changeCount: 0, named: [] };
  debts.set(core, debt);
  debt.looks = Math.max(debt.looks - FREE_LOOKS - (core.changeCount - debt.changeCount), 0);
  debt.changeCount = core.changeCount;
  const isBrief = debt.looks > MAX_OWED_LOOKS;
  const isPartial = !isAlone && isBrief && core.owners.size > FREE_LOOKS;
  const suspects = isAlone
    ? [refused]
    : isPartial
      ? [...new Set([0, refused.id, ...debt.named])].flatMap((id) => core.owners.get(id) ?? [])
      : [...core.owners.values()];

  const holders = suspects.map(holderOf).filter(({ bytes }) => bytes > 0);
  const largest = holders.sort(largestFirst).splice(0, NAMED_SESSIONS);
  if (!isAlone) debt.named = largest.map(({ owner }) => owner.id);
  if (!isBrief) debt.looks += suspects.length;
  const lines = largest.map(({ owner, bytes, pinnedBytes, unspentBytes }) => {
    const { liveCount } = core.gateway.call(
      (raw) => raw.sessionStats(owner.slot) as { liveCount: number },
    );
    const details = isBrief && liveCount > FREE_LOOKS ? [] : largestHoldings(owner);
    if (!isBrief) debt.looks += Math.min(liveCount, EXAMINED_RENTALS);
    if (pinnedBytes > 0) details.push(`mapped, and pinned: ${formatBytes(pinnedBytes)}`);
    if (unspentBytes > 0) details.push(`reserved, and not rented: ${formatBytes(unspentBytes)}`);
    return [`${owner.name}: ${formatBytes(bytes)}`, ...details].join("\n    ");
  });
  if (holders.length > 0 && !isPartial) {
    const restBytes = holders.reduce((sum, { bytes }) => sum + bytes, 0);
    lines.push(`${counted(holders.length, "more open session")}: ${formatBytes(restBytes)}`);
  }
  const heading = isPartial ? "\nAmong the holders:" : "\nLargest holders:";
  return lines.length === 0 ? "" : [heading, ...lines].join("\n  ");
}

function holderOf(owner: Owner): Holder {
  return owner.core.gateway.call((raw) => {
    const unspentBytes = raw.unspentBytes(owner.slot);
    const pinnedBytes = raw.mappedBytes(owner.slot, true);
    const bytes = raw.sessionUsedBytes(owner.slot) + pinnedBytes + unspentBytes;
    return { owner, bytes, pinnedBytes, unspentBytes };
  });
}

function largestHoldings(owner: Owner): string[] {
  const holdings = holdingsOf(owner.core, owner, EXAMINED_RENTALS).slice(0, NAMED_LABELS);
  return holdings.map(({ label, site, count, bytes }) => {
    const name = label === undefined ? "no label" : quote(label);
    const where = site === undefined ? "" : `, rented at ${site.split("\n")[0]}`;
    return `${name}: ${formatBytes(bytes)} in ${counted(count, "rental")}${where}`;
  });
}
