/** The picture of the site's first screen: each model's peak memory, loaded and mapped. */
import { writeFileSync } from "node:fs";
import { at } from "../../scripts/build/layout.js";

const [WIDTH, MARGIN, NAME_WIDTH, BAR_WIDTH, ROW_HEIGHT, PANEL_HEIGHT] = [
  400, 14, 106, 196, 26, 88,
];

export interface Panel {
  title: string;
  maxMib: number;
  loadedMib: number;
  mappedMib: number;
}

export function writePicture(panels: Panel[]): void {
  const fullMib = Math.max(...panels.map(({ loadedMib }) => loadedMib));
  const bar = (y: number, name: string, mib: number, colour: string) => {
    const [x, width] = [MARGIN + NAME_WIDTH, Math.round((BAR_WIDTH * mib) / fullMib)];
    return (
      `<text x="${MARGIN}" y="${y + 15}">${name}</text>` +
      `<rect x="${x}" y="${y}" width="${width}" height="20" rx="2" fill="${colour}"/>` +
      `<text x="${x + width + 6}" y="${y + 15}" font-weight="bold">${mib} MiB</text>`
    );
  };
  const drawn = panels.flatMap(({ title, maxMib, loadedMib, mappedMib }, index) => {
    const top = 56 + index * PANEL_HEIGHT;
    return [
      `<text x="${MARGIN}" y="${top}" font-weight="bold">${title}</text>`,
      bar(top + 9, "loaded whole", loadedMib, "#e86276"),
      bar(top + 9 + ROW_HEIGHT, `in ${maxMib} MiB`, mappedMib, "#2ab2a0"),
    ];
  });
  const height = 40 + panels.length * PANEL_HEIGHT;
  writeFileSync(
    at("docs/images/mapped.svg"),
    `<svg xmlns="http://www.w3.org/2000/svg" width="${WIDTH}" height="${height}" viewBox="0 0 ${WIDTH} ${height}" font-family="sans-serif" font-size="14" fill="#1a2030">
<rect x="0.5" y="0.5" width="${WIDTH - 1}" height="${height - 1}" rx="8" fill="#fff" stroke="#dde1e9"/>
<text x="${MARGIN}" y="26" fill="#5b6477">Peak resident memory, for the same output</text>
${drawn.join("\n")}
</svg>
`,
  );
}
