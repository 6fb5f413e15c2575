import { createWriteStream } from "node:fs";
import { mkdir, readdir, rename, rm } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { SingleBar } from "cli-progress";
import { EnvHttpProxyAgent, fetch, type Response } from "undici";
import { verify } from "./verify.js";

const MAX_REDIRECTS = 10;
const STALL_MS = 60_000;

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

/** An ETag is a file's digest only where the hub itself sends it, which its commit header shows. */
function digestIn({ headers }: Response): string | undefined {
  if (!headers.has("x-repo-commit")) return undefined;
  const tag = headers.get("x-linked-etag") ?? headers.get("etag") ?? "";
  return /\b([\da-f]{64}|[\da-f]{40})\b/.exec(tag)?.[0];
}

/** Follows redirects itself, since the hub gives a large file's digest in the redirect alone. */
async function request(url: string, dispatcher: EnvHttpProxyAgent) {
  let digest: string | undefined;
  for (let count = 0; count <= MAX_REDIRECTS; count++) {
    const response = await fetch(url, { dispatcher, redirect: "manual" });
    const location = response.headers.get("location");
    digest ??= digestIn(response);
    if (response.ok || location === null) return { response, digest };
    await response.body?.cancel();
    url = new URL(location, url).href;
  }
  throw new Error(`more than ${MAX_REDIRECTS} redirects`);
}

/**
 * Downloads `url`, with a progress bar, through the proxy that the environment names.
 * `path` appears only once it is complete and verified.
 */
export async function download(url: string, path: string): Promise<void> {
  await mkdir(dirname(path), { recursive: true });
  await removeLeftovers(path);
  const partial = `${path}.${process.pid}.partial`;
  const bar = new SingleBar({
    format: `${basename(path)} [{bar}] {percentage}% of {total} KiB`,
    noTTYOutput: true,
    linewrap: true,
  });
  const dispatcher = new EnvHttpProxyAgent({ headersTimeout: STALL_MS, bodyTimeout: STALL_MS });
  try {
    const { response, digest } = await request(url, dispatcher);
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
    await verify(partial, path, digest);
    await rename(partial, path);
  } catch (error) {
    await rm(partial, { force: true });
    const { message, cause } = error as Error;
    const reason = cause instanceof Error ? cause.message : message;
    throw new Error(`Could not download ${url}: ${reason}`, { cause: error });
  } finally {
    bar.stop();
    await dispatcher.destroy();
  }
}
