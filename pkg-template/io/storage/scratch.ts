/** Temporary files in a browser. Node's build has `scratch.node.ts` in this one's place. */
import { heldKeys, hold } from "./locks.js";
import { blobPart, blobWriter } from "./memory.js";
import { freshId, keyOf, nameFor } from "./names.js";
import { createPart, openFolder } from "./opfs.js";
import type { PartWriter, Scratch } from "./part.js";

const ENDING = "temporary";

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
  let hasFailed = false;

  async function inOpfs(capacityBytes: number): Promise<PartWriter> {
    opened ??= openFolder().then((folder) => removeAbandoned(folder).then(() => folder));
    const [folder, key] = [await opened, freshId()];
    const [name, release] = [nameFor(key, ENDING), await hold(key)];
    const remove = () => folder.removeEntry(name).then(release, release);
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

  return {
    create: async (capacityBytes) =>
      hasFailed ? inBlob(capacityBytes) : inOpfs(capacityBytes).catch(() => inBlob(capacityBytes)),
  };
}
