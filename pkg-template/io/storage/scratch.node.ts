/** Temporary files in Node. A load has one, without a name, which cannot outlast the process. */
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { placedPart, writeFully } from "./descriptors.node.js";
import { freshId } from "./names.js";
import type { Scratch } from "./part.js";

function createNameless(): number {
  const path = join(tmpdir(), `tensorheap-${freshId()}`);
  const descriptor = fs.openSync(path, "wx+", 0o600);
  fs.unlinkSync(path);
  return descriptor;
}

export function openScratch(isForOthers: boolean): Scratch {
  let file: { descriptor: number; endBytes: number; partCount: number } | undefined;
  return {
    // A child process cannot be handed a blob.
    beatsBlob: async () =>
      isForOthers ||
      fs.promises.access(tmpdir(), fs.constants.W_OK).then(
        () => true,
        () => false,
      ),
    async create(capacityBytes) {
      const shared = (file ??= { descriptor: createNameless(), endBytes: 0, partCount: 0 });
      const { descriptor, endBytes: baseBytes } = shared;
      shared.endBytes += capacityBytes;
      shared.partCount++;
      const close = (): void => {
        if (--shared.partCount > 0) return;
        file = undefined;
        fs.closeSync(descriptor);
      };
      const place = { descriptor: () => descriptor, peek: () => descriptor, close };
      let sizeBytes = 0;
      return {
        async write(bytes) {
          writeFully(descriptor, bytes, baseBytes + sizeBytes);
          sizeBytes += bytes.length;
        },
        finish: async () => placedPart(place, { sizeBytes, baseBytes }),
      };
    },
  };
}
