import { element } from "../shared/dom.js";
import { formatBytes, formatCount, plural } from "../shared/format.js";
import { swatch } from "./details.js";
import { spansAt, type Holder, type Scene } from "./scene.js";
import { blockTitle, framesOf, holderTitle, shown } from "./words.js";

const MOST_ROWS = 50;
const MOST_BLOCKS = 6;

interface Row {
  first: Holder;
  /** Sessions that share a label share a row: a leak of one tensor a request adds up there. */
  holders: Set<number>;
  bytes: number;
  count: number;
}

function rowsAt(scene: Scene, instant: number): Row[] {
  const rowByKey = new Map<string, Row>();
  const rowByHolder = new Map<number, Row>();
  for (const span of spansAt(scene, instant)) {
    const index = scene.spans.holder[span]!;
    let row = rowByHolder.get(index);
    if (!row) {
      const first = scene.holders[index]!;
      const key = JSON.stringify([first.owner, first.label, first.site, first.kind]);
      row = rowByKey.get(key) ?? { first, holders: new Set(), bytes: 0, count: 0 };
      row.holders.add(index);
      rowByKey.set(key, row);
      rowByHolder.set(index, row);
    }
    row.bytes += scene.spans.bytes[span]!;
    row.count++;
  }
  return [...rowByKey.values()].sort((a, b) => b.bytes - a.bytes);
}

function nameCell({ first, holders }: Row, scene: Scene): HTMLButtonElement {
  const owner =
    shown(first.owner) + (holders.size > 1 ? ` (${plural(holders.size, "session")})` : "");
  const named = first.label !== undefined || first.kind !== undefined;
  const notes = [
    named && scene.kind !== "plan" && owner,
    first.label !== undefined && first.kind && shown(first.kind),
    first.site && framesOf(first.site)[0],
  ].filter(Boolean);
  const button = element(
    "button",
    "holder",
    swatch(first.session),
    element("span", "", named ? holderTitle(first) : owner),
    element("small", "muted", notes.join("\n")),
  );
  if (first.site) button.title = first.site.split("\n").map(shown).join("\n");
  return button;
}

/** Fills the table. A row, when pressed, calls `light` with its holders, or with none to undo. */
export function showHolders(
  body: HTMLTableSectionElement,
  scene: Scene,
  instant: number,
  light: (holders: ReadonlySet<number> | undefined) => void,
): void {
  const rows = rowsAt(scene, instant);
  const line = (name: Node | string, count: number, bytes: number) =>
    element(
      "tr",
      "",
      element("td", "", name),
      element("td", "number", formatCount(count)),
      element("td", "number", formatBytes(bytes)),
    );

  const lines = rows.slice(0, MOST_ROWS).map((row) => {
    const button = nameCell(row, scene);
    button.ariaPressed = "false";
    button.addEventListener("click", () => {
      const pressed = button.ariaPressed !== "true";
      for (const other of body.querySelectorAll("button")) other.ariaPressed = "false";
      button.ariaPressed = String(pressed);
      light(pressed ? row.holders : undefined);
    });
    return line(button, row.count, row.bytes);
  });

  const rest = rows.slice(MOST_ROWS);
  const sum = (field: "count" | "bytes") => rest.reduce((total, row) => total + row[field], 0);
  if (rest.length > 0) lines.push(line(plural(rest.length, "other"), sum("count"), sum("bytes")));
  if (rows.length === 0) lines.push(line("Nothing is live", 0, 0));
  body.replaceChildren(...lines);
}

/** Fills the table of single blocks. A row, when pressed, calls `select` with its span. */
export function showBlocks(
  body: HTMLTableSectionElement,
  scene: Scene,
  instant: number,
  select: (span: number) => void,
): void {
  const { bytes, holder } = scene.spans;
  const largest: number[] = [];
  for (const span of spansAt(scene, instant)) {
    if (largest.length === MOST_BLOCKS && bytes[span]! <= bytes[largest.at(-1)!]!) continue;
    largest.push(span);
    largest.sort((a, b) => bytes[b]! - bytes[a]!).splice(MOST_BLOCKS);
  }
  const lines = largest.map((span) => {
    const colour = swatch(scene.holders[holder[span]!]!.session);
    const button = element(
      "button",
      "holder",
      colour,
      element("span", "", blockTitle(scene, span)),
    );
    button.addEventListener("click", () => select(span));
    const size = element("td", "number", formatBytes(bytes[span]!));
    return element("tr", "", element("td", "", button), size);
  });
  body.replaceChildren(...lines);
}
