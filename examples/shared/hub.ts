// Where every example and benchmark gets a model in Node: the cache, or else the Hugging Face hub.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { cacheFolder } from "../../scripts/setup/cache.mjs";
import { download } from "./download.js";
import { impostor } from "./verify.js";

/** Downloads those of the model's `files` that the cache lacks, and returns its folder. */
export async function fetchModel(name: string, files: readonly string[]): Promise<string> {
  const folder = join(cacheFolder(), "models", name);
  const hub = (process.env.HF_ENDPOINT || "https://huggingface.co").replace(/\/+$/, "");
  for (const file of files) {
    const path = join(folder, file);
    // The cache is shared with older clones, which keep whatever they are sent.
    if (existsSync(path) && !(await impostor(path))) continue;
    console.error(`Downloading ${path} (once)`);
    await download(`${hub}/${name}/resolve/main/${file}`, path);
  }
  return folder;
}
