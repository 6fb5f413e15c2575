/** The cache's folder in a browser. Node's build has `disk.node.ts` in this one's place. */
import { heldKeys, hold } from "./locks.js";
import { blobPart, blobWriter } from "./memory.js";
import { createPart, openFolder, openPart } from "./opfs.js";
import type { Disk } from "./part.js";

type Files = Omit<Disk, "shareBytes" | "hold" | "heldKeys">;

function opfsFiles(folder: FileSystemDirectoryHandle, isForOthers: boolean): Files {
  const fileAt = async (name: string) => (await folder.getFileHandle(name)).getFile();
  return {
    async names() {
      const names = [];
      for await (const name of folder.keys()) names.push(name);
      return names;
    },
    sizeBytesOf: async (name) => (await fileAt(name)).size,
    async readText(name) {
      const read = async () => (await fileAt(name)).text();
      // A file that another tab has just replaced must be asked for again.
      return read()
        .catch(read)
        .catch((error: Error) => {
          if (error.name !== "NotFoundError") throw error;
          return undefined;
        });
    },
    async writeText(name, text) {
      const stream = await (await folder.getFileHandle(name, { create: true })).createWritable();
      await stream.write(text);
      await stream.close();
    },
    create: (name, capacityBytes) => createPart(folder, name, { capacityBytes, isForOthers }),
    open: (name) => openPart(folder, name, isForOthers),
    remove: (name) => folder.removeEntry(name),
  };
}

/** For Safari before 26, and for Firefox's private windows. It is ten times slower to read. */
function cacheFiles(cache: Cache): Files {
  // A key must be an HTTP address. Nothing is ever sent to it.
  const urlOf = (name: string) => `https://tensorheap.invalid/${name}`;
  async function blobAt(name: string): Promise<Blob> {
    const response = await cache.match(urlOf(name));
    if (!response) throw new Error("it is gone from the cache");
    return response.blob();
  }
  return {
    names: async () => (await cache.keys()).map(({ url }) => new URL(url).pathname.slice(1)),
    sizeBytesOf: async (name) => (await blobAt(name)).size,
    readText: async (name) => (await cache.match(urlOf(name)))?.text(),
    writeText: (name, text) => cache.put(urlOf(name), new Response(text)),
    async create(name, capacityBytes) {
      const { write, finish } = blobWriter(capacityBytes);
      const stored = (blob: Blob) =>
        cache.put(urlOf(name), new Response(blob)).then(
          () => blobAt(name),
          () => blob,
        );
      return { write, finish: () => finish().then(stored).then(blobPart) };
    },
    open: (name) => blobAt(name).then(blobPart),
    remove: async (name) => void (await cache.delete(urlOf(name))),
  };
}

/** Undefined where the page may store nothing, as without HTTPS. */
export async function openDisk(isForOthers = false): Promise<Disk | undefined> {
  try {
    // The cache of earlier versions, which no version of today reads or evicts.
    await caches.delete("tensorheap-models").catch(() => {});
    const files = await openFolder().then(
      (folder) => opfsFiles(folder, isForOthers),
      async () => cacheFiles(await caches.open("tensorheap-downloads")),
    );
    const { quota = Infinity } = (await navigator.storage?.estimate?.()) ?? {};
    return { ...files, shareBytes: quota / 2, hold, heldKeys };
  } catch {
    return undefined;
  }
}
