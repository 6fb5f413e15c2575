import type { Core, Owner } from "./core.js";

/** Live rentals that have a session, a label and a call site in common. */
export interface Leak {
  /** The owner's id; absent when only a pin holds the rentals. */
  session?: number;
  sessionLabel?: string;
  label?: string;
  /** Where they were rented, in a pool made with `debug`. */
  site?: string;
  count: number;
  /** As requested. */
  bytes: number;
}

/** Leaves out what is `undefined`, so that the object equals its JSON. */
export function withoutUndefined<T extends object>(fields: T): T {
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== undefined)) as T;
}

/** What a session's newest `most` rentals add up to, largest first. */
export function holdingsOf(core: Core, owner: Owner | undefined, most?: number): Leak[] {
  const byLabel = new Map<string | undefined, Map<string | undefined, Leak>>();
  const leaks: Leak[] = [];
  core.visit(
    owner,
    (block) => {
      const { label, site } = core.noteOf(block) ?? {};
      let bySite = byLabel.get(label);
      if (bySite === undefined) byLabel.set(label, (bySite = new Map<string | undefined, Leak>()));
      let leak = bySite.get(site);
      if (leak === undefined) {
        leak = withoutUndefined({
          session: owner?.id,
          sessionLabel: owner?.label,
          label,
          site,
          count: 0,
          bytes: 0,
        });
        bySite.set(site, leak);
        leaks.push(leak);
      }
      leak.count += Number(block.isFirst);
      leak.bytes += block.bytes;
    },
    most,
  );
  return leaks.sort(largestFirst);
}

export function largestFirst(a: { bytes: number }, b: { bytes: number }): number {
  return b.bytes - a.bytes;
}
