import type { Holder, Scene } from "./scene.js";

/** Holders with equal keys share a row of the table. */
export type KeyOf = (holder: Holder) => string;

/** Sessions play no part, so one tensor that each request leaves behind adds up. */
export const labelKey: KeyOf = ({ label, site, kind }) =>
  JSON.stringify([label, site, label === undefined && kind]);

/** Sessions that have one label count as one. */
export const sessionKey: KeyOf = ({ owner }) => owner;

/** The table's levels, outermost first. Single blocks come below the last. */
export const LEVELS = {
  label: [labelKey, sessionKey],
  session: [sessionKey, labelKey],
};
export type Grouping = keyof typeof LEVELS;

/** A row of the table: the one at `level` that counts this holder's blocks. */
export interface RowId {
  holder: number;
  level: number;
}

export interface Group {
  key: string;
  holders: Set<number>;
  spans: number[];
  bytes: number;
}

/** Sorts spans into groups, largest first, and then oldest first. */
export function groupSpans(scene: Scene, spans: number[], keyOf: KeyOf): Group[] {
  const byKey = new Map<string, Group>();
  const byHolder = new Map<number, Group>();
  for (const span of spans) {
    const holder = scene.spans.holder[span]!;
    let group = byHolder.get(holder);
    if (!group) {
      const key = keyOf(scene.holders[holder]!);
      group = byKey.get(key) ?? { key, holders: new Set(), spans: [], bytes: 0 };
      group.holders.add(holder);
      byKey.set(key, group);
      byHolder.set(holder, group);
    }
    group.spans.push(span);
    group.bytes += scene.spans.bytes[span]!;
  }
  const firstBorn = ({ spans }: Group) => scene.spans.born[spans[0]!]!;
  return [...byKey.values()].sort((a, b) => b.bytes - a.bytes || firstBorn(a) - firstBorn(b));
}

/** Every holder that the row counts at some instant. */
export function holdersOf({ holders }: Scene, grouping: Grouping, row: RowId): Set<number> {
  const levels = LEVELS[grouping].slice(0, row.level + 1);
  const keys = levels.map((keyOf) => keyOf(holders[row.holder]!));
  const found = new Set<number>();
  holders.forEach((holder, index) => {
    if (levels.every((keyOf, level) => keyOf(holder) === keys[level])) found.add(index);
  });
  return found;
}
