/** The map of the pool, and the bars of what each token read. */
import { keepPainted } from "../shared/canvas.js";
import { byId, element } from "../shared/dom.js";
import { formatBytes } from "../shared/format.js";
import { cssColour, sessionColour } from "../shared/palette.js";
import { TOKEN_COUNT, type Block } from "./messages.js";

const MAP_ROWS = 16;
const KINDS: Record<Block["kind"], { name: string; colour: string }> = {
  kept: { name: "Weights that stay", colour: cssColour(sessionColour(0)) },
  fresh: { name: "Weights just read", colour: cssColour(sessionColour(1)) },
  rented: { name: "Keys, values and buffers", colour: cssColour(sessionColour(2)) },
};

byId("legend", HTMLElement).append(
  ...Object.values(KINDS).map(({ name, colour }) => {
    const swatch = element("i", "swatch");
    swatch.style.background = colour;
    return element("span", "", swatch, name);
  }),
);

let heap = { blocks: [] as Block[], maxBytes: 1 };
let reads: number[] = [];

/** The budget fills the map, in rows from the bottom up. */
const paintMap = keepPainted(
  byId("map", HTMLCanvasElement),
  ({ context, width, height, theme }) => {
    const [rowBytes, rowHeight] = [heap.maxBytes / MAP_ROWS, height / MAP_ROWS];
    const fill = (colour: string, offset: number, sizeBytes: number) => {
      context.fillStyle = colour;
      const [start, end] = [offset / rowBytes, (offset + sizeBytes) / rowBytes];
      for (let row = Math.floor(start); row < end; row++) {
        const [left, right] = [Math.max(start - row, 0), Math.min(end - row, 1)];
        const y = height - (row + 1) * rowHeight;
        context.fillRect(left * width, y, Math.max((right - left) * width - 1, 0.5), rowHeight - 2);
      }
    };
    fill(theme.plot, 0, heap.maxBytes);
    const base = heap.blocks[0]?.address ?? 0;
    for (const { address, sizeBytes, kind } of heap.blocks) {
      fill(KINDS[kind].colour, address - base, sizeBytes);
    }
  },
);

const paintReads = keepPainted(
  byId("reads", HTMLCanvasElement),
  ({ context, width, height, theme }) => {
    const [mostBytes, barWidth, fullHeight] = [
      Math.max(...reads),
      width / TOKEN_COUNT,
      height - 18,
    ];
    context.fillStyle = theme.plot;
    context.fillRect(0, 0, width, height);
    context.fillStyle = theme.muted;
    if (reads.length > 0) context.fillText(`The tallest bar is ${formatBytes(mostBytes)}`, 4, 12);
    context.fillStyle = KINDS.fresh.colour;
    reads.forEach((bytes, index) => {
      const barHeight = Math.max((fullHeight * bytes) / mostBytes, 1);
      context.fillRect(index * barWidth, height - barHeight, barWidth - 2, barHeight);
    });
  },
);

export function showHeap(blocks: Block[], maxBytes: number): void {
  heap = { blocks, maxBytes };
  paintMap();
}

export function showReads(bytesPerToken: number[]): void {
  reads = bytesPerToken;
  paintReads();
}
