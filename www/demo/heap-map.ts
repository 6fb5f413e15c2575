import { keepPainted, type Frame } from "../shared/canvas.js";
import { cssColour, sessionColour } from "../shared/palette.js";
import type { Heap } from "./messages.js";

const ROW_HEIGHT = 8;
export const WEIGHTS_COLOUR = cssColour(sessionColour(0));
export const REQUEST_COLOUR = cssColour(sessionColour(1));

/** Returns a function that draws a heap in rows, from the bottom up, with `fullBytes` at the top. */
export function heapMap(canvas: HTMLCanvasElement): (heap: Heap, fullBytes: number) => void {
  let shown: [Heap, number] = [{ sizeBytes: 0, blocks: [] }, 1];
  const repaint = keepPainted(canvas, (frame) => paint(frame, ...shown));
  return (...next) => {
    shown = next;
    repaint();
  };
}

function paint({ context, width, height, theme }: Frame, heap: Heap, fullBytes: number): void {
  const rowBytes = fullBytes / Math.floor(height / ROW_HEIGHT);
  const fill = (colour: string, address: number, bytes: number) => {
    context.fillStyle = colour;
    const [start, end] = [address / rowBytes, (address + bytes) / rowBytes];
    for (let row = Math.floor(start); row < end; row++) {
      const [left, right] = [Math.max(start - row, 0), Math.min(end - row, 1)];
      const y = height - (row + 1) * ROW_HEIGHT + 1;
      context.fillRect(left * width, y, Math.max((right - left) * width, 1), ROW_HEIGHT - 1);
    }
  };
  fill(theme.plot, 0, fullBytes);
  context.globalAlpha = 0.35;
  fill(theme.muted, 0, heap.sizeBytes);
  context.globalAlpha = 1;
  for (const { address, bytes, weights } of heap.blocks) {
    fill(weights ? WEIGHTS_COLOUR : REQUEST_COLOUR, address, bytes);
  }
}
