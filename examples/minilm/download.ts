import { createWriteStream } from "node:fs";
import { mkdir, readdir, rename, rm } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { SingleBar } from "cli-progress";

function isRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}

/** Removes what killed processes had downloaded of `path`. */
async function removeLeftovers(path: string): Promise<void> {
  for (const name of await readdir(dirname(path))) {
    const [, target, pid] = /^(.*)\.(\d+)\.partial$/.exec(name) ?? [];
    if (target === basename(path) && !isRunning(Number(pid))) {
      await rm(join(dirname(path), name), { force: true });
    }
  }
}

/** Downloads `url`, with a progress bar. `path` appears only once it is complete. */
export async function download(url: string, path: string): Promise<void> {
  await mkdir(dirname(path), { recursive: true });
  await removeLeftovers(path);
  const partial = `${path}.${process.pid}.partial`;
  const bar = new SingleBar({
    format: `${basename(path)} [{bar}] {percentage}% of {total} KiB`,
    noTTYOutput: true,
    linewrap: true,
  });
  try {
    const response = await fetch(url);
    if (!response.ok || !response.body) throw new Error(`HTTP ${response.status}`);
    // The length of a compressed response says nothing of the bytes that arrive here.
    const { headers } = response;
    const total = headers.has("content-encoding") ? 0 : Number(headers.get("content-length"));
    if (total > 2 ** 20) bar.start(Math.ceil(total / 1024), 0);

    let received = 0;
    async function* counted(chunks: AsyncIterable<Uint8Array>): AsyncIterable<Uint8Array> {
      for await (const chunk of chunks) {
        received += chunk.length;
        bar.update(Math.ceil(received / 1024));
        yield chunk;
      }
    }
    await pipeline(counted(response.body), createWriteStream(partial, { flush: true }));
    await rename(partial, path);
  } catch (error) {
    await rm(partial, { force: true });
    const { message, cause } = error as Error;
    const reason = cause instanceof Error ? cause.message : message;
    throw new Error(`Could not download ${url}: ${reason}`, { cause: error });
  } finally {
    bar.stop();
  }
}
