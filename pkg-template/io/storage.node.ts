/** Where model files lie in Node. */
import { createHash, randomUUID } from "node:crypto";
import * as fs from "node:fs";
import { homedir, tmpdir } from "node:os";
import { dirname, isAbsolute, join, relative, sep } from "node:path";
import { openSource } from "./open.js";
import { readFailed, type Source } from "./source.js";
import { quote } from "../base/text.js";
import { CHUNK_BYTES, type Handle, type OpenFile } from "./open-file.js";
import type { Report, Shelf } from "./shelf.js";

/** `readSync` takes less than 2 GiB. */
const MAX_READ_BYTES = 2 ** 30;
/** A partial download that has not grown for this long is that of a process that was killed. */
const ABANDONED_MS = 60 * 60 * 1000;

function descriptorFile(name: string, descriptor: number): OpenFile {
  const { size: sizeBytes, mtimeMs: modifiedMs } = fs.fstatSync(descriptor);
  const read = (target: Uint8Array, offsetBytes: number): void => {
    try {
      for (let at = 0; at < target.length;) {
        const wanted = Math.min(target.length - at, MAX_READ_BYTES);
        const count = fs.readSync(descriptor, target, at, wanted, offsetBytes + at);
        if (count === 0) throw new Error("it was cut off meanwhile");
        at += count;
      }
    } catch (cause) {
      throw readFailed(name, cause);
    }
  };
  const close = () => fs.closeSync(descriptor);
  return { name, sizeBytes, handle: { descriptor, modifiedMs }, read, readSync: read, close };
}

/** Writes the source to a new file, and closes that if it fails. */
async function drain(source: Source, descriptor: number, report: Report): Promise<OpenFile> {
  try {
    const chunk = new Uint8Array(CHUNK_BYTES);
    const onProgress = () => report(source.positionBytes);
    for (let count; (count = await source.read(chunk.length, () => chunk, onProgress)) > 0;) {
      fs.writeFileSync(descriptor, chunk.subarray(0, count));
    }
    return descriptorFile(source.name, descriptor);
  } catch (error) {
    fs.closeSync(descriptor);
    throw error;
  }
}

/** Puts the source in a file without a name, which therefore cannot outlast the process. */
export async function spool(source: Source, report: Report): Promise<OpenFile> {
  const path = join(tmpdir(), `tensorheap-${randomUUID()}`);
  const descriptor = fs.openSync(path, "wx+", 0o600);
  fs.unlinkSync(path);
  return drain(source, descriptor, report);
}

export async function openPath(path: string): Promise<OpenFile> {
  try {
    if (fs.statSync(path).isFile()) return descriptorFile(quote(path), fs.openSync(path, "r"));
  } catch (cause) {
    throw readFailed(quote(path), cause);
  }
  // A pipe can be read only once, and a folder gets its error here.
  const source = await openSource(path);
  return spool(source, () => {}).finally(() => source.close());
}

export function pathBeside(modelPath: string, segments: string[]): string | undefined {
  const path = join(dirname(modelPath), ...segments);
  if (!fs.existsSync(path)) return path;
  // In the Hugging Face cache, the model and its data are both links into one other folder.
  const folders = [fs.realpathSync(dirname(modelPath)), dirname(fs.realpathSync(modelPath))];
  const ways = folders.map((folder) => relative(folder, fs.realpathSync(path)));
  return ways.some((way) => way.split(sep)[0] !== ".." && !isAbsolute(way)) ? path : undefined;
}

export function canShare({ handle }: OpenFile): boolean {
  return handle !== undefined && "descriptor" in handle;
}

export function reopen(name: string, handle: Handle): OpenFile {
  const { descriptor, modifiedMs } = handle as Exclude<Handle, Blob>;
  if (fs.fstatSync(descriptor).mtimeMs === modifiedMs) return descriptorFile(name, descriptor);
  throw readFailed(name, "it has changed since the model was opened");
}

function removeAbandoned(folder: string): void {
  for (const name of fs.readdirSync(folder).filter((name) => name.endsWith(".partial"))) {
    const stats = fs.statSync(join(folder, name), { throwIfNoEntry: false });
    if (stats && stats.mtimeMs < Date.now() - ABANDONED_MS)
      fs.rmSync(join(folder, name), { force: true });
  }
}

/** Each download is a file named by its URL's hash, beside one with its headers. */
export async function openShelf(): Promise<Shelf | undefined> {
  let folder: string;
  try {
    folder = join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "tensorheap/downloads");
    fs.mkdirSync(folder, { recursive: true, mode: 0o700 });
  } catch {
    return undefined;
  }
  const pathFor = (url: string) => join(folder, createHash("sha256").update(url).digest("hex"));
  return {
    async get(url, name) {
      try {
        const headers = new Headers(JSON.parse(fs.readFileSync(`${pathFor(url)}.json`, "utf8")));
        return { headers, file: descriptorFile(name, fs.openSync(pathFor(url), "r")) };
      } catch {
        return undefined;
      }
    },
    async put(url, source, headers, report) {
      const partial = `${pathFor(url)}.${randomUUID()}.partial`;
      let file;
      try {
        removeAbandoned(folder);
        file = await drain(source, fs.openSync(partial, "wx+"), report);
        fs.renameSync(partial, pathFor(url));
        fs.writeFileSync(`${pathFor(url)}.json`, JSON.stringify([...headers]));
      } catch (error) {
        fs.rmSync(partial, { force: true });
        if (!(error instanceof Error && "syscall" in error)) throw error;
      }
      return file;
    },
    async delete(url) {
      const paths = [`${pathFor(url)}.json`, pathFor(url)];
      await Promise.allSettled(paths.map((path) => fs.promises.rm(path)));
    },
  };
}
