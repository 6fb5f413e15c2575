/** Parts that are files in Node. Few are kept open, and each read checks that its file is unchanged. */
import * as fs from "node:fs";
import { setImmediate } from "node:timers/promises";
import type { Part, Stamp } from "./part.js";

/** Well below the usual limits of 256 and 1,024 descriptors. */
const MAX_OPEN_FILES = 64;
/** `readSync` takes less than 2 GiB. */
const MAX_READ_BYTES = 2 ** 30;
/** What is read before the event loop gets a turn: a few milliseconds' worth. */
const TURN_BYTES = 4 * 2 ** 20;
const CHANGED = "it has changed since it was opened";

let bytesSinceTurn = 0;

/** Lets other work run, if enough has been read since it last could. */
export async function giveTurn(): Promise<void> {
  if (bytesSinceTurn >= TURN_BYTES) bytesSinceTurn = await setImmediate(0);
}

export function stampOf({ dev, ino, size, mtimeMs, ctimeMs, nlink }: fs.Stats): Stamp {
  const times = { modifiedMs: mtimeMs, changedMs: ctimeMs };
  return { identity: `${dev}:${ino}`, sizeBytes: size, ...times, linkCount: nlink };
}

/**
 * A program can set a file's mtime back, but not its ctime. That also moves when the file gains or
 * loses a name, as when it is deleted or replaced, which leaves its bytes alone.
 */
export function matches(stamp: Stamp, stats: fs.Stats): boolean {
  const now = stampOf(stats);
  const fields = ["identity", "sizeBytes", "modifiedMs"] as const;
  if (fields.some((field) => now[field] !== stamp[field])) return false;
  if (now.linkCount !== stamp.linkCount) Object.assign(stamp, now);
  return now.changedMs === stamp.changedMs;
}

export function writeFully(descriptor: number, bytes: Uint8Array, offsetBytes: number): void {
  for (let at = 0; at < bytes.length;) {
    at += fs.writeSync(descriptor, bytes, at, bytes.length - at, offsetBytes + at);
  }
}

export interface Place {
  /** Opens the file again if need be. The result holds until the next call, of any place. */
  descriptor(): number;
  /** The descriptor, if the file is open. */
  peek(): number | undefined;
  readonly path?: string;
  close(): void;
}

/** The open files, from the least recently read. */
const descriptors = new Map<Place, number>();

export function pathPlace(path: string): Place {
  const place: Place = {
    path,
    descriptor() {
      const descriptor = place.peek() ?? fs.openSync(path, "r");
      descriptors.delete(place);
      descriptors.set(place, descriptor);
      if (descriptors.size > MAX_OPEN_FILES) descriptors.keys().next().value!.close();
      return descriptor;
    },
    peek: () => descriptors.get(place),
    close() {
      const descriptor = place.peek();
      descriptors.delete(place);
      if (descriptor !== undefined) fs.closeSync(descriptor);
    },
  };
  return place;
}

/** `sizeBytes` from `baseBytes` on. A file that nobody else can reach needs no `stamp`. */
export function placedPart(
  place: Place,
  { sizeBytes, baseBytes, stamp }: { sizeBytes: number; baseBytes: number; stamp?: Stamp },
): Part {
  function readSync(target: Uint8Array, offsetBytes: number): void {
    const descriptor = place.descriptor();
    for (let at = 0; at < target.length;) {
      const wanted = Math.min(target.length - at, MAX_READ_BYTES);
      const count = fs.readSync(descriptor, target, at, wanted, baseBytes + offsetBytes + at);
      if (count === 0) throw new Error(CHANGED);
      at += count;
    }
    // Afterwards, since a write sets the times before it changes the bytes.
    if (stamp && !matches(stamp, fs.fstatSync(descriptor))) throw new Error(CHANGED);
    bytesSinceTurn += target.length;
  }
  return {
    sizeBytes,
    readSync,
    // On this thread: while another was reading, the target could move or get a new owner.
    async read(target, offsetBytes) {
      readSync(target, offsetBytes);
      await giveTurn();
    },
    handle(inherit) {
      const open = place.peek();
      const inherited = open === undefined ? undefined : inherit(open);
      if (inherited === undefined && place.path === undefined) {
        throw new Error("it is one temporary file too many for a child process");
      }
      return { place: inherited ?? place.path!, stamp, baseBytes };
    },
    close: () => place.close(),
  };
}

export function filePart(path: string): Part & { readonly stamp: Stamp } {
  const place = pathPlace(path);
  const stamp = stampOf(fs.fstatSync(place.descriptor()));
  return { ...placedPart(place, { sizeBytes: stamp.sizeBytes, baseBytes: 0, stamp }), stamp };
}
