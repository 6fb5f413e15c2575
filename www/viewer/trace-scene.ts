import type { Pool } from "../../pkg-template/api.js";
import type { PoolStats } from "../../pkg-template/formats/snapshot.js";
import { missingEvents, STEP, type Trace } from "../../pkg-template/formats/trace.js";
import { enoughMaxBytes } from "../../pkg-template/inspect/budget.js";
import { HEAP_BASE, replay, type Held } from "../../pkg-template/inspect/replay.js";
import { waste } from "../../pkg-template/inspect/waste.js";
import type { Figure } from "../shared/dom.js";
import { formatBytes, formatCount, plural } from "../shared/format.js";
import { growingLabels } from "./growth.js";
import {
  argMax,
  HolderTable,
  sessionName,
  sumOverTime,
  toColumns,
  type Scene,
  type Span,
} from "./scene.js";

/** A live rental, and where it has been. */
interface Stay {
  readonly held: Held;
  readonly spans: Span[];
  /** That of the last span. */
  address: number;
  /** Its place in the list of live rentals. */
  position: number;
}

/** Watches a replay. Instant `t` is the pool just after event `t`. */
class Timeline {
  readonly spans: Span[] = [];
  readonly table = new HolderTable();
  /** Each rental's index in the table. */
  readonly holderOf: number[] = [];
  readonly liveBytes: Float64Array;
  readonly highWaterBytes: Float64Array;
  readonly #trace: Trace;
  readonly #stayByRental = new Map<number, Stay>();
  /** The same, as a list: every move scans them all. */
  readonly #stays: Stay[] = [];
  #now = 0;
  #movedBytes = 0;

  constructor(trace: Trace) {
    this.#trace = trace;
    this.liveBytes = new Float64Array(Math.max(trace.events.length, 1));
    this.highWaterBytes = new Float64Array(this.liveBytes.length);
  }

  readonly observe = (event: number, live: ReadonlyMap<number, Held>, pool: Pool): void => {
    const { liveBytes, highWaterBytes, movedBytes } = pool.stats();
    if (movedBytes !== this.#movedBytes) this.#followMoves();
    if (event >= 0) this.#rented(event, live.get(event)!);
    else if (event !== STEP) this.#freed(~event);
    this.#movedBytes = movedBytes;
    this.liveBytes[this.#now] = liveBytes;
    this.highWaterBytes[this.#now++] = highWaterBytes;
  };

  #rented(index: number, held: Held): void {
    const address = held.ptr;
    const { id, bytes, session, label, kind } = this.#trace.rentals[index]!;
    const owner = sessionName(session, this.#trace.sessionLabels.get(session));
    const holder = this.table.indexOf({ session, owner, label, kind });
    this.holderOf[index] = holder;
    const [start, end] = [this.#now, this.liveBytes.length];
    const span = { start, end, address, bytes, holder, block: id, born: start, died: end };
    this.spans.push(span);
    const stay = { held, spans: [span], address, position: this.#stays.length };
    this.#stays.push(stay);
    this.#stayByRental.set(index, stay);
  }

  #freed(index: number): void {
    const { spans, position } = this.#stayByRental.get(index)!;
    this.#stayByRental.delete(index);
    const last = this.#stays.pop()!;
    if (last.position !== position) this.#stays[(last.position = position)] = last;
    spans.at(-1)!.end = this.#now;
    for (const span of spans) span.died = this.#now;
  }

  #followMoves(): void {
    for (const stay of this.#stays) {
      const address = stay.held.ptr;
      if (address === stay.address) continue;
      const last = stay.spans.at(-1)!;
      const next = { ...last, start: this.#now, address };
      last.end = this.#now;
      stay.address = address;
      stay.spans.push(next);
      this.spans.push(next);
    }
  }
}

/** Replays the trace in a real pool, and notes where that pool puts each block. */
export function traceScene(trace: Trace, compact: boolean): Scene {
  let timeline!: Timeline;
  const { stats } = replay(trace, { compact }, () => (timeline = new Timeline(trace)).observe);
  const sessionCount = new Set(trace.rentals.map(({ session }) => session)).size;
  const missing = missingEvents(trace);
  // A replay rents mapped bytes like any others, so they are taken out of its live bytes here.
  const { holders } = timeline.table;
  const mapped = timeline.spans.filter(({ holder }) => holders[holder]!.kind === "mapped");
  const mappedBytes = sumOverTime(timeline.liveBytes.length, (add) =>
    mapped.forEach(({ start, end, bytes }) => add(start, end, bytes)),
  );
  const liveBytes = timeline.liveBytes.map((bytes, instant) => bytes - mappedBytes[instant]!);
  return {
    kind: "trace",
    description: [
      `Trace of ${plural(trace.events.length, "event")} in ${plural(sessionCount, "session")}`,
      trace.notes.get("model"),
    ]
      .filter(Boolean)
      .join(" · "),
    warning: missing && `This may not be the whole run: ${missing}.`,
    figures:
      mapped.length > 0
        ? mappedFigures(stats, liveBytes, mappedBytes, mapped)
        : figures(stats, enoughMaxBytes(trace, compact, stats), compact),
    holders,
    growing: growingLabels(trace, timeline.holderOf),
    spans: toColumns(timeline.spans),
    liveBytes,
    ...(mapped.length > 0 && { mappedBytes, heldBytes: timeline.liveBytes }),
    highWaterBytes: timeline.highWaterBytes,
    peak: argMax(timeline.liveBytes),
    base: HEAP_BASE,
    top: HEAP_BASE + stats.highWaterBytes,
  };
}

function figures(stats: PoolStats, maxBytes: number, compact: boolean): Figure[] {
  const wasted = waste(stats);
  return [
    {
      name: "Peak live",
      value: formatBytes(stats.peakLiveBytes),
      note: `${formatBytes(stats.liveBytes)} live at the end`,
    },
    {
      name: "High-water mark",
      value: formatBytes(stats.highWaterBytes),
      note: compact ? `after moving ${formatBytes(stats.movedBytes)}` : "heap ever handed out",
    },
    { name: "Waste", value: formatBytes(wasted.bytes), note: wasted.share },
    { name: "Enough maxBytes", value: formatCount(maxBytes), note: "checked by replaying" },
  ];
}

/** Mapped bytes fill whatever budget there is, so waste and a sufficient budget would say nothing. */
function mappedFigures(
  stats: PoolStats,
  liveBytes: Float64Array,
  mappedBytes: Float64Array,
  reads: Span[],
): Figure[] {
  const [peakLive, peakMapped] = [liveBytes, mappedBytes].map((all) =>
    formatBytes(all[argMax(all)]!),
  );
  const readBytes = reads.reduce((sum, { bytes }) => sum + bytes, 0);
  return [
    {
      name: "Peak live",
      value: peakLive!,
      note: `${formatBytes(liveBytes.at(-1)!)} live at the end`,
    },
    { name: "Peak mapped", value: peakMapped!, note: "resident, and evicted at need" },
    {
      name: "Made resident",
      value: formatBytes(readBytes),
      note: `in ${plural(reads.length, "read")}`,
    },
    { name: "High-water mark", value: formatBytes(stats.highWaterBytes), note: "in a replay" },
  ];
}
