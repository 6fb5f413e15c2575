/** The page's address holds what is shown, so that a view can be linked, reloaded and gone back to. */
import type { Axis } from "./axis.js";
import { LEVELS, type Grouping } from "./grouping.js";
import { View } from "./view.js";
import type { Scene } from "./scene.js";

/** Browsers refuse to rewrite the address much more often than this. */
const WRITE_INTERVAL_MS = 100;

export const currentLink = () => new URLSearchParams(location.hash.slice(1));

/** The settings of a view that differ from those that it starts with. */
export function settingsOf(view: View): Record<string, string> {
  const { scene, time, addresses, cursor, grouping, opened } = view;
  const range = ({ from, to }: Axis) => [from, to].map((end) => +end.toFixed(2)).join("_");
  return {
    ...(time.zoomed && { time: range(time) }),
    ...(addresses.zoomed && { addresses: range(addresses) }),
    ...(cursor !== scene.peak && { at: String(cursor) }),
    ...(grouping !== view.firstGrouping && { group: grouping }),
    ...(opened && { row: `${opened.holder}_${opened.level}` }),
  };
}

/** A link may be cut or made for another file, so a setting that makes no sense is left out. */
export function linkedView(scene: Scene, link: URLSearchParams): View {
  const view = new View(scene);
  const numbers = (name: string, form: RegExp) =>
    form
      .exec(link.get(name) ?? "")
      ?.slice(1)
      .map(Number) ?? [];

  const [cursor] = numbers("at", /^(\d+)$/);
  if (cursor !== undefined) view.moveCursor(cursor);
  for (const name of ["time", "addresses"] as const) {
    const [from = 0, to = 0] = numbers(name, /^([\d.]{1,20})_([\d.]{1,20})$/);
    if (from < to) view[name].centre((from + to) / 2, to - from);
  }
  const grouping = link.get("group") ?? "";
  if (Object.hasOwn(LEVELS, grouping)) view.groupBy(grouping as Grouping);
  const [holder = -1, level = 0] = numbers("row", /^(\d+)_([01])$/);
  if (holder in scene.holders) view.open({ holder, level });
  return view;
}

let unwritten: URLSearchParams | undefined;
let pausing = false;

/** Rewrites the address, now or in a moment. */
export function replaceLink(link: URLSearchParams): void {
  unwritten = link;
  if (pausing) return;
  flush();
  pausing = true;
  setTimeout(() => {
    pausing = false;
    if (unwritten) replaceLink(unwritten);
  }, WRITE_INTERVAL_MS);
}

/** Adds an entry to the history. */
export function pushLink(link: URLSearchParams): void {
  flush();
  history.pushState(null, "", addressOf(link));
}

/** Calls `follow` when the user goes back or forward, or edits the address. */
export function onLinkChange(follow: () => void): void {
  addEventListener("popstate", () => {
    unwritten = undefined;
    follow();
  });
}

function flush(): void {
  if (unwritten) history.replaceState(null, "", addressOf(unwritten));
  unwritten = undefined;
}

function addressOf(link: URLSearchParams): string {
  return Object.assign(new URL(location.href), { hash: String(link) }).href;
}
