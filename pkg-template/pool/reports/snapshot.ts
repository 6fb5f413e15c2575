import type { Core } from "../../bridge/core.js";
import { withoutUndefined } from "../../bridge/holders.js";
import {
  SNAPSHOT_FORMAT,
  SNAPSHOT_VERSION,
  type Snapshot,
  type SnapshotBlock,
} from "../../formats/snapshot.js";

export function takeSnapshot(core: Core): Snapshot {
  const owners = [...core.owners.values()];
  const blocks: SnapshotBlock[] = [];
  for (const owner of [...owners, undefined]) {
    core.visit(owner, (rented) => {
      const { address, size, kind, bytes, refCount, pinned } = rented;
      const { label, site } = core.noteOf(rented) ?? {};
      const block: SnapshotBlock = { address, size, state: "live", kind, bytes, refCount };
      if (owner) block.session = owner.id;
      if (label !== undefined) block.label = label;
      if (site !== undefined) block.site = site;
      if (pinned) block.pinned = true;
      blocks.push(block);
    });
  }
  const visitor = {
    idle(address: number, size: number, cached: boolean): void {
      blocks.push({ address, size, state: cached ? "cached" : "free" });
    },
  };
  core.gateway.call((raw) => raw.visitIdle(visitor));
  return {
    format: SNAPSHOT_FORMAT,
    version: SNAPSHOT_VERSION,
    stats: core.stats(),
    sessions: owners.map(({ id, label, maxBytes }) => withoutUndefined({ id, label, maxBytes })),
    // A group's empty member takes no space, and may outlive the bytes around it.
    blocks: blocks.filter(({ size }) => size > 0).sort((a, b) => a.address - b.address),
  };
}
