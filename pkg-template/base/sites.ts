import { inert } from "./text.js";

/**
 * A public method. Its frame and the package's frames above it are left out of a call site. That
 * frame must still exist, and JavaScriptCore drops it at `return f()`: give such an `f` the site.
 */
export type Entry = (...args: never[]) => unknown;

/** The nearest caller is often a helper, so a few more are kept. */
const KEPT_FRAMES = 4;
/** Enough to get through a runtime's own frames. */
const CAPTURED_FRAMES = 40;

interface StackControl {
  stackTraceLimit?: number;
  captureStackTrace?(holder: object, entry: Entry): void;
}

function stackAbove(entry: Entry): unknown {
  const control: StackControl = Error;
  const limit = control.stackTraceLimit;
  // `Reflect.set` does not throw where the built-ins are frozen.
  Reflect.set(control, "stackTraceLimit", CAPTURED_FRAMES);
  try {
    // JavaScriptCore leaves an `Error`'s own stack as it is.
    const holder: { stack?: unknown } = control.captureStackTrace ? {} : new Error();
    control.captureStackTrace?.(holder, entry);
    return holder.stack;
  } finally {
    Reflect.set(control, "stackTraceLimit", limit);
  }
}

/** The app's frames that led to `entry`, nearest first and one a line; failing that, libraries'. */
export function callSite(entry: Entry): string | undefined {
  const stack = stackAbove(entry);
  if (typeof stack !== "string") return undefined;
  const frames = stack
    .split("\n")
    .map((line) => line.trim().replace(/^at /, ""))
    .filter((frame) => /:\d+/.test(frame) && !frame.includes("node:"));
  const own = frames.filter((frame) => !frame.includes("node_modules"));
  return (own.length > 0 ? own : frames).slice(0, KEPT_FRAMES).map(inert).join("\n") || undefined;
}

/** A site as lines to end a message with. */
export function siteLines(verb: string, site: string | undefined): string {
  return site === undefined ? "" : `\n  ${verb} at ${site.replaceAll("\n", "\n    from ")}`;
}
