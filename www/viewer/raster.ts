import { sessionColour, type Rgb } from "../shared/palette.js";
import type { Axis } from "./axis.js";
import { argMax, type Scene } from "./scene.js";

/** Blocks this many pixels across get an edge, which sets them off from their neighbours. */
const EDGED_PIXELS = 4;
const EDGE_SHADE = 0.8;
const DIMMED_ALPHA = 44;

function packed([red, green, blue]: Rgb, shade: number, alpha: number): number {
  return (alpha << 24) | ((blue * shade) << 16) | ((green * shade) << 8) | (red * shade);
}

/**
 * The blocks in view, as pixels. A column shows one instant: the fullest of those that it covers.
 * So blocks never overlap in the picture, no peak is lost, and the work grows with pixels plus
 * blocks, never with their product.
 */
export class Raster {
  readonly image: ImageData;
  /** The instant that each column shows, never decreasing. */
  readonly instants: Int32Array;
  /** The span at each pixel, or -1. */
  readonly #spans: Int32Array;
  readonly #pixels: Int32Array;

  constructor(width: number, height: number) {
    this.image = new ImageData(width, height);
    this.instants = new Int32Array(width);
    this.#spans = new Int32Array(width * height);
    this.#pixels = new Int32Array(this.image.data.buffer);
  }

  /** Both shares run from 0 to 1, from the top left. */
  at(shareX: number, shareY: number): { instant: number; span: number | undefined } {
    const { width, height } = this.image;
    const x = Math.max(0, Math.min(Math.floor(shareX * width), width - 1));
    const inside = shareY >= 0 && shareY < 1;
    const span = inside ? this.#spans[Math.floor(shareY * height) * width + x]! : -1;
    return { instant: this.instants[x]!, span: span < 0 ? undefined : span };
  }

  /** With `lit`, the blocks of all other holders are dimmed. */
  draw(scene: Scene, time: Axis, addresses: Axis, lit: ReadonlySet<number> | undefined): void {
    const { width, height } = this.image;
    const { start, end, address, bytes, holder } = scene.spans;
    this.#sample(scene.heldBytes ?? scene.liveBytes, time);
    this.#pixels.fill(0);
    this.#spans.fill(-1);
    const rowsPerByte = height / addresses.extent;
    // Blocks under a pixel tall still get one, or a small leak would be invisible. Thousands may
    // share a row, so each takes only the columns that earlier ones have left.
    const thinUntil = new Int32Array(height);
    const lastInstant = this.instants[width - 1]!;

    for (let i = 0; i < start.length && start[i]! <= lastInstant; i++) {
      if (end[i]! <= this.instants[0]! || bytes[i] === 0) continue;
      const low = (addresses.to - address[i]!) * rowsPerByte;
      const high = low - bytes[i]! * rowsPerByte;
      if (low <= 0 || high >= height) continue;
      let left = this.#firstColumnFrom(start[i]!);
      const right = this.#firstColumnFrom(end[i]!);
      if (left >= right) continue;

      const dimmed = lit !== undefined && !lit.has(holder[i]!);
      let top = Math.max(Math.round(high), 0);
      let bottom = Math.min(Math.round(low), height);
      const thin = top === bottom;
      if (thin) {
        if (dimmed) continue;
        top = Math.min(top, height - 1);
        bottom = top + 1;
        left = Math.max(left, thinUntil[top]!);
        if (left >= right) continue;
        thinUntil[top] = right;
      }
      const colour = sessionColour(scene.holders[holder[i]!]!.session);
      // A thin block may cover its neighbour's edge, so it takes an edge's shade.
      const shade = thin && lit === undefined ? EDGE_SHADE : 1;
      this.#fill(i, left, right, top, bottom, colour, shade, dimmed);
    }
  }

  #fill(
    span: number,
    left: number,
    right: number,
    top: number,
    bottom: number,
    colour: Rgb,
    shade: number,
    dimmed: boolean,
  ): void {
    const alpha = dimmed ? DIMMED_ALPHA : 255;
    const [body, edge] = [packed(colour, shade, alpha), packed(colour, EDGE_SHADE, alpha)];
    const [pixels, spans, width] = [this.#pixels, this.#spans, this.image.width];
    const tall = bottom - top >= EDGED_PIXELS;
    const wide = right - left >= EDGED_PIXELS;
    for (let y = top; y < bottom; y++) {
      const value = tall && y === top ? edge : body;
      for (let at = y * width + left, stop = y * width + right; at < stop; at++) {
        // A dimmed block must not cover a thin one that is lit.
        if (dimmed && spans[at]! >= 0) continue;
        pixels[at] = value;
        spans[at] = span;
      }
      if (tall && wide && left > 0 && spans[y * width + left] === span) {
        pixels[y * width + left] = edge;
      }
    }
  }

  #sample(liveBytes: Float64Array, time: Axis): void {
    const { instants } = this;
    const instantAt = (x: number) => Math.floor(time.valueAt(x / instants.length));
    for (let x = 0; x < instants.length; x++) {
      const from = Math.min(instantAt(x), liveBytes.length - 1);
      instants[x] = argMax(liveBytes, from, Math.min(instantAt(x + 1), liveBytes.length));
    }
  }

  /** The first column that shows this instant or a later one. */
  #firstColumnFrom(instant: number): number {
    let [low, high] = [0, this.instants.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.instants[middle]! < instant) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}
