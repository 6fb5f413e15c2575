/** The picture of the README and of the site's first screen: the table of `npm start`, as bars. */
import { writeFileSync } from "node:fs";
import { at } from "../../scripts/build/layout.js";
import type { Row } from "../jax-js/table.js";

/** As wide as a phone, so that its text is not scaled down there. */
const [WIDTH, HEIGHT, MARGIN, NAME_WIDTH, BAR_WIDTH, ROW_HEIGHT] = [360, 324, 14, 116, 148, 28];
const COLOURS = ["#e86276", "#2ab2a0", "#2ab2a0"];
const STYLE = `text { fill: #1a2030 } .muted { fill: #5b6477 } .card { fill: #fff; stroke: #dde1e9 }
@media (prefers-color-scheme: dark) {
  text { fill: #e6e9f0 } .muted { fill: #a3abbd } .card { fill: #161b26; stroke: #2f3748 }
}`;

const inMib = (bytes: number) => `${Math.round(bytes / 2 ** 20)} MiB`;

export function writePicture(weightBytes: number, names: string[], runs: Row[]): void {
  const fullBytes = Math.max(...runs.flatMap((run) => [run.memoryBytes, run.peakResidentBytes]));
  function panel(top: number, title: string, figure: "memoryBytes" | "peakResidentBytes") {
    const rows = runs.map(({ [figure]: bytes }, row) => {
      const [x, y] = [MARGIN + NAME_WIDTH, top + 10 + row * ROW_HEIGHT];
      const width = (BAR_WIDTH * bytes) / fullBytes;
      return [
        `<text x="${MARGIN}" y="${y + 16}">${names[row]}</text>`,
        `<rect x="${x}" y="${y}" width="${width.toFixed(1)}" height="22" rx="2" fill="${COLOURS[row]}"/>`,
        `<text x="${(x + width + 6).toFixed(1)}" y="${y + 16}" font-weight="bold">${inMib(bytes)}</text>`,
      ].join("");
    });
    return [`<text x="${MARGIN}" y="${top}" font-weight="bold">${title}</text>`, ...rows].join(
      "\n",
    );
  }
  writeFileSync(
    at("docs/images/before-after.svg"),
    `<svg xmlns="http://www.w3.org/2000/svg" width="${WIDTH}" height="${HEIGHT}" viewBox="0 0 ${WIDTH} ${HEIGHT}" font-family="sans-serif" font-size="14">
<style>${STYLE}</style>
<rect class="card" x="0.5" y="0.5" width="${WIDTH - 1}" height="${HEIGHT - 1}" rx="8"/>
<text class="muted" x="${MARGIN}" y="28">MiniLM has ${inMib(weightBytes)} of weights.</text>
<text class="muted" x="${MARGIN}" y="48">All three runs give the same bits.</text>
${panel(84, "Wasm memory", "memoryBytes")}
${panel(214, "Peak memory of the whole process", "peakResidentBytes")}
</svg>
`,
  );
}
