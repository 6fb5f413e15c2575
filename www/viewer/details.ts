import { element } from "../shared/dom.js";
import { formatBytes, formatCount } from "../shared/format.js";
import { cssColour, sessionColour } from "../shared/palette.js";
import type { Scene } from "./scene.js";
import { framesOf } from "./sites.js";
import { blockTitle, instantName, shown } from "./words.js";

export function swatch(session: number | undefined): HTMLElement {
  const made = element("span", "swatch");
  made.style.background = cssColour(sessionColour(session));
  return made;
}

function facts(rows: Record<string, string | undefined>): HTMLElement {
  const cells = Object.entries(rows).flatMap(([name, value]) =>
    value === undefined ? [] : [element("dt", "", name), element("dd", "", value)],
  );
  return element("dl", "", ...cells);
}

export function blockDetails(scene: Scene, span: number): HTMLElement[] {
  const { address, bytes, born, died, start } = scene.spans;
  const holder = scene.holders[scene.spans.holder[span]!]!;
  const timed = scene.kind !== "snapshot";
  const leaked = scene.kind === "trace" && died[span] === scene.liveBytes.length;
  const size = formatBytes(bytes[span]!);
  return [
    element("strong", "", swatch(holder.session), blockTitle(scene, span)),
    facts({
      Size: bytes[span]! < 1024 ? size : `${size} (${formatCount(bytes[span]!)} B)`,
      Address: `${formatCount(address[span]!)} (0x${address[span]!.toString(16)})`,
      Session: scene.kind === "plan" ? undefined : shown(holder.owner),
      Kind: holder.kind && shown(holder.kind),
      Views: holder.views && shown(holder.views.join(", ")),
      "Made at": holder.site && framesOf(scene, holder.site).join("\n"),
      [holder.kind === "mapped" ? "Read" : "Rented"]: timed
        ? instantName(scene, born[span]!)
        : undefined,
      "Moved here": start[span] === born[span] ? undefined : instantName(scene, start[span]!),
      [holder.kind === "mapped" ? "Evicted" : "Released"]: leaked
        ? "never"
        : timed
          ? instantName(scene, died[span]!)
          : undefined,
    }),
  ];
}

export function instantDetails(scene: Scene, instant: number): HTMLElement[] {
  return [
    element("strong", "", instantName(scene, instant)),
    facts({
      Live: formatBytes(scene.liveBytes[instant]!),
      Mapped: scene.mappedBytes && formatBytes(scene.mappedBytes[instant]!),
      "High-water": formatBytes(scene.highWaterBytes[instant]!),
    }),
  ];
}
