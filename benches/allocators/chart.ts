/** The chart of docs/performance.md: two panels of bars, as SVG. */
import { meanOf, overPeak, type Run } from "./report.js";
import { WASM_PEERS } from "./types.js";

const [WIDTH, PANEL_WIDTH, NAME_WIDTH, BAR_WIDTH, ROW_HEIGHT, TOP] = [860, 430, 165, 195, 26, 58];

interface Bar {
  name: string;
  value: number;
  text: string;
}

function panel(left: number, title: string, subtitle: string, bars: Bar[]): string {
  const largest = Math.max(...bars.map(({ value }) => value));
  const rows = bars.map(({ name, value, text }, row) => {
    const [x, y, width] = [
      left + NAME_WIDTH,
      TOP + row * ROW_HEIGHT,
      Math.max((BAR_WIDTH * value) / largest, 1),
    ];
    return (
      `<text x="${x - 8}" y="${y + 13}" text-anchor="end">${name}</text>` +
      `<rect x="${x}" y="${y}" width="${width.toFixed(1)}" height="18" fill="${name.startsWith("tensorheap") ? "#1f6feb" : "#a8b1bb"}"/>` +
      `<text x="${(x + width + 6).toFixed(1)}" y="${y + 13}">${text}</text>`
    );
  });
  const heading = `<text x="${left + 16}" y="24" font-weight="bold">${title}</text><text x="${left + 16}" y="42" fill="#59636e">${subtitle}</text>`;
  return [heading, ...rows].join("\n");
}

export function chart(run: Run): string {
  const peers = [...WASM_PEERS, "typedarray-pool"].map((name) => [name, name]);
  const waste = [
    ["tensorheap, compacting", "tensor, compacting"],
    ["tensorheap", "malloc"],
    ...peers,
  ].map(([name, contestant]) => {
    const value = 100 * (meanOf(run, (trace) => overPeak(trace, contestant, "grownBytes")) - 1);
    return { name, value, text: `${value.toFixed(1)}%` };
  });
  const time = [
    ["tensorheap malloc", "malloc"],
    ...peers.slice(0, -1),
    ["tensorheap tensor", "tensor"],
    ...peers.slice(-1),
  ].map(([name, contestant]) => {
    const value = meanOf(run, ({ results }) => results[contestant].ns);
    return { name, value, text: `${value.toFixed(0)} ns` };
  });
  const height = TOP + Math.max(waste.length, time.length) * ROW_HEIGHT + 8;
  return `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${height}" font-family="sans-serif" font-size="13" fill="#1f2328">
<rect width="${WIDTH}" height="${height}" fill="#fff"/>
${panel(0, "Memory grown beyond peak live bytes", `Geometric mean of ${run.traces.length} traces; less is better`, waste)}
${panel(PANEL_WIDTH, "Time per rent and release", `From JavaScript in ${run.engine}; less is better`, time)}
</svg>
`;
}
