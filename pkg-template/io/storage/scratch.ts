/** Temporary files in a browser. Node's build has `scratch.node.ts` in this one's place. */
import { heldKeys, hold } from "./locks.js";
import { blobPart, blobWriter } from "./memory.js";
import { freshId, keyOf, nameFor } from "./names.js";
import { createPart, openFolder } from "./opfs.js";
import type { PartWriter, Scratch } from "./part.js";

const ENDING = "temporary";
/** A worker that was terminated may keep its files open for up to two seconds. */
const WORKER_END_MS = 3000;

/** Removes those of tabs that have gone. A file's lock is taken before the file is made. */
async function removeAbandoned(folder: FileSystemDirectoryHandle): Promise<void> {
  const names = [];
  for await (const name of folder.keys()) if (name.endsWith(ENDING)) names.push(name);
  const held = await heldKeys();
  const abandoned = names.filter((name) => !held.has(keyOf(name) ?? ""));
  await Promise.allSettled(abandoned.map((name) => folder.removeEntry(name)));
}

export function openScratch(isForOthers: boolean): Scratch {
  let opened: Promise<FileSystemDirectoryHandle> | undefined;
  const open = () => (opened ??= openFolder().then((at) => removeAbandoned(at).then(() => at)));
  let hasFailed = false;

  async function inOpfs(capacityBytes: number): Promise<PartWriter> {
    const [folder, key] = [await open(), freshId()];
    const [name, release] = [nameFor(key, ENDING), await hold(key)];
    const remove = async (): Promise<void> => {
      const removeLater = () =>
        setTimeout(() => removeAbandoned(folder).catch(() => {}), WORKER_END_MS);
      await folder.removeEntry(name).catch(removeLater);
      await release();
    };
    const fail = async (error: unknown): Promise<never> => {
      hasFailed = true;
      await remove();
      throw error;
    };
    const writer = await createPart(folder, name, { capacityBytes, isForOthers }).catch(fail);
    return {
      write: writer.write,
      async finish() {
        const part = await writer.finish().catch(fail);
        return { ...part, close: () => Promise.resolve(part.close()).then(remove) };
      },
    };
  }

  function inBlob(capacityBytes: number): PartWriter {
    const { write, finish } = blobWriter(capacityBytes);
    return { write, finish: () => finish().then(blobPart) };
  }

  const isForPage = !isForOthers && "document" in globalThis;
  return {
    beatsBlob: async () => !isForPage && open().then(Boolean, () => false),
    create: async (capacityBytes) =>
      hasFailed ? inBlob(capacityBytes) : inOpfs(capacityBytes).catch(() => inBlob(capacityBytes)),
  };
}
