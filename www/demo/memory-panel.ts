import { byId, showFigures } from "../shared/dom.js";
import { formatBytes } from "../shared/format.js";
import { heapMap, REQUEST_COLOUR, WEIGHTS_COLOUR } from "./heap-map.js";
import type { Usage } from "./messages.js";

/** The maps share a scale, which changes in steps of this size so that it seldom jumps. */
const SCALE_STEP_BYTES = 64 * 2 ** 20;

const drawPool = heapMap(byId("pool-map", HTMLCanvasElement));
const drawOwn = heapMap(byId("own-map", HTMLCanvasElement));
byId("weights-key", HTMLElement).style.background = WEIGHTS_COLOUR;
byId("request-key", HTMLElement).style.background = REQUEST_COLOUR;

/** With no usage yet, the figures are blank. */
export function showUsage(usage?: Usage): void {
  const size = (bytes: number | undefined) => (bytes === undefined ? "–" : formatBytes(bytes));
  const ratio = (bytes = 0) =>
    usage ? `wasm memory, ${(bytes / usage.weightBytes).toFixed(2)}× the weights` : "wasm memory";
  showFigures(byId("figures", HTMLDListElement), [
    {
      name: "With tensorheap",
      value: size(usage?.pool.sizeBytes),
      note: ratio(usage?.pool.sizeBytes),
    },
    {
      name: "jax-js alone",
      value: size(usage?.own.sizeBytes),
      note: usage?.ownFailed ? "wasm memory, and then it ran out" : ratio(usage?.own.sizeBytes),
    },
    { name: "Weights", value: size(usage?.weightBytes), note: "the model itself" },
    { name: "Weights held", value: size(usage?.mappedBytes), note: "the rest stay in the file" },
  ]);
  if (!usage) return;
  const largest = Math.max(usage.pool.sizeBytes, usage.own.sizeBytes);
  const fullBytes = Math.max(Math.ceil(largest / SCALE_STEP_BYTES), 3) * SCALE_STEP_BYTES;
  drawPool(usage.pool, fullBytes);
  drawOwn(usage.own, fullBytes);
  byId("scale", HTMLElement).textContent = `Full height: ${formatBytes(fullBytes)}`;
}
