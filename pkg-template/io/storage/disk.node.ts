/** The cache's folder in Node. */
import * as fs from "node:fs";
import { homedir, hostname } from "node:os";
import { isAbsolute, join } from "node:path";
import { sha256 } from "../digests.js";
import { filePart, writeFully } from "./descriptors.node.js";
import { freshId, keyOf, nameFor } from "./names.js";
import type { Disk } from "./part.js";

/** A mark of use names its machine and its process. */
const MARK = /\.([\da-f]+)-(\d+)-[\da-f]+\.use$/;
/** Whether another machine's process still runs cannot be asked. */
const FOREIGN_MARK_MS = 24 * 60 * 60 * 1000;
/** The files of earlier versions' cache, which no version of today reads or evicts. */
const UNVERSIONED = /^[\da-f]{64}(\.json|\..*\.partial)?$/;

function isRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === "EPERM";
  }
}

function diskAt(folder: string): Disk {
  const at = (name: string) => join(folder, name);
  const remove = async (name: string) => fs.rmSync(at(name), { force: true });
  const machine = sha256(hostname()).slice(0, 8);

  function isLive(name: string): boolean {
    const [, markedOn, pid] = MARK.exec(name) ?? [];
    if (markedOn === undefined) return false;
    if (markedOn === machine) return isRunning(Number(pid));
    const stats = fs.statSync(at(name), { throwIfNoEntry: false });
    return stats !== undefined && stats.mtimeMs > Date.now() - FOREIGN_MARK_MS;
  }

  return {
    shareBytes: Infinity,
    names: async () => fs.readdirSync(folder),
    sizeBytesOf: async (name) => fs.statSync(at(name)).size,
    readText: async (name) =>
      fs.existsSync(at(name)) ? fs.readFileSync(at(name), "utf8") : undefined,
    async writeText(name, text) {
      const draft = at(`${name}.${freshId()}.draft`);
      fs.writeFileSync(draft, text, { mode: 0o600 });
      fs.renameSync(draft, at(name));
    },
    async create(name) {
      const descriptor = fs.openSync(at(name), "wx", 0o600);
      let sizeBytes = 0;
      return {
        async write(bytes) {
          writeFully(descriptor, bytes, sizeBytes);
          sizeBytes += bytes.length;
        },
        async finish() {
          fs.closeSync(descriptor);
          return filePart(at(name));
        },
      };
    },
    open: async (name) => filePart(at(name)),
    remove,
    async hold(key) {
      const name = nameFor(key, `${machine}-${process.pid}-${freshId()}.use`);
      try {
        fs.writeFileSync(at(name), "");
      } catch {
        // A folder that is full or read-only still has models to give.
        return async () => {};
      }
      return () => remove(name);
    },
    heldKeys: async () =>
      new Set(fs.readdirSync(folder).flatMap((name) => (isLive(name) && keyOf(name)) || [])),
  };
}

/** Undefined where there is no folder to be had. */
export async function openDisk(_isForOthers = false): Promise<Disk | undefined> {
  try {
    // The XDG specification has a relative or empty value ignored.
    const { XDG_CACHE_HOME: given = "" } = process.env;
    const home = isAbsolute(given) ? given : join(homedir(), ".cache");
    const folder = join(home, "tensorheap/downloads");
    fs.mkdirSync(folder, { recursive: true, mode: 0o700 });
    const disk = diskAt(folder);
    const unversioned = (await disk.names()).filter((name) => UNVERSIONED.test(name));
    await Promise.allSettled(unversioned.map(disk.remove));
    return disk;
  } catch {
    return undefined;
  }
}
