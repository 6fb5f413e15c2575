import { element } from "../shared/dom.js";
import { formatBytes, formatCount, plural } from "../shared/format.js";
import { swatch } from "./details.js";
import { groupSpans, labelKey, LEVELS, type Group, type RowId } from "./grouping.js";
import { spansAt, type Holder, type Scene } from "./scene.js";
import { framesOf } from "./sites.js";
import type { View } from "./view.js";
import { blockTitle, holderTitle, shown } from "./words.js";

/** How many rows a list starts with: the table itself, an open row, and the largest blocks. */
const OUTER_ROWS = 50;
const INNER_ROWS = 8;
const LARGEST_BLOCKS = 6;

/** What the user asks for by pressing a row. */
export interface RowActions {
  open(row: RowId | undefined): void;
  select(span: number): void;
  /** Asks for the first `rowCount` rows of a list. */
  lengthen(list: string, rowCount: number): void;
}

/** The tables of what is live at the view's cursor. */
export class HolderRows {
  readonly #view: View;
  readonly #actions: RowActions;
  readonly #live: number[];
  readonly #growingKeys: Set<string>;

  constructor(view: View, actions: RowActions) {
    const { growing = [], holders } = view.scene;
    this.#view = view;
    this.#actions = actions;
    this.#live = spansAt(view.scene, view.cursor);
    const marked = growing.flatMap((growth) => growth.holders);
    this.#growingKeys = new Set(marked.map((holder) => labelKey(holders[holder]!)));
  }

  /** The groups, with the contents of each open one under it. */
  holders(): HTMLTableRowElement[] {
    const rows = this.#groupRows(this.#live, 0, 0, "");
    return rows.length > 0 ? rows : [line("Nothing is live", "0", formatBytes(0))];
  }

