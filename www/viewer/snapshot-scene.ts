import type { Snapshot, SnapshotBlock } from "../../pkg-template/formats/snapshot.js";
import { formatBytes, plural } from "../shared/format.js";
import { HolderTable, sessionName, toColumns, type Holder, type Scene } from "./scene.js";

export function snapshotScene({ stats, sessions, blocks }: Snapshot): Scene {
  const labels = new Map(sessions.map(({ id, label }) => [id, label]));
  const holderOf = ({ state, session, label, site, kind, pinned }: SnapshotBlock): Holder => {
    if (state === "cached") return { owner: "no session", kind: "cached workspace" };
    const owner = session === undefined ? "no session" : sessionName(session, labels.get(session));
    const kinds = [pinned && "pinned", kind !== "tensor" && kind].filter(Boolean);
    return { session, owner, label, site, kind: kinds.join(" ") || undefined };
  };
  const table = new HolderTable();
  const spans = blocks
    .filter(({ state }) => state !== "free")
    .map((block, index) => ({
      start: 0,
      end: 1,
      address: block.address,
      bytes: block.bytes ?? block.size,
      holder: table.indexOf(holderOf(block)),
      block: index,
      born: 0,
      died: 1,
    }));
  const last = blocks.at(-1);
  const hasMapped = stats.readBytes > 0;
  return {
    kind: "snapshot",
    description: `Snapshot of ${plural(stats.liveCount, "rental")} in ${plural(sessions.length, "session")}`,
    figures: [
      {
        name: "Live",
        value: formatBytes(stats.liveBytes),
        note: `${formatBytes(stats.usedBytes)} with padding`,
      },
      hasMapped
        ? {
            name: "Mapped",
            value: formatBytes(stats.mappedBytes),
            note: `${formatBytes(stats.readBytes)} read so far`,
          }
        : { name: "Peak live", value: formatBytes(stats.peakLiveBytes), note: "the most so far" },
      {
        name: "High-water mark",
        value: formatBytes(stats.highWaterBytes),
        note: `of ${formatBytes(stats.capacityBytes)} grown`,
      },
      {
        name: "Free",
        value: formatBytes(stats.freeBytes),
        note: `largest hole ${formatBytes(stats.largestFreeBytes)}`,
      },
    ],
    holders: table.holders,
    spans: toColumns(spans),
    liveBytes: Float64Array.of(stats.liveBytes),
    highWaterBytes: Float64Array.of(stats.highWaterBytes),
    mappedBytes: hasMapped ? Float64Array.of(stats.mappedBytes) : undefined,
    peak: 0,
    base: blocks[0]?.address ?? 0,
    top: last ? last.address + last.size : 0,
  };
}
