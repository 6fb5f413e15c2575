import type { PlacedBuffers } from "../../pkg-template/formats/read-plan.js";
import { waste } from "../../pkg-template/replay/waste.js";
import { formatBytes, formatCount, plural } from "../shared/format.js";
import { argMax, toColumns, type Scene, type Span } from "./scene.js";

/** An instant is the stretch between two of the plan's times, however long that is. */
export function planScene({ buffers, offsets, size, alignment }: PlacedBuffers): Scene {
  const bounds = new Set(buffers.flatMap(({ lower, upper }) => [lower, upper]));
  const times = Float64Array.from(bounds).sort();
  const instantOf = new Map(Array.from(times, (time, instant) => [time, instant]));
  const indexOf = new Map(buffers.map(({ id }, index) => [id ?? index, index]));

  const spans: Span[] = buffers.map(({ lower, upper, size: bytes }, index) => {
    const [start, end] = [instantOf.get(lower)!, instantOf.get(upper)!];
    const address = offsets[index]!;
    return { start, end, address, bytes, holder: index, block: index, born: start, died: end };
  });
  // For the one step that an in-place pair shares its bytes, only the larger of the two counts.
  for (const [index, { aliasOf }] of buffers.entries()) {
    if (aliasOf === undefined) continue;
    const [output, input] = [spans[index]!, spans[indexOf.get(aliasOf)!]!];
    if (output.bytes > input.bytes) input.end = output.born;
    else output.start = input.died;
  }
  spans.sort((a, b) => a.start - b.start);

  const { liveBytes, highWaterBytes } = curves(spans, Math.max(times.length - 1, 1));
  const peak = argMax(liveBytes);
  const peakBytes = liveBytes[peak]!;
  const wasted = waste({ highWaterBytes: size, peakLiveBytes: peakBytes });
  return {
    kind: "plan",
    description: `Plan of ${plural(buffers.length, "buffer")}`,
    figures: [
      { name: "Peak live", value: formatBytes(peakBytes), note: "no plan can be smaller" },
      { name: "Plan size", value: formatBytes(size), note: `${formatCount(size)} bytes` },
      { name: "Waste", value: formatBytes(wasted.bytes), note: wasted.share },
      { name: "Alignment", value: formatBytes(alignment), note: "of every offset" },
    ],
    // A plan has no sessions, so colours only tell neighbours apart.
    holders: buffers.map(({ id }, index) => ({
      session: index + 1,
      owner: "",
      label: String(id ?? index),
    })),
    spans: toColumns(spans),
    liveBytes,
    highWaterBytes,
    times,
    peak,
    base: 0,
    top: size,
  };
}

function curves(spans: Span[], length: number): Pick<Scene, "liveBytes" | "highWaterBytes"> {
  const liveBytes = new Float64Array(length + 1);
  const highWaterBytes = new Float64Array(length + 1);
  for (const { start, end, address, bytes } of spans) {
    if (start >= end) continue;
    liveBytes[start] += bytes;
    liveBytes[end] -= bytes;
    highWaterBytes[start] = Math.max(highWaterBytes[start]!, address + bytes);
  }
  for (let instant = 1; instant < length; instant++) {
    liveBytes[instant] += liveBytes[instant - 1]!;
    highWaterBytes[instant] = Math.max(highWaterBytes[instant]!, highWaterBytes[instant - 1]!);
  }
  return { liveBytes: liveBytes.slice(0, length), highWaterBytes: highWaterBytes.slice(0, length) };
}
