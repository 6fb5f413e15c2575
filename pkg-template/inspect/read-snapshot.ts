import { invalid } from "../base/errors.js";
import { describe } from "../base/text.js";
import {
  RENTAL_KINDS,
  SNAPSHOT_FORMAT,
  SNAPSHOT_VERSIONS,
  type PoolStats,
  type Snapshot,
  type SnapshotBlock,
  type SnapshotSession,
} from "../formats/snapshot.js";

interface Rule {
  expected: string;
  test(value: unknown): boolean;
}
type Rules<T> = Record<keyof T, Rule>;

const whole: Rule = {
  expected: "a whole number",
  test: (value) => Number.isSafeInteger(value) && (value as number) >= 0,
};
const text: Rule = { expected: "a string", test: (value) => typeof value === "string" };
const flag: Rule = { expected: "true or false", test: (value) => typeof value === "boolean" };

function oneOf(names: readonly unknown[]): Rule {
  return { expected: `one of ${names.join(", ")}`, test: (value) => names.includes(value) };
}

function optional({ expected, test }: Rule): Rule {
  return { expected, test: (value) => value === undefined || test(value) };
}

const STATS: Rules<PoolStats> = {
  liveBytes: whole,
  peakLiveBytes: whole,
  liveCount: whole,
  usedBytes: whole,
  cachedBytes: whole,
  freeBytes: whole,
  capacityBytes: whole,
  largestFreeBytes: whole,
  highWaterBytes: whole,
  sessionCount: whole,
  growCount: whole,
  movedBytes: whole,
  mappedBytes: whole,
  readBytes: whole,
};
/** A snapshot of version 1 need not have these. */
const NOTHING_MAPPED = { mappedBytes: 0, readBytes: 0 };
const SESSION: Rules<SnapshotSession> = {
  id: whole,
  label: optional(text),
  maxBytes: optional(whole),
};
const BLOCK: Rules<SnapshotBlock> = {
  address: whole,
  size: whole,
  state: oneOf(["live", "mapped", "cached", "free"]),
  kind: optional(oneOf(RENTAL_KINDS)),
  bytes: optional(whole),
  session: optional(whole),
  label: optional(text),
  refCount: optional(whole),
  pinned: optional(flag),
  site: optional(text),
};

/** Checks parsed JSON to be a whole and consistent snapshot. Unknown fields are left alone. */
export function checkedSnapshot(json: unknown): Snapshot {
  const { format, version, stats, sessions, blocks } = object(json, "the snapshot");
  if (format !== SNAPSHOT_FORMAT) {
    throw invalid(`format must be "${SNAPSHOT_FORMAT}", not ${describe(format)}`);
  }
  if (!whole.test(version)) throw invalid(`version must be a number, not ${describe(version)}`);
  const known = SNAPSHOT_VERSIONS.find((each) => each === version);
  if (known === undefined) {
    throw invalid(
      `snapshot version ${describe(version)} is unknown; ` +
        `this release reads versions ${SNAPSHOT_VERSIONS.join(" and ")}`,
    );
  }
  const snapshot: Snapshot = {
    format,
    version: known,
    stats: record(
      { ...(known === 1 && NOTHING_MAPPED), ...object(stats, "stats") },
      STATS,
      "stats",
    ),
    sessions: list(sessions, SESSION, "sessions"),
    blocks: list(blocks, BLOCK, "blocks"),
  };
  checkBlocks(snapshot);
  checkTotals(snapshot);
  return snapshot;
}

function object(value: unknown, path: string): Record<string, unknown> {
  if (typeof value !== "object" || value === null || Array.isArray(value)) {
    throw invalid(`${path} must be an object, not ${describe(value)}`);
  }
  return value as Record<string, unknown>;
}

function record<T>(value: unknown, rules: Rules<T>, path: string): T {
  const fields = object(value, path);
  for (const [name, rule] of Object.entries<Rule>(rules)) {
    if (!rule.test(fields[name])) {
      throw invalid(`${path}.${name} must be ${rule.expected}, not ${describe(fields[name])}`);
    }
  }
  return fields as T;
}

function list<T>(value: unknown, rules: Rules<T>, path: string): T[] {
  if (!Array.isArray(value)) throw invalid(`${path} must be an array, not ${describe(value)}`);
  return value.map((item, index) => record(item, rules, `${path}[${index}]`));
}

function checkBlocks({ sessions, blocks }: Snapshot): void {
  const sessionIds = new Set(sessions.map(({ id }) => id));
  if (sessionIds.size < sessions.length) throw invalid("two sessions have the same id");
  let previousEnd = 0;
  for (const [index, { address, size, state, kind, bytes, session }] of blocks.entries()) {
    const path = `blocks[${index}]`;
    if (address < previousEnd) throw invalid(`${path} starts before the block above it ends`);
    previousEnd = address + size;
    if (!Number.isSafeInteger(previousEnd)) throw invalid(`${path} ends beyond any memory`);
    // Release 0.1 gave all the bytes of a binding in several holes to its first block.
    const isHeld = state === "live" || state === "mapped";
    if (isHeld && (bytes === undefined || (bytes > size && kind !== "binding"))) {
      throw invalid(`${path} is ${state}, so it needs bytes, of at most its size`);
    }
    if (session !== undefined && !sessionIds.has(session)) {
      throw invalid(`${path} belongs to session ${session}, which is not among the sessions`);
    }
  }
}

/** A block that was lost or edited would otherwise be drawn beside figures that deny it. */
function checkTotals({ stats, blocks }: Snapshot): void {
  const totals = {
    liveBytes: 0,
    usedBytes: 0,
    mappedBytes: 0,
    cachedBytes: 0,
    freeBytes: 0,
    capacityBytes: 0,
  };
  for (const { state, size, bytes = 0 } of blocks) {
    totals[state === "live" ? "usedBytes" : (`${state}Bytes` as const)] += size;
    totals.capacityBytes += size;
    if (state === "live") totals.liveBytes += bytes;
  }
  // Members of a packed group can lie off the 64-byte grid. No block lists the used slivers that
  // are left on either side of one when its neighbours go.
  const sliverBytes = 128 * blocks.filter(({ kind }) => kind === "member").length;
  for (const [name, total] of Object.entries(totals)) {
    const stated = stats[name as keyof typeof totals];
    const slackBytes = name === "usedBytes" || name === "capacityBytes" ? sliverBytes : 0;
    if (total > stated || total + slackBytes < stated) {
      throw invalid(`stats.${name} is ${stated}, but the blocks add up to ${total}`);
    }
  }
}
