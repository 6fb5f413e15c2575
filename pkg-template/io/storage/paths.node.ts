/** The user's own files, in Node. */
import * as fs from "node:fs";
import { dirname, isAbsolute, join, relative, resolve, sep } from "node:path";
import { setTimeout } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { filePart, matches } from "./descriptors.node.js";
import type { PathPart } from "./paths.js";

export { giveTurn } from "./descriptors.node.js";

export function pathOf(location: string | URL): string | undefined {
  const text = String(location);
  if (/^file:/i.test(text)) return fileURLToPath(text);
  const isUrl = /^((https?|data|blob):|[a-z][a-z\d+.-]+:\/\/)/i.test(text);
  return typeof location === "string" && !isUrl ? text : undefined;
}

/** A file's times come from a coarse clock. A second write within the same tick would not show. */
async function outwaitTick(changedMs: number): Promise<void> {
  const tickMs = changedMs % 1000 === 0 ? 2000 : 20;
  const leftMs = Math.min(tickMs, changedMs + tickMs - Date.now());
  if (leftMs > 0) await setTimeout(leftMs);
}

export async function openPath(given: string): Promise<PathPart | AsyncIterable<Uint8Array>> {
  // It may be opened again after the process has changed its folder.
  const path = resolve(given);
  const stats = fs.statSync(path);
  if (stats.isDirectory()) throw new Error("it is a folder, not a file");
  if (!stats.isFile()) return fs.createReadStream(path);
  await outwaitTick(stats.ctimeMs);
  const part = filePart(path);
  const isCurrent = () => {
    const now = fs.statSync(path, { throwIfNoEntry: false });
    return now === undefined || matches(part.stamp, now);
  };
  return { ...part, isCurrent };
}

export function pathBeside(modelPath: string, segments: string[]): string | undefined {
  const path = join(dirname(modelPath), ...segments);
  if (!fs.existsSync(path)) return path;
  // In the Hugging Face cache, the model and its data are both links into one other folder.
  const folders = [fs.realpathSync(dirname(modelPath)), dirname(fs.realpathSync(modelPath))];
  const ways = folders.map((folder) => relative(folder, fs.realpathSync(path)));
  return ways.some((way) => way.split(sep)[0] !== ".." && !isAbsolute(way)) ? path : undefined;
}
