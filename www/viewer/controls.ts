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
import type { Grouping } from "./grouping.js";
import { showGrowth } from "./growth-notice.js";
import { HolderRows, replaceRows, type RowActions } from "./holders.js";
import type { View } from "./view.js";
import { instantName, shown } from "./words.js";

const canvas = byId("chart", HTMLCanvasElement);
const slider = byId("cursor", HTMLInputElement);
const groupings = byId("group", HTMLSelectElement);
const holders = byId("holders", HTMLTableSectionElement);
const chart = new Chart(canvas, byId("details", HTMLElement));

let changed = (): unknown => undefined;

/** Calls `listener` after each change that the user makes to the view. */
export function onViewChange(listener: () => unknown): void {
  changed = listener;
}

const update: Update = (change) => {
  const { view } = chart;
  if (!view) return;
  const { cursor, grouping, opened } = view;
  change(view);
  if (view.cursor !== cursor || view.grouping !== grouping || view.opened !== opened) {
    showCursor(view);
  }
  chart.repaint();
  changed();
};

const ROW_ACTIONS: RowActions = {
  open: (row) => update((view) => view.open(row)),
  select(span) {
    update((view) => view.select(span));
    // On a narrow screen the map, where the details appear, is above the table.
    canvas.scrollIntoView({ block: "nearest" });
  },
  lengthen: (list, rowCount) =>
    update((view) => {
      view.rowCounts.set(list, rowCount);
      showCursor(view);
    }),
};

/** Opens a label's row at the end of the trace, where a leak is largest. */
function showLabel(holder: number): void {
  update((view) => {
    view.resetZoom();
    view.moveCursor(view.lastInstant);
    view.groupBy("label");
    view.open({ holder, level: 0 });
  });
  holders.querySelector<HTMLElement>('[aria-expanded="true"]')?.focus();
}

function showCursor(view: View): void {
  const { scene, cursor } = view;
  const place =
    cursor === scene.peak ? "the peak, " : cursor === view.lastInstant ? "the end, " : "";
  const when = scene.kind === "snapshot" ? "" : ` at ${place}${instantName(scene, cursor)}`;
  const mapped = scene.mappedBytes ? ` and ${formatBytes(scene.mappedBytes[cursor]!)} mapped` : "";
  const text = `${formatBytes(scene.liveBytes[cursor]!)} live${mapped}${when}`;
  byId("instant", HTMLElement).textContent = slider.ariaValueText = text;
  slider.value = String(cursor);
  groupings.value = view.grouping;
  byId("lit-key", HTMLElement).hidden = !view.opened;
  const rows = new HolderRows(view, ROW_ACTIONS);
  replaceRows(holders, rows.holders());
  replaceRows(byId("blocks", HTMLTableSectionElement), rows.largestBlocks());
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
groupings.addEventListener("change", () =>
  update((view) => view.groupBy(groupings.value as Grouping)),
);
listenToKeys(canvas, chart, update);
listenToWheel(canvas, chart, update);
listenToPointers(canvas, chart, update);

export function showView(name: string, view: View): void {
  const { scene } = view;
  chart.view = view;
  document.title = `${shown(name)} · tensorheap`;
  document.body.dataset.kind = scene.kind;
  byId("name", HTMLElement).textContent = shown(name);
  const description = byId("description", HTMLElement);
  description.textContent = description.title = shown(scene.description);
  showMessage(byId("warning", HTMLElement), scene.warning);
  showFigures(byId("figures", HTMLDListElement), scene.figures);
  showGrowth(byId("growth", HTMLElement), scene, showLabel);
  slider.max = String(view.lastInstant);
  showCursor(view);
  chart.repaint();
}
