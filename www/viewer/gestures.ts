import type { Chart, Point } from "./chart.js";
import type { View } from "./view.js";

export const ZOOM_STEP = 2;
/** A press that travels less than this many pixels is a click. */
const CLICK_PIXELS = 4;

/** Applies a change to the view, if there is one, and shows the result. */
export type Update = (change: (view: View) => void) => void;

function step(view: View, direction: number, fine: boolean): void {
  const stride = fine ? 1 : Math.max(1, Math.round(view.time.extent / 50));
  view.moveCursor(view.cursor + direction * stride);
}

function zoom(view: View, factor: number): void {
  if (view.scene.kind === "snapshot") view.zoomAddresses(factor);
  else view.zoomTime(factor);
}

const KEYS = new Map<string, (view: View, shift: boolean) => void>([
  ["ArrowLeft", (view, shift) => step(view, -1, shift)],
  ["ArrowRight", (view, shift) => step(view, 1, shift)],
  ["ArrowUp", (view) => view.selectNext(1)],
  ["ArrowDown", (view) => view.selectNext(-1)],
  ["Home", (view) => view.moveCursor(0)],
  ["End", (view) => view.moveCursor(view.lastInstant)],
  ["+", (view) => zoom(view, ZOOM_STEP)],
  ["=", (view) => zoom(view, ZOOM_STEP)],
  ["-", (view) => zoom(view, 1 / ZOOM_STEP)],
  ["]", (view) => view.zoomAddresses(ZOOM_STEP)],
  ["[", (view) => view.zoomAddresses(1 / ZOOM_STEP)],
  ["0", (view) => view.resetZoom()],
  ["p", (view) => view.jumpToPeak()],
  ["P", (view) => view.jumpToPeak()],
  ["Escape", (view) => (view.selected = undefined)],
]);

export function listenToKeys(canvas: HTMLCanvasElement, chart: Chart, update: Update): void {
  canvas.addEventListener("keydown", (event) => {
    const action = KEYS.get(event.key);
    // Many keyboards type brackets with AltGr, which also reports Ctrl and Alt.
    const shortcut = event.metaKey || event.ctrlKey || event.altKey;
    if (!action || (shortcut && !event.getModifierState("AltGraph"))) return;
    event.preventDefault();
    chart.pointer = undefined;
    update((view) => action(view, event.shiftKey));
  });
}

export function listenToWheel(canvas: HTMLCanvasElement, chart: Chart, update: Update): void {
  const onWheel = (event: WheelEvent) => {
    event.preventDefault();
    const { x, y } = chart.shares({ x: event.offsetX, y: event.offsetY });
    const pixels = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 32;
    // With Shift held, browsers report the wheel as sideways movement.
    const factor = 2 ** ((-(event.deltaY || event.deltaX) * pixels) / 300);
    update(({ scene, time, addresses }) => {
      if (event.shiftKey || x < 0 || scene.kind === "snapshot") {
        addresses.zoom(factor, addresses.valueAt(1 - y));
      } else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
        time.pan((event.deltaX * pixels) / canvas.clientWidth);
      } else {
        time.zoom(factor, time.valueAt(x));
      }
    });
  };
  canvas.addEventListener("wheel", onWheel, { passive: false });
}

/** Hover for details, click to place the cursor, drag to pan, pinch to zoom. */
export function listenToPointers(canvas: HTMLCanvasElement, chart: Chart, update: Update): void {
  const pressed = new Map<number, Point>();
  let travelledPixels = 0;
  const pointOf = (event: PointerEvent) => ({ x: event.offsetX, y: event.offsetY });

  canvas.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    canvas.setPointerCapture(event.pointerId);
    travelledPixels = pressed.size === 0 ? 0 : Infinity;
    pressed.set(event.pointerId, pointOf(event));
  });

  canvas.addEventListener("pointermove", (event) => {
    const [before, now] = [pressed.get(event.pointerId), pointOf(event)];
    chart.pointer = before || event.pointerType === "touch" ? undefined : now;
    if (!before) return chart.repaint();
    pressed.set(event.pointerId, now);
    travelledPixels += Math.hypot(now.x - before.x, now.y - before.y);
    const other = [...pressed.values()].find((point) => point !== now);
    const [from, to] = [chart.shares(before), chart.shares(now)];
    update((view) => {
      if (other) return pinch(view, chart.shares(other), from, to);
      view.time.pan(from.x - to.x);
      view.addresses.pan(to.y - from.y);
    });
  });

  canvas.addEventListener("pointerup", (event) => {
    if (!pressed.delete(event.pointerId) || travelledPixels >= CLICK_PIXELS) return;
    const hit = chart.at(pointOf(event));
    if (!hit) return;
    update((view) => {
      view.moveCursor(hit.instant);
      view.selected = hit.span;
    });
  });

  canvas.addEventListener("pointercancel", (event) => pressed.delete(event.pointerId));
  canvas.addEventListener("pointerleave", () => {
    chart.pointer = undefined;
    chart.repaint();
  });
}

/** Stretches the axis along which the two fingers lie, around the one that is still. */
function pinch({ time, addresses }: View, still: Point, from: Point, to: Point): void {
  const stretch = (side: keyof Point) =>
    (Math.abs(to[side] - still[side]) + 0.01) / (Math.abs(from[side] - still[side]) + 0.01);
  if (Math.abs(to.x - still.x) > Math.abs(to.y - still.y)) {
    time.zoom(stretch("x"), time.valueAt(still.x));
  } else {
    addresses.zoom(stretch("y"), addresses.valueAt(1 - still.y));
  }
}
