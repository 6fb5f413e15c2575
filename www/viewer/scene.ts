import type { Figure } from "../shared/dom.js";

/** Those whose blocks are counted together: one session's rentals with one label and call site. */
export interface Holder {
  /** Picks the colour. Absent for bytes that no session owns. */
  session?: number | undefined;
  /** The session's name for people. */
  owner: string;
  label?: string | undefined;
  site?: string | undefined;
  /** `workspace`, `pinned` and so on, when it is not a plain tensor. */
  kind?: string | undefined;
  /** The ids of a plan's buffers that are views of this one. */
  views?: string[];
}

/** A block's stay at one address. A block that compaction moves has several. */
export interface Span {
  /** The instants during which it is at this address, half-open. */
  start: number;
  end: number;
  address: number;
  bytes: number;
  /** An index into `Scene.holders`. */
  holder: number;
  /** The same for all spans of a block; in a trace, its id. */
  block: number;
  /** The block's whole life, half-open. */
  born: number;
  died: number;
}

/** Spans by column, in order of `start`: this crosses from the worker with one copy a column. */
export type SpanColumns = Record<keyof Span, Float64Array>;

/** A label, or labels that differ only in their numbers, whose live bytes keep growing. */
export interface Growth {
  /** One holder for each of the labels, oldest first. */
  holders: number[];
  /** Whether a rise is what one request's session left. If not, it is one rental. */
  isByRequest: boolean;
  riseCount: number;
  /** The median. */
  usualRiseBytes: number;
  endBytes: number;
}

/** All that the viewer shows of a file. Time is counted in instants; a snapshot has one. */
export interface Scene {
  kind: "trace" | "snapshot" | "plan";
  description: string;
  warning?: string | undefined;
  figures: Figure[];
  holders: Holder[];
  /** Only a trace has requests to compare. */
  growing?: Growth[];
  spans: SpanColumns;
  /** One value an instant. */
  liveBytes: Float64Array;
  highWaterBytes: Float64Array;
  /** The resident bytes of mapped tensors, which are not live. Absent if there never are any. */
  mappedBytes?: Float64Array | undefined;
  /** Live and mapped bytes together, where those differ from the live ones. */
  heldBytes?: Float64Array;
  /** A plan's own time at each instant, and at its end. */
  times?: Float64Array;
  /** The instant with the most live and mapped bytes. */
  peak: number;
  /** The addresses to show. */
  base: number;
  top: number;
}

export function toColumns(spans: Span[]): SpanColumns {
  const column = (name: keyof Span) => Float64Array.from(spans.map((span) => span[name]));
  return {
    start: column("start"),
    end: column("end"),
    address: column("address"),
    bytes: column("bytes"),
    holder: column("holder"),
    block: column("block"),
    born: column("born"),
    died: column("died"),
  };
}

/** The index of the first largest value from `from` up to `to`. */
export function argMax(values: Float64Array, from = 0, to = values.length): number {
  let best = from;
  for (let i = from + 1; i < to; i++) if (values[i]! > values[best]!) best = i;
  return best;
}

/** The spans that are there at an instant. */
export function spansAt({ spans: { start, end } }: Scene, instant: number): number[] {
  const found = [];
  for (let i = 0; i < start.length && start[i]! <= instant; i++) {
    if (end[i]! > instant) found.push(i);
  }
  return found;
}

/** The bytes that some holders have live, at each instant. */
export function liveBytesOf(scene: Scene, holders: ReadonlySet<number>): Float64Array {
  const { start, end, bytes, holder } = scene.spans;
  return sumOverTime(scene.liveBytes.length, (add) =>
    holder.forEach((index, i) => holders.has(index) && add(start[i]!, end[i]!, bytes[i]!)),
  );
}

/** The total at each instant of the amounts that `fill` adds, each over half-open instants. */
export function sumOverTime(
  length: number,
  fill: (add: (start: number, end: number, amount: number) => void) => void,
): Float64Array {
  const sums = new Float64Array(length + 1);
  fill((start, end, amount) => {
    if (start >= end) return;
    sums[start] += amount;
    sums[end] -= amount;
  });
  for (let instant = 1; instant < length; instant++) sums[instant] += sums[instant - 1]!;
  return sums.slice(0, length);
}

/** Gives equal holders one index. */
export class HolderTable {
  readonly holders: Holder[] = [];
  readonly #indices = new Map<string, number>();

  indexOf(holder: Holder): number {
    const key = JSON.stringify([holder.session, holder.label, holder.site, holder.kind]);
    let index = this.#indices.get(key);
    if (index === undefined) this.#indices.set(key, (index = this.holders.push(holder) - 1));
    return index;
  }
}

export function sessionName(id: number, label: string | undefined): string {
  return label ?? (id === 0 ? "root session" : `session ${id}`);
}
