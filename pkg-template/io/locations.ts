import { invalid, TensorHeapError } from "../base/errors.js";
import { readFailed } from "./source.js";
import { describe } from "../base/text.js";

export function absoluteUrl(source: string | URL): string {
  try {
    return new URL(source, globalThis.document?.baseURI ?? globalThis.location?.href).href;
  } catch (cause) {
    throw readFailed(describe(String(source)), cause);
  }
}

export function leavesFolder(location: string, modelName: string): Error {
  return invalid(
    `${modelName} names the external file ${describe(location)}, which is outside the model's folder`,
  );
}

/** Says of a failed read which file it was for. Any other error stays as it is. */
export function missingExternal(error: unknown, location: string, modelName: string): unknown {
  if (!(error instanceof TensorHeapError && error.code === "READ_FAILED")) return error;
  const what = `the external file ${describe(location)} of ${modelName} is missing or incomplete`;
  return new TensorHeapError("READ_FAILED", `${what}: ${error.message}`, { cause: error.cause });
}

/** The way from the model's folder to an external file, as plain names. */
export function segmentsOf(location: string, modelName: string): string[] {
  // A root, a drive or a URL's scheme.
  if (/^([/\\]|[a-z][a-z\d+.-]*:)/i.test(location)) throw leavesFolder(location, modelName);
  const segments: string[] = [];
  for (const segment of location.split(/[/\\]/)) {
    if (segment === "" || segment === ".") continue;
    if (segment !== "..") segments.push(segment);
    else if (segments.pop() === undefined) throw leavesFolder(location, modelName);
  }
  return segments;
}

/** The URL of an external file. Its names are text, so a `%` or `?` in one means nothing. */
export function urlBeside(modelUrl: string, segments: string[]): string {
  return new URL(`./${segments.map(encodeURIComponent).join("/")}`, modelUrl).href;
}
