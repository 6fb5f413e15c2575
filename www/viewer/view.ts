import { Axis } from "./axis.js";
import { holdersOf, type Grouping, type RowId } from "./grouping.js";
import { liveBytesOf, spansAt, type Scene } from "./scene.js";

/** A jump to the peak shows this share of the time around it, but at least so many instants. */
const PEAK_SHARE = 1 / 50;
const PEAK_INSTANTS = 200;

/** What the user is looking at in a scene. */
export class View {
  readonly scene: Scene;
  readonly time: Axis;
  readonly addresses: Axis;
  /** The instant that the table describes. */
  cursor: number;
  /** The span whose details are shown. */
  selected: number | undefined;
  readonly firstGrouping: Grouping;
  grouping: Grouping;
  /** The innermost open row of the table. Those that contain it are open too, and no others. */
  opened: RowId | undefined;
  /** That row's holders, and their live bytes at each instant. */
  lit: ReadonlySet<number> | undefined;
  litBytes: Float64Array | undefined;
  /** The lengths of the table's lists whose last row, "others", was pressed. */
  readonly rowCounts = new Map<string, number>();

  constructor(scene: Scene) {
    this.scene = scene;
    this.time = new Axis(0, scene.liveBytes.length, 8);
    // Some room above the top keeps the high-water line clear of the frame.
    const room = scene.kind === "snapshot" ? 0 : (scene.top - scene.base) / 32;
    // Starting at 0 when that is near gives the axis its first tick.
    const base = scene.base < (scene.top - scene.base) / 256 ? 0 : scene.base;
    this.addresses = new Axis(base, scene.top + room, 256);
    this.cursor = scene.peak;
    const labelled = scene.holders.some(({ label, site }) => (label ?? site) !== undefined);
    this.grouping = this.firstGrouping = labelled ? "label" : "session";
  }

  get lastInstant(): number {
    return this.scene.liveBytes.length - 1;
  }

  moveCursor(instant: number): void {
    this.cursor = Math.max(0, Math.min(instant, this.lastInstant));
    this.time.reveal(this.cursor + 0.5);
    this.selected = undefined;
  }

  jumpToPeak(): void {
    this.moveCursor(this.scene.peak);
    this.time.centre(this.cursor + 0.5, Math.max(this.lastInstant * PEAK_SHARE, PEAK_INSTANTS));
    this.addresses.reset();
  }

  zoomTime(factor: number): void {
    this.time.zoom(factor, this.cursor + 0.5);
  }

  /** Zooming in centres on a block, so that it never ends in a hole or above the heap. */
  zoomAddresses(factor: number): void {
    const { addresses } = this;
    const middle = addresses.valueAt(0.5);
    const around = factor > 1 ? this.#nearestHeldAddress(middle) : middle;
    addresses.centre(around, addresses.extent / factor);
  }

  /** Looks in the selected block, then in the open row's, those at the cursor, and all others. */
  #nearestHeldAddress(wanted: number): number {
    const { start, end, address, bytes, holder } = this.scene.spans;
    const { time, cursor } = this;
    let best = { rank: -1, distance: Infinity, address: wanted };
    for (let span = 0; span < start.length && start[span]! < time.to; span++) {
      if (end[span]! <= time.from || bytes[span] === 0) continue;
      const rank =
        4 * Number(span === this.selected) +
        2 * Number(this.lit?.has(holder[span]!) ?? false) +
        Number(start[span]! <= cursor && cursor < end[span]!);
      const nearest = Math.max(address[span]!, Math.min(wanted, address[span]! + bytes[span]!));
      const distance = Math.abs(nearest - wanted);
      if (rank > best.rank || (rank === best.rank && distance < best.distance)) {
        best = { rank, distance, address: nearest };
      }
    }
    return best.address;
  }

  groupBy(grouping: Grouping): void {
    this.grouping = grouping;
    this.rowCounts.clear();
    this.open(undefined);
  }

  open(row: RowId | undefined): void {
    this.opened = row;
    this.lit = row && holdersOf(this.scene, this.grouping, row);
    this.litBytes = this.lit && liveBytesOf(this.scene, this.lit);
  }

  resetZoom(): void {
    this.time.reset();
    this.addresses.reset();
  }

  select(span: number): void {
    const { address, bytes } = this.scene.spans;
    this.selected = span;
    this.time.reveal(this.cursor + 0.5);
    this.addresses.reveal(address[span]! + bytes[span]! / 2);
  }

  /** Selects the next block up (1) or down (-1) at the cursor. */
  selectNext(direction: 1 | -1): void {
    const { address } = this.scene.spans;
    const spans = spansAt(this.scene, this.cursor);
    spans.sort((a, b) => direction * (address[a]! - address[b]!));
    const span = spans[Math.min(spans.indexOf(this.selected ?? -1) + 1, spans.length - 1)];
    if (span !== undefined) this.select(span);
  }
}
