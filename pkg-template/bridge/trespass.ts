/** Keeps a heap that starts by default clear of a kernel that imports its memory. */
import { TensorHeapError } from "../base/errors.js";
import { formatBytes } from "../base/text.js";
import type { Host } from "./host.js";

/**
 * A module's stack and data start at the bottom of its memory. The stack takes 1 MiB with rustc,
 * 64 KiB with clang and Emscripten, and 5 MiB with older releases of Emscripten. Pages that nobody
 * writes are not resident, so this room costs only addresses.
 */
export const KERNEL_ROOM_BYTES = 2 ** 23;

/** The end of that room, short of the bytes that a slight underrun of the first tensor reaches. */
const WATCHED_START = KERNEL_ROOM_BYTES - 1024;
const WATCHED_BYTES = 128;

/** Throws if a module's stack or data has filled the room, and so goes on into the heap. */
export function checkKernelRoom(host: Host): void {
  // No linker puts anything at address 0. What writes there too is a wild write, and no module.
  if (host.isZero(WATCHED_START, WATCHED_BYTES) || !host.isZero(0, WATCHED_BYTES)) return;
  throw new TensorHeapError(
    "GUARD_CORRUPTED",
    `the bytes just below the pool's heap were overwritten, as by a kernel whose stack and data take more than ${formatBytes(KERNEL_ROOM_BYTES)}. ` +
      "Start the kernel with instantiate(), which puts the pool above them, or give createPool a heapBase",
  );
}
