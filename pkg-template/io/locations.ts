/** Paths and URLs, and the one rule for which files may lie beside a model. */
import { invalid, TensorHeapError } from "../base/errors.js";
import { describe } from "../base/text.js";
import { nameOfUrl } from "./data.js";
import { readFailed } from "./source.js";
import { pathBeside, pathOf } from "./storage/paths.js";

export { pathOf };

export function isLocation(source: unknown): source is string | URL {
  return typeof source === "string" || source instanceof URL;
}

export function absoluteUrl(source: string | URL): string {
  try {
    return new URL(source, globalThis.document?.baseURI ?? globalThis.location?.href).href;
  } catch {
    // The engine's own error would quote all of it, with any password.
    throw readFailed(nameOfUrl(String(source)), "it is not a valid URL");
  }
}

/** Says of a failed read which file it was for. Any other error stays as it is. */
export function missingExternal(error: unknown, location: string, modelName: string): unknown {
  if (!(error instanceof TensorHeapError && error.code === "READ_FAILED")) return error;
  const what = `the external file ${describe(location)} of ${modelName} is missing or incomplete`;
  return new TensorHeapError("READ_FAILED", `${what}: ${error.message}`, { cause: error.cause });
}

function leavesFolder(location: string, modelName: string): Error {
  return invalid(
    `${modelName} names the file ${describe(location)}, which is outside the model's folder`,
  );
}

/**
 * The way from the model's folder to a file that it names, as plain names. A model may come from
 * anywhere, so it may name only files in its own folder or below.
 */
export function segmentsOf(location: string, modelName: string): string[] {
  // A root, a drive or a URL's scheme.
  if (/^([/\\]|[a-z][a-z\d+.-]*:)/i.test(location)) throw leavesFolder(location, modelName);
  const segments: string[] = [];
  for (const segment of location.split(/[/\\]/)) {
    if (segment === "" || segment === ".") continue;
    if (segment !== "..") segments.push(segment);
    else if (segments.pop() === undefined) throw leavesFolder(location, modelName);
  }
  if (segments.length === 0 || /[\p{Cc}\p{Cs}]/u.test(location)) {
    throw invalid(`${modelName} names the file ${describe(location)}, which is no file's name`);
  }
  return segments;
}

/**
 * The path or URL of the file `location` beside the model at `base`. Its names are text, so a `%` or
 * `?` in one means nothing. A URL keeps the model's query, which may choose the revision.
 */
export function locationBeside(base: string | URL, location: string, modelName: string): string {
  const segments = segmentsOf(location, modelName);
  const modelPath = pathOf(base);
  if (modelPath === undefined) {
    const modelUrl = new URL(absoluteUrl(base));
    const way = segments.map(encodeURIComponent).join("/");
    return new URL(`./${way}${modelUrl.search}`, modelUrl).href;
  }
  const path = pathBeside(modelPath, segments);
  if (path === undefined) throw leavesFolder(location, modelName);
  return path;
}

/** The last name of a path or URL. */
export function fileNameOf(location: string | URL): string {
  const path = pathOf(location);
  if (path !== undefined) return path.replace(/^.*[/\\]/s, "");
  const name = new URL(absoluteUrl(location)).pathname.replace(/^.*\//s, "");
  // Unlike `decodeURIComponent`, this leaves a stray `%` alone.
  return new URLSearchParams(`name=${name.replace(/[+&]/g, encodeURIComponent)}`).get("name")!;
}
