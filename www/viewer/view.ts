import { Axis } from "./axis.js";
import { spansAt, type Scene } from "./scene.js";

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
  /** The holders picked in the table. */
  lit: ReadonlySet<number> | undefined;

  constructor(scene: Scene) {
    this.scene = scene;
    this.time = new Axis(0, scene.liveBytes.length, 8);
    // Some room above the top keeps the high-water line clear of the frame.
    const room = scene.kind === "snapshot" ? 0 : (scene.top - scene.base) / 32;
    // Starting at 0 when that is near gives the axis its first tick.
    const base = scene.base < (scene.top - scene.base) / 256 ? 0 : scene.base;
    this.addresses = new Axis(base, scene.top + room, 256);
    this.cursor = scene.peak;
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

  /** Zooms on the selected block, or else on the top of the heap, where most happens. */
  zoomAddresses(factor: number): void {
    const { address, bytes } = this.scene.spans;
    const span = this.selected;
    const around = span === undefined ? this.addresses.to : address[span]! + bytes[span]! / 2;
    this.addresses.zoom(factor, around);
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
