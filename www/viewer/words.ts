import { formatCount, inert } from "../shared/format.js";
import type { Holder, Scene } from "./scene.js";

const LONGEST_TEXT = 300;

/** A file's text, safe to show and short enough to lay out. */
export function shown(text: string): string {
  return inert(text.length > LONGEST_TEXT ? `${text.slice(0, LONGEST_TEXT)}…` : text);
}

export function holderTitle({ label, kind }: Holder): string {
  return shown(label ?? kind ?? "unlabelled");
}

export function blockTitle({ kind, holders, spans }: Scene, span: number): string {
  const holder = holders[spans.holder[span]!]!;
  const unnamed = kind === "trace" && holder.label === undefined;
  return unnamed ? `rental ${spans.block[span]}` : holderTitle(holder);
}

/** An instant as the file counts it: a trace's event, or a plan's time. */
export function timeOf(scene: Scene, instant: number): string {
  return formatCount(scene.times?.[instant] ?? instant);
}

export function instantName(scene: Scene, instant: number): string {
  return `${scene.kind === "plan" ? "time" : "event"} ${timeOf(scene, instant)}`;
}
