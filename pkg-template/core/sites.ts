import { inert } from "../text.js";

/** A public method. Its frame and the package's frames above it are left out of a call site. */
export type Entry = (...args: never[]) => unknown;

/** A runtime's wrapper is often the nearest caller, so a few more are kept. */
const KEPT_FRAMES = 4;

/** Where the caller's code called `entry`, then that code's callers, one a line. */
export function callSite(entry: Entry): string | undefined {
  const holder: { stack?: unknown } = new Error();
  (Error as { captureStackTrace?: (holder: object, entry: Entry) => void }).captureStackTrace?.(
    holder,
    entry,
  );
  if (typeof holder.stack !== "string") return undefined;
  const frames = holder.stack
    .split("\n")
    .map((line) => line.trim().replace(/^at /, ""))
    .filter((frame) => /:\d+/.test(frame) && !frame.includes("node:"));
  return frames.slice(0, KEPT_FRAMES).map(inert).join("\n") || undefined;
}

/** A site as lines to end a message with. */
export function siteLines(verb: string, site: string | undefined): string {
  return site === undefined ? "" : `\n  ${verb} at ${site.replaceAll("\n", "\n    from ")}`;
}