  largestBlocks(): HTMLTableRowElement[] {
    const { bytes } = this.#view.scene.spans;
    const largest: number[] = [];
    for (const span of this.#live) {
      if (largest.length === LARGEST_BLOCKS && bytes[span]! <= bytes[largest.at(-1)!]!) continue;
      largest.push(span);
      largest.sort((a, b) => bytes[b]! - bytes[a]!).splice(LARGEST_BLOCKS);
    }
    return largest.map((span) => line(this.#blockButton(span, 0), formatBytes(bytes[span]!)));
  }

  /** `list` names the open rows above these. */
  #groupRows(spans: number[], level: number, indent: number, list: string): HTMLTableRowElement[] {
    const { scene, grouping, opened } = this.#view;
    const keyOf = LEVELS[grouping][level];
    if (!keyOf) return this.#blockRows(spans, indent, list);
    const groups = groupSpans(scene, spans, keyOf);
    // A list of one group would only repeat the row above it.
    if (level > 0 && groups.length === 1) return this.#groupRows(spans, level + 1, indent, list);

    const openKey = opened && opened.level >= level && keyOf(scene.holders[opened.holder]!);
    const openIndex = groups.findIndex(({ key }) => key === openKey);
    const rowCount = this.#rowCount(list, indent);
    const listed = groups.filter((_, index) => index < rowCount || index === openIndex);
    const rows = listed.flatMap((group) => {
      const isOpen = group.key === openKey;
      const [holder] = group.holders;
      const above = level > 0 ? { holder: holder!, level: level - 1 } : undefined;
      const action = () => this.#actions.open(isOpen ? above : { holder: holder!, level });
      const button = this.#groupButton(group, keyOf === labelKey, indent, action);
      button.ariaExpanded = String(isOpen);
      button.dataset.row = `${list}/${group.key}`;
      const row = line(button, formatCount(group.spans.length), formatBytes(group.bytes));
      if (!isOpen) return [row];
      return [row, ...this.#groupRows(group.spans, level + 1, indent + 1, button.dataset.row)];
    });
    const rest = groups.filter((_, index) => index >= rowCount && index !== openIndex);
    const restSpans = rest.flatMap((group) => group.spans);
    return [...rows, ...this.#othersRow(rest.length, restSpans, indent, list)];
  }

  #blockRows(spans: number[], indent: number, list: string): HTMLTableRowElement[] {
    const { bytes } = this.#view.scene.spans;
    const rowCount = this.#rowCount(list, indent);
    const sorted = spans.toSorted((a, b) => bytes[b]! - bytes[a]!);
    const rest = sorted.splice(rowCount);
    return [
      ...sorted.map((span) => line(this.#blockButton(span, indent), "", formatBytes(bytes[span]!))),
      ...this.#othersRow(rest.length, rest, indent, list),
    ];
  }

  #rowCount(list: string, indent: number): number {
    return this.#view.rowCounts.get(list) ?? (indent === 0 ? OUTER_ROWS : INNER_ROWS);
  }

  /** The row that stands for the end of a long list, and brings more of it when pressed. */
  #othersRow(count: number, spans: number[], indent: number, list: string): HTMLTableRowElement[] {
    if (count === 0) return [];
    const { bytes } = this.#view.scene.spans;
    const longer = 2 * Math.max(this.#rowCount(list, indent), OUTER_ROWS);
    const button = rowButton(indent, () => this.#actions.lengthen(list, longer));
    button.append(element("span", "title", plural(count, "other")));
    button.ariaExpanded = "false";
    const totalBytes = spans.reduce((sum, span) => sum + bytes[span]!, 0);
    return [line(button, formatCount(spans.length), formatBytes(totalBytes))];
  }

  #groupButton(group: Group, byLabel: boolean, indent: number, action: () => void) {
    const { scene } = this.#view;
    const holders = Array.from(group.holders, (index) => scene.holders[index]!);
    const first = holders[0]!;
    const sessionCount = new Set(holders.map(({ session }) => session)).size;
    const title = element("span", "title", byLabel ? holderTitle(first) : shown(first.owner));
    if (byLabel && this.#growingKeys.has(group.key)) {
      title.append(" ", element("span", "badge", "only grows"));
    }
    const namesOwner = byLabel && indent === 0 && scene.kind !== "plan";
    const owners = sessionCount > 1 ? plural(sessionCount, "session") : namesOwner && first.owner;
    const notes = [owners && shown(owners), ...(byLabel ? labelNotes(scene, holders) : [])];

    const button = rowButton(indent, action);
    const note = element("small", "muted", notes.filter(Boolean).join("\n"));
    button.append(swatch(first.session), title, note);
    if (byLabel && first.site) button.title = first.site.split("\n").map(shown).join("\n");
    return button;
  }

  #blockButton(span: number, indent: number): HTMLButtonElement {
    const { scene } = this.#view;
    const { session } = scene.holders[scene.spans.holder[span]!]!;
    const button = rowButton(indent, () => this.#actions.select(span));
    button.append(swatch(session), element("span", "title", blockTitle(scene, span)));
    if (indent > 0) {
      button.append(element("small", "muted", `at ${formatCount(scene.spans.address[span]!)}`));
    }
    return button;
  }
}

/** The kinds of rental that have this label, and the line that made them. */
function labelNotes(scene: Scene, holders: Holder[]): (string | undefined)[] {
  const { label, site } = holders[0]!;
  const kinds = label === undefined ? [] : new Set(holders.flatMap(({ kind }) => kind ?? []));
  return [shown([...kinds].join(", ")), site && framesOf(scene, site)[0]];
}

function rowButton(indent: number, action: () => void): HTMLButtonElement {
  const button = element("button", "holder");
  button.style.setProperty("--indent", String(indent));
  button.addEventListener("click", action);
  return button;
}

function line(name: Node | string, ...numbers: string[]): HTMLTableRowElement {
  const cells = numbers.map((number) => element("td", "number", number));
  return element("tr", "", element("td", "", name), ...cells);
}

/** Replaces a table's rows. The focus stays on its row, or else at its place in the table. */
export function replaceRows(body: HTMLTableSectionElement, rows: HTMLTableRowElement[]): void {
  const before = [...body.querySelectorAll("button")];
  const place = before.indexOf(document.activeElement as HTMLButtonElement);
  body.replaceChildren(...rows);
  if (place < 0) return;
  const { row } = before[place]!.dataset;
  const after = [...body.querySelectorAll("button")];
  (after.find(({ dataset }) => row !== undefined && dataset.row === row) ?? after[place])?.focus();
}
