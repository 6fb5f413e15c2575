import type { Frame } from "../shared/canvas.js";
import { formatBytes } from "../shared/format.js";
import { ticks } from "./axis.js";
import type { Raster } from "./raster.js";
import type { View } from "./view.js";
import { shown, timeOf } from "./words.js";

export interface Box {
  x: number;
  y: number;
  width: number;
  height: number;
}

/** Where the blocks go and, unless the scene is one instant, the curves below them. */
export interface Layout {
  map: Box;
  curves: Box | undefined;
}

const AXIS_WIDTH = 62;
const AXIS_HEIGHT = 22;
const GAP = 14;
const LABEL_HEIGHT = 15;
/** Dark enough for every session's colour, in both themes. */
const LABEL_COLOUR = "#10141c";

export function layOut({ width, height }: Frame, view: View): Layout {
  const column = { x: AXIS_WIDTH, width: Math.max(width - AXIS_WIDTH - 2, 1) };
  if (view.scene.kind === "snapshot") {
    return { map: { ...column, y: 8, height: height - 16 }, curves: undefined };
  }
  const curvesHeight = Math.round(height * 0.19);
  const curvesY = height - AXIS_HEIGHT - curvesHeight;
  return {
    map: { ...column, y: 8, height: curvesY - GAP - 8 },
    curves: { ...column, y: curvesY, height: curvesHeight },
  };
}

/** A span's rectangle, cut to the map. */
export function boxOf(view: View, map: Box, span: number): Box {
  const { start, end, address, bytes } = view.scene.spans;
  const within = (share: number) => Math.max(0, Math.min(share, 1));
  const x = (instant: number) => map.x + within(view.time.shareOf(instant)) * map.width;
  const y = (at: number) => map.y + (1 - within(view.addresses.shareOf(at))) * map.height;
  const [left, top] = [x(start[span]!), y(address[span]! + bytes[span]!)];
  return { x: left, y: top, width: x(end[span]!) - left, height: y(address[span]!) - top };
}

/** Paints the chart around `blocks`, a canvas that holds the raster's image. */
export function paint(
  frame: Frame,
  view: View,
  { map, curves }: Layout,
  raster: Raster,
  blocks: CanvasImageSource,
  outlined: number | undefined,
): void {
  const { context, theme } = frame;
  paintByteAxis(frame, map, view.addresses.from, view.addresses.to);
  context.imageSmoothingEnabled = false;
  context.drawImage(blocks, map.x, map.y, map.width, map.height);
  paintLabels(frame, view, map);
  if (curves) {
    const { base, highWaterBytes } = view.scene;
    const mark = (instant: number) => view.addresses.shareOf(base + highWaterBytes[instant]!);
    paintCurve(frame, map, raster, mark, theme.mark, false);
    paintCurves(frame, view, curves, raster);
    paintTimeAxis(frame, view, curves);
    paintCursor(frame, view, map, curves);
  }
  if (outlined !== undefined) {
    const { x, y, width, height } = boxOf(view, map, outlined);
    context.strokeStyle = theme.text;
    context.lineWidth = 1.5;
    context.strokeRect(x, y, Math.max(width, 1), Math.max(height, 1));
  }
}

/** Ticks in the one unit that names them all exactly and briefly; deep in a zoom, in hex. */
function tickTexts(values: number[]): string[] {
  const largest = values.at(-1) ?? 0;
  for (const [power, unit] of [...["B", "KiB", "MiB", "GiB"].entries()].reverse()) {
    const scaled = values.map((value) => value / 1024 ** power);
    if (largest >= 1024 ** power && scaled.every((value) => String(value).length <= 5)) {
      return scaled.map((value) => (value === 0 ? "0" : `${value} ${unit}`));
    }
  }
  return values.map((value) => `0x${value.toString(16)}`);
}

function paintByteAxis({ context, theme }: Frame, box: Box, from: number, to: number): void {
  context.fillStyle = theme.plot;
  context.fillRect(box.x, box.y, box.width, box.height);
  context.textAlign = "right";
  context.textBaseline = "middle";
  const values = ticks(from, to, box.height / 32, "bytes");
  const texts = tickTexts(values);
  for (const [index, value] of values.entries()) {
    const y = Math.round(box.y + (1 - (value - from) / (to - from)) * box.height);
    context.fillStyle = theme.line;
    context.fillRect(box.x - 3, y, box.width + 3, 1);
    context.fillStyle = theme.muted;
    context.fillText(texts[index]!, box.x - 6, y, box.x - 6);
  }
}

