/** The before-and-after picture of the site's first screen, drawn from a run of `bench:minilm`. */
import { writeFileSync } from "node:fs";

const PICTURE = new URL("../docs/images/before-after.svg", import.meta.url);
const [WIDTH, HEIGHT, MARGIN, NAME_WIDTH, BAR_WIDTH, ROW_HEIGHT] = [480, 282, 16, 118, 250, 28];
const [ALONE_COLOUR, POOL_COLOUR, WEIGHTS_COLOUR] = ["#e86276", "#2ab2a0", "#6c86ba"];

/** What the picture shows of one allocator's run. */
interface Run {
  memoryBytes: number;
  peakResidentBytes: number;
  weightBytes: number;
  /** One for each request that finished. */
  results: { length: number };
}

type Bar = [name: string, bytes: number, colour: string, remark?: string];

function panel(top: number, title: string, bars: Bar[], fullBytes: number): string {
  const rows = bars.map(([name, bytes, colour, remark], row) => {
    const [x, y] = [MARGIN + NAME_WIDTH, top + 10 + row * ROW_HEIGHT];
    const width = (BAR_WIDTH * bytes) / fullBytes;
    const size = `${Math.round(bytes / 2 ** 20).toLocaleString("en-US")} MiB`;
    return [
      `<text x="${MARGIN}" y="${y + 16}">${name}</text>`,
      `<rect x="${x}" y="${y}" width="${width.toFixed(1)}" height="22" rx="2" fill="${colour}"/>`,
      `<text x="${(x + width + 7).toFixed(1)}" y="${y + 16}" font-weight="bold">${size}</text>`,
      remark ? `<text x="${x + 8}" y="${y + 16}" fill="#10141c">${remark}</text>` : "",
    ].join("");
  });
  return [`<text x="${MARGIN}" y="${top}" font-weight="bold">${title}</text>`, ...rows].join("\n");
}

export function writePicture(pooled: Run, alone: Run): void {
  const requestCount = pooled.results.length;
  const end =
    alone.results.length < requestCount
      ? `out of memory in request ${alone.results.length + 1}`
      : "";
  const fullBytes = Math.max(alone.memoryBytes, alone.peakResidentBytes, pooled.peakResidentBytes);
  const pair = (figure: "memoryBytes" | "peakResidentBytes", remark?: string): Bar[] => [
    ["jax-js alone", alone[figure], ALONE_COLOUR, remark],
    ["with tensorheap", pooled[figure], POOL_COLOUR],
  ];
  const weights: Bar = ["the weights", pooled.weightBytes, WEIGHTS_COLOUR];
  writeFileSync(
    PICTURE,
    `<svg xmlns="http://www.w3.org/2000/svg" width="${WIDTH}" height="${HEIGHT}" viewBox="0 0 ${WIDTH} ${HEIGHT}" font-family="sans-serif" font-size="14" fill="#1a2030">
<rect x="0.5" y="0.5" width="${WIDTH - 1}" height="${HEIGHT - 1}" rx="8" fill="#fff" stroke="#dde1e9"/>
<text x="${MARGIN}" y="30" fill="#5b6477">MiniLM on jax-js, serving ${requestCount} requests of varied shape</text>
${panel(68, "Wasm memory", [...pair("memoryBytes", end), weights], fullBytes)}
${panel(200, "Peak resident memory of the process", pair("peakResidentBytes"), fullBytes)}
</svg>
`,
  );
}
