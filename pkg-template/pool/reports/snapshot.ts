import type { RentedBlock } from "../../bridge/blocks.js";
import type { Core, Owner } from "../../bridge/core.js";
import { withoutUndefined } from "../../bridge/holders.js";
import { SNAPSHOT_FORMAT, type Snapshot, type SnapshotBlock } from "../../formats/snapshot.js";

export function takeSnapshot(core: Core): Snapshot {
  const owners = [...core.owners.values()];
  const blocks: SnapshotBlock[] = [];
  const add = (rented: RentedBlock, owner: Owner | undefined): void => {
    const { address, size, kind, bytes, refCount, pinned } = rented;
    const { label, site } = core.noteOf(rented) ?? {};
    const block: SnapshotBlock =
      kind === "mapped"
        ? { address, size, state: "mapped", kind, bytes }
        : { address, size, state: "live", kind, bytes, refCount };
    if (owner) block.session = owner.id;
    if (label !== undefined) block.label = label;
    if (site !== undefined) block.site = site;
    if (pinned) block.pinned = true;
    blocks.push(block);
  };
  for (const owner of [...owners, undefined]) core.visit(owner, (rented) => add(rented, owner));
  core.visitMapped(add);
  const visitor = {
    idle(address: number, size: number, cached: boolean): void {
      blocks.push({ address, size, state: cached ? "cached" : "free" });
    },
  };
  core.gateway.call((raw) => raw.visitIdle(visitor));
  const stats = core.stats();
  return {
    format: SNAPSHOT_FORMAT,
    version: stats.mappedBytes > 0 ? 2 : 1,
    stats,
    sessions: owners.map(({ id, label, maxBytes }) => withoutUndefined({ id, label, maxBytes })),
    // A group's empty member takes no space, and may outlive the bytes around it.
    blocks: blocks.filter(({ size }) => size > 0).sort((a, b) => a.address - b.address),
  };
}
