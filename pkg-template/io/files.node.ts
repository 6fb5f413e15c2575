import { closeSync, createReadStream, fstatSync, openSync, readSync, statSync } from "node:fs";
import { setImmediate } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { streamFeed } from "./data.js";
import type { Feed } from "./source.js";

/** What is read before the event loop gets a turn: a few milliseconds' worth. */
const TURN_BYTES = 4 * 2 ** 20;

/** The file that `location` names, or undefined if it is for `fetch`. */
export function pathOf(location: string | URL): string | undefined {
  const text = String(location);
  if (/^file:/i.test(text)) return fileURLToPath(text);
  return typeof location === "string" && !/^(https?|data|blob):/i.test(text) ? text : undefined;
}

/**
 * Reads straight into the target, and therefore synchronously: while another thread was reading,
 * the target could move, or be released and rented to somebody else.
 */
export function fileFeed(path: string): Feed {
  const stats = statSync(path);
  if (stats.isDirectory()) throw new Error("it is a folder, not a file");
  // A pipe has no size and no positions.
  if (!stats.isFile()) return streamFeed(createReadStream(path));
  const file = openSync(path, "r");
  const sizeBytes = fstatSync(file).size;
  let positionBytes = 0;
  let turnBytes = 0;
  return {
    sizeBytes,
    async ready() {
      if (turnBytes >= TURN_BYTES) turnBytes = await setImmediate(0);
      return positionBytes < sizeBytes;
    },
    take(maxBytes, target) {
      let count = Math.min(maxBytes, sizeBytes - positionBytes);
      if (target) {
        count = readSync(file, target, 0, Math.min(count, TURN_BYTES), positionBytes);
        if (count === 0) throw new Error("the file shrank while it was being read");
        turnBytes += count;
      }
      positionBytes += count;
      return count;
    },
    close: () => closeSync(file),
  };
}
