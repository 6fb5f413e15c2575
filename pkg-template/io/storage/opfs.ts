/** Parts in the origin private file system, which a worker can read straight into wasm memory. */
import { batched, blobPart } from "./memory.js";
import type { Part, PartWriter } from "./part.js";

interface Access {
  read(target: Uint8Array, options: { at: number }): number;
  close(): void;
}
type Handle = FileSystemFileHandle & {
  createSyncAccessHandle?(options: { mode: "read-only" }): Promise<Access>;
};

/** Rejects where the page has no such file system, or cannot write to it. */
export async function openFolder(): Promise<FileSystemDirectoryHandle> {
  if (!("createWritable" in FileSystemFileHandle.prototype)) throw new Error("OPFS is read-only");
  const root = await navigator.storage.getDirectory();
  return root.getDirectoryHandle("tensorheap-downloads", { create: true });
}

/** Only Chromium lets several read a file at once. So all who read it on this thread share one. */
const accesses = new Map<string, { access: Promise<Access | undefined>; userCount: number }>();

/** With `isForOthers`, it leaves the file's one fast way in to the worker that will be handed it. */
export async function openPart(
  folder: FileSystemDirectoryHandle,
  name: string,
  isForOthers: boolean,
): Promise<Part> {
  const file: Handle = await folder.getFileHandle(name);
  const slow: Part = { ...blobPart(await file.getFile()), handle: () => ({ opfsName: name }) };
  if (isForOthers || !file.createSyncAccessHandle) return slow;

  const shared = accesses.get(name) ?? {
    access: file.createSyncAccessHandle({ mode: "read-only" }).catch(() => undefined),
    userCount: 0,
  };
  accesses.set(name, shared);
  shared.userCount++;
  const access = await shared.access;
  const close = (): void => {
    if (--shared.userCount > 0) return;
    accesses.delete(name);
    access?.close();
  };
  if (!access) return { ...slow, close };
  const readSync = (target: Uint8Array, offsetBytes: number): void => {
    for (let done = 0; done < target.length;) {
      const count = access.read(target.subarray(done), { at: offsetBytes + done });
      if (count === 0) throw new Error("it was cut off meanwhile");
      done += count;
    }
  };
  const read: Part["read"] = async (...args) => readSync(...args);
  return { ...slow, prefersAsync: false, readSync, read, close };
}

export async function createPart(
  folder: FileSystemDirectoryHandle,
  name: string,
  { capacityBytes, isForOthers }: { capacityBytes: number; isForOthers: boolean },
): Promise<PartWriter> {
  const file = await folder.getFileHandle(name, { create: true });
  const stream = await file.createWritable();
  // A write that fails loses those before it, so the quota is claimed first.
  await stream.truncate(capacityBytes).catch(async (error: unknown) => {
    await folder.removeEntry(name).catch(() => {});
    throw error;
  });
  let sizeBytes = 0;
  const { write, flush } = batched((bytes) => {
    sizeBytes += bytes.length;
    return stream.write(bytes);
  }, capacityBytes);
  return {
    write,
    async finish() {
      await flush();
      if (sizeBytes < capacityBytes) await stream.truncate(sizeBytes);
      await stream.close();
      return openPart(folder, name, isForOthers);
    },
  };
}
