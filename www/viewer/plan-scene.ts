import type { PlacedBuffers } from "../../pkg-template/inspect/read-plan.js";
import { waste } from "../../pkg-template/inspect/waste.js";
import { formatBytes, formatCount, plural } from "../shared/format.js";
import { argMax, sumOverTime, toColumns, type Holder, type Scene, type Span } from "./scene.js";

type Buffers = PlacedBuffers["buffers"];

const USUAL_ALIGNMENT = 64;

/** An instant is the stretch between two of the plan's times, however long that is. */
export function planScene(plan: PlacedBuffers): Scene {
  const { buffers, offsets } = plan;
  const { size, sizeNote, alignment, alignmentNote } = extentOf(plan);
  const bounds = new Set(buffers.flatMap(({ lower, upper }) => [lower, upper]));
  const times = Float64Array.from(bounds).sort();
  const instantOf = new Map(Array.from(times, (time, instant) => [time, instant]));
  const indexOf = new Map(buffers.map(({ id }, index) => [id ?? index, index]));

  const all: Span[] = buffers.map(({ lower, upper, size: bytes }, index) => {
    const [start, end] = [instantOf.get(lower)!, instantOf.get(upper)!];
    const address = offsets[index]!;
    return { start, end, address, bytes, holder: index, block: index, born: start, died: end };
  });
  // For the one step that an in-place pair shares its bytes, only the larger of the two counts.
  for (const [index, { aliasOf }] of buffers.entries()) {
    if (aliasOf === undefined) continue;
    const [output, input] = [all[index]!, all[indexOf.get(aliasOf)!]!];
    if (output.bytes > input.bytes) input.end = output.born;
    else output.start = input.died;
  }
  // A view lies inside its source, and an external buffer outside the plan, so neither is drawn.
  const spans = all.filter((_, i) => buffers[i]!.viewOf === undefined && !buffers[i]!.external);
  spans.sort((a, b) => a.start - b.start);

  const { liveBytes, highWaterBytes } = curves(spans, Math.max(times.length - 1, 1));
  const peak = argMax(liveBytes);
  const peakBytes = liveBytes[peak]!;
  const wasted = waste({ highWaterBytes: size, peakLiveBytes: peakBytes });
  return {
    kind: "plan",
    description: describe(buffers),
    figures: [
      { name: "Peak live", value: formatBytes(peakBytes), note: "no plan can be smaller" },
      { name: "Plan size", value: formatBytes(size), note: sizeNote },
      { name: "Waste", value: formatBytes(wasted.bytes), note: wasted.share },
      { name: "Alignment", value: formatBytes(alignment), note: alignmentNote },
    ],
    holders: holdersOf(buffers, indexOf),
    spans: toColumns(spans),
    liveBytes,
    highWaterBytes,
    times,
    peak,
    base: 0,
    top: size,
  };
}

function describe(buffers: Buffers): string {
  const viewCount = buffers.filter(({ viewOf }) => viewOf !== undefined).length;
  const externalCount = buffers.filter(({ external }) => external).length;
  const undrawn = [
    viewCount > 0 && plural(viewCount, "view"),
    externalCount > 0 && plural(externalCount, "external buffer"),
  ].filter(Boolean);
  const whole = `Plan of ${plural(buffers.length, "buffer")}`;
  return undrawn.length > 0 ? `${whole} · not drawn: ${undrawn.join(" and ")}` : whole;
}

function holdersOf(buffers: Buffers, indexOf: Map<string | number, number>): Holder[] {
  // A plan has no sessions, so colours only tell neighbours apart.
  const holders = buffers.map(({ id }, index): Holder => ({
    session: index + 1,
    owner: "",
    label: String(id ?? index),
  }));
  for (const [index, { viewOf }] of buffers.entries()) {
    if (viewOf === undefined) continue;
    (holders[indexOf.get(viewOf)!]!.views ??= []).push(holders[index]!.label!);
  }
  return holders;
}

/** The size that `tensorheap plan` printed. That is rounded up to an alignment, which a CSV lacks. */
function extentOf({ size, alignment, possibleAlignments: possible }: PlacedBuffers) {
  const bytes = (count: number) => `${formatCount(count)} bytes`;
  if (!possible)
    return { size, sizeNote: bytes(size), alignment, alignmentNote: "of every offset" };

  // Offsets with no padding fit many alignments. Of those, only the usual one is worth naming.
  const likely = possible.includes(USUAL_ALIGNMENT) ? USUAL_ALIGNMENT : possible[0]!;
  const rounded = Math.ceil(size / likely) * likely;
  const alignmentNote = "judged from the offsets";
  const noteWith = (first: number, other: string) => bytes(first) + (rounded > size ? other : "");
  if (possible.includes(1)) {
    const other = `, or ${formatCount(rounded)} if planned with --alignment ${likely}`;
    return { size, sizeNote: noteWith(size, other), alignment: 1, alignmentNote };
  }
  const sizeNote = noteWith(rounded, `; the last buffer ends at ${formatCount(size)}`);
  return { size: rounded, sizeNote, alignment: likely, alignmentNote };
}

function curves(spans: Span[], length: number): Pick<Scene, "liveBytes" | "highWaterBytes"> {
  const liveBytes = sumOverTime(length, (add) => {
    for (const { start, end, bytes } of spans) add(start, end, bytes);
  });
  const highWaterBytes = new Float64Array(length);
  for (const { start, end, address, bytes } of spans) {
    if (start < end) highWaterBytes[start] = Math.max(highWaterBytes[start]!, address + bytes);
  }
  for (let instant = 1; instant < length; instant++) {
    highWaterBytes[instant] = Math.max(highWaterBytes[instant]!, highWaterBytes[instant - 1]!);
  }
  return { liveBytes, highWaterBytes };
}
