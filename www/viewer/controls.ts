import { byId, showFigures, showMessage } from "../shared/dom.js";
import { formatBytes } from "../shared/format.js";
import { Chart } from "./chart.js";
import {
  listenToKeys,
  listenToPointers,
  listenToWheel,
  ZOOM_STEP,
  type Update,
} from "./gestures.js";
import { showBlocks, showHolders } from "./holders.js";
import type { Scene } from "./scene.js";
import { View } from "./view.js";
import { instantName, shown } from "./words.js";

const canvas = byId("chart", HTMLCanvasElement);
const slider = byId("cursor", HTMLInputElement);
const chart = new Chart(canvas, byId("details", HTMLElement));

const update: Update = (change) => {
  const { view } = chart;
  if (!view) return;
  const { cursor } = view;
  change(view);
  if (view.cursor !== cursor) showCursor(view);
  chart.repaint();
};

function showCursor(view: View): void {
  const { scene, cursor } = view;
  const place =
    cursor === scene.peak ? "the peak, " : cursor === view.lastInstant ? "the end, " : "";
  const when = scene.kind === "snapshot" ? "" : ` at ${place}${instantName(scene, cursor)}`;
  const text = `${formatBytes(scene.liveBytes[cursor]!)} live${when}`;
  byId("instant", HTMLElement).textContent = slider.ariaValueText = text;
  slider.value = String(cursor);
  view.lit = undefined;
  showHolders(byId("holders", HTMLTableSectionElement), scene, cursor, (holders) =>
    update(() => (view.lit = holders)),
  );
  showBlocks(byId("blocks", HTMLTableSectionElement), scene, cursor, (span) =>
    update(() => view.select(span)),
  );
}

const BUTTONS: Record<string, (view: View) => void> = {
  "time-in": (view) => view.zoomTime(ZOOM_STEP),
  "time-out": (view) => view.zoomTime(1 / ZOOM_STEP),
  "address-in": (view) => view.zoomAddresses(ZOOM_STEP),
  "address-out": (view) => view.zoomAddresses(1 / ZOOM_STEP),
  fit: (view) => view.resetZoom(),
  peak: (view) => view.jumpToPeak(),
  end: (view) => view.moveCursor(view.lastInstant),
};
for (const [id, action] of Object.entries(BUTTONS)) {
  byId(id, HTMLButtonElement).addEventListener("click", () => update(action));
}
slider.addEventListener("input", () => update((view) => view.moveCursor(slider.valueAsNumber)));
listenToKeys(canvas, chart, update);
listenToWheel(canvas, chart, update);
listenToPointers(canvas, chart, update);

/** With `keepPlace`, the scene is the last one laid out anew, so the time in view stays. */
export function showScene(name: string, scene: Scene, keepPlace: boolean): void {
  const view = new View(scene);
  if (keepPlace && chart.view) {
    view.cursor = chart.view.cursor;
    view.time.centre(chart.view.time.valueAt(0.5), chart.view.time.extent);
  }
  chart.view = view;
  document.title = `${shown(name)} · tensorheap`;
  document.body.dataset.kind = scene.kind;
  byId("name", HTMLElement).textContent = shown(name);
  const description = byId("description", HTMLElement);
  description.textContent = description.title = shown(scene.description);
  showMessage(byId("warning", HTMLElement), scene.warning);
  showFigures(byId("figures", HTMLDListElement), scene.figures);
  slider.max = String(view.lastInstant);
  showCursor(view);
  chart.repaint();
}