function paintTimeAxis({ context, theme }: Frame, view: View, box: Box): void {
  const { scene, time } = view;
  context.textAlign = "center";
  context.textBaseline = "top";
  const bottom = box.y + box.height;
  for (const instant of ticks(time.from, time.to, box.width / 70, "count")) {
    const x = Math.round(box.x + time.shareOf(instant) * box.width);
    const text = timeOf(scene, instant);
    const rightmost = box.x + box.width - context.measureText(text).width / 2;
    context.fillStyle = theme.muted;
    context.fillRect(x, bottom, 1, 4);
    context.fillText(text, Math.min(x, rightmost), bottom + 7);
  }
}

function paintCurves(frame: Frame, { scene, litBytes }: View, box: Box, raster: Raster): void {
  const top = Math.max(scene.highWaterBytes.at(-1)!, scene.liveBytes[scene.peak]!, 1) * 1.08;
  paintByteAxis(frame, box, 0, top);
  paintCurve(frame, box, raster, (t) => scene.liveBytes[t]! / top, frame.theme.accent, true);
  paintCurve(frame, box, raster, (t) => scene.highWaterBytes[t]! / top, frame.theme.mark, false);
  if (litBytes) paintCurve(frame, box, raster, (t) => litBytes[t]! / top, frame.theme.text, true);
}

/**
 * Upright bars join each value to the last, and level stretches are one bar. Stroking a path that
 * zigzags at every pixel would take far longer.
 */
function paintCurve(
  { context }: Frame,
  box: Box,
  { instants }: Raster,
  shareAt: (instant: number) => number,
  colour: string,
  filled: boolean,
): void {
  const columnWidth = box.width / instants.length;
  const yAt = (column: number) => Math.round(box.y + (1 - shareAt(instants[column]!)) * box.height);
  context.save();
  context.beginPath();
  context.rect(box.x, box.y, box.width, box.height);
  context.clip();
  context.fillStyle = colour;
  const bars = (draw: (x: number, width: number, y: number, before: number) => void) => {
    let before = yAt(0);
    for (let column = 0, next = 1; column < instants.length; column = next++) {
      const y = yAt(column);
      while (y === before && next < instants.length && yAt(next) === y) next++;
      draw(box.x + column * columnWidth, (next - column) * columnWidth, y, before);
      before = y;
    }
  };
  bars((x, width, y, before) =>
    context.fillRect(x, Math.min(y, before) - 0.75, width, Math.abs(y - before) + 1.5),
  );
  context.globalAlpha = 0.22;
  if (filled) bars((x, width, y) => context.fillRect(x, y, width, box.y + box.height - y));
  context.restore();
}

function paintCursor({ context, theme }: Frame, view: View, map: Box, curves: Box): void {
  const share = view.time.shareOf(view.cursor + 0.5);
  if (share < 0 || share > 1) return;
  const x = Math.floor(map.x + share * map.width) + 0.5;
  context.fillStyle = theme.text;
  context.fillRect(x - 0.5, map.y, 1, curves.y + curves.height - map.y);
  context.fill(new Path2D(`M${x - 5} ${map.y - 7}h10l-5 7z`));
}

function paintLabels({ context }: Frame, view: View, map: Box): void {
  const { spans, holders } = view.scene;
  const leastBytes = (LABEL_HEIGHT / map.height) * view.addresses.extent;
  const leastInstants = (48 / map.width) * view.time.extent;
  context.textAlign = "left";
  context.textBaseline = "middle";
  context.fillStyle = LABEL_COLOUR;
  for (let span = 0; span < spans.start.length; span++) {
    const bytes = spans.bytes[span]!;
    if (bytes < leastBytes || spans.end[span]! - spans.start[span]! < leastInstants) continue;
    if (view.lit && !view.lit.has(spans.holder[span]!)) continue;
    const box = boxOf(view, map, span);
    if (box.height < LABEL_HEIGHT) continue;
    const { label, kind } = holders[spans.holder[span]!]!;
    const [name, size] = [label ?? kind, formatBytes(bytes)];
    const choices = name === undefined ? [size] : [`${shown(name)} · ${size}`, shown(name), size];
    const text = choices.find((choice) => context.measureText(choice).width <= box.width - 12);
    if (text) context.fillText(text, box.x + 6, box.y + box.height / 2 + 0.5);
  }
}
