// Where examples and benchmarks get a model in Node. It is a folder, since their peers need paths.
import { createWriteStream, existsSync } from "node:fs";
import { mkdir, rename, rm } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { SingleBar } from "cli-progress";
import type { FileOptions, ModelFile } from "tensorheap/files";
import { EnvHttpProxyAgent, fetch, type RequestInit } from "undici";
import { cacheFolder } from "../../scripts/setup/cache.mjs";
import { digestIn, verify } from "./verify.js";

async function* chunksOf(file: ModelFile): AsyncIterable<Uint8Array> {
  for (let at = 0; at < file.sizeBytes; at += 2 ** 20) {
    const chunk = new Uint8Array(Math.min(2 ** 20, file.sizeBytes - at));
    await file.read(chunk, at);
    yield chunk;
  }
}

/** Opens `url` with a progress bar, through the proxy that the environment names. */
async function open(url: string): Promise<{ file: ModelFile; digest: string | undefined }> {
  // `npm start` downloads while the package is still being built.
  const { openFile } = await (await import("../../scripts/build/bundle.js")).importFileLayer();
  const format = `${basename(url)} [{bar}] {percentage}% of {total} KiB`;
  const bar = new SingleBar({ format, noTTYOutput: true, linewrap: true });
  const dispatcher = new EnvHttpProxyAgent();
  let digest: string | undefined;
  const options: FileOptions = {
    cache: false,
    // The hub gives a large file's digest in the redirect alone, which `openFile` then follows.
    async fetch(address, init) {
      const manual = { ...(init as RequestInit), dispatcher, redirect: "manual" } as const;
      const response = (await fetch(address, manual)) as unknown as Response;
      digest ??= digestIn(response.headers);
      return response;
    },
    onProgress({ loadedBytes, totalBytes }) {
      if (totalBytes <= 2 ** 20) return;
      if (!bar.isActive) bar.start(Math.ceil(totalBytes / 1024), 0);
      bar.setTotal(Math.ceil(totalBytes / 1024));
      bar.update(Math.ceil(loadedBytes / 1024));
    },
  };
  try {
    return { file: await openFile(url, options), digest };
  } finally {
    bar.stop();
    await dispatcher.destroy();
  }
}

/** `path` appears only once it is complete and verified. */
async function save(url: string, path: string): Promise<void> {
  const { file, digest } = await open(url);
  const partial = `${path}.${process.pid}.partial`;
  try {
    await mkdir(dirname(path), { recursive: true });
    await pipeline(chunksOf(file), createWriteStream(partial, { flush: true }));
    await verify(partial, path, digest);
    await rename(partial, path);
  } catch (cause) {
    throw new Error(`could not use ${file.name}: ${(cause as Error).message}`, { cause });
  } finally {
    await Promise.all([file.close(), rm(partial, { force: true })]);
  }
}

/** Downloads those of the model's `files` that its folder lacks, and returns the folder. */
export async function fetchModel(name: string, files: readonly string[]): Promise<string> {
  const folder = join(cacheFolder(), "models", name);
  const hub = (process.env.HF_ENDPOINT || "https://huggingface.co").replace(/\/+$/, "");
  for (const file of files.filter((file) => !existsSync(join(folder, file)))) {
    console.error(`Downloading ${join(folder, file)} (once)`);
    await save(`${hub}/${name}/resolve/main/${file}`, join(folder, file));
  }
  return folder;
}
