/** A sharded model's index: JSON whose `weight_map` gives the file that holds each tensor. */
import { invalid } from "../../base/errors.js";
import { pathOf } from "../../io/files.js";
import { isLocation } from "../../io/open.js";
import type { Source } from "../../io/source.js";
import { describe } from "../../base/text.js";
import { MAX_HEADER_BYTES } from "./header.js";
import { isRecord, parseJson } from "./json.js";

/** Text has no zero bytes, and the length of any header that is allowed has four. */
export function isIndex(prefix: Uint8Array): boolean {
  return !prefix.includes(0) && /^\s*\{/.test(new TextDecoder().decode(prefix));
}

/** An index may come from anywhere, so it may name only files in its own folder or below. */
function isInFolder(file: string): boolean {
  return (
    !/[\\:\p{Cc}\p{Cs}]/u.test(file) && file.split("/").every((part) => !/^\.{0,2}$/.test(part))
  );
}

function beside(index: string | URL, file: string): string {
  const path = pathOf(index);
  if (path !== undefined) return path.replace(/[^/\\]*$/, "") + file;
  const folder = String(index)
    .replace(/[?#].*/s, "")
    .replace(/[^/]*$/, "");
  return folder + file.split("/").map(encodeURIComponent).join("/");
}

/** Reads on from the `prefix`. Gives each shard's path or URL, with the tensors wanted of it. */
export async function readIndex(
  given: unknown,
  source: Source,
  prefix: Uint8Array,
  isWanted: (name: string) => unknown,
): Promise<Map<string, string[]>> {
  const refuse = (why: string) =>
    invalid(`${source.name} is not a safetensors file, nor the index of a sharded model: ${why}`);
  const isTooLarge = (source.sizeBytes ?? 0) > MAX_HEADER_BYTES;
  const rest = isTooLarge ? [] : await source.readBytes(MAX_HEADER_BYTES - prefix.length);
  if (await source.hasMore()) throw refuse(`it has more than ${MAX_HEADER_BYTES} bytes`);
  const bytes = new Uint8Array(prefix.length + rest.length);
  bytes.set(prefix);
  bytes.set(rest, prefix.length);
  const { weight_map: files } = parseJson(bytes, refuse) as Record<string, unknown>;
  if (!isRecord(files)) throw refuse("it is JSON without a weight_map");

  const location = isLocation(given) ? given : (given as Partial<Response>).url;
  if (!location) {
    throw invalid(
      `${source.name} is the index of a sharded model. Pass its path or URL, so that the shards can be found`,
    );
  }
  const shards = new Map<string, string[]>();
  for (const [name, file] of Object.entries(files)) {
    if (typeof file !== "string" || !isInFolder(file)) {
      throw invalid(
        `${source.name} puts tensor ${describe(name)} in ${describe(file)}, which is no file in the index's folder`,
      );
    }
    if (!isWanted(name)) continue;
    const shard = beside(location, file);
    const names = shards.get(shard) ?? [];
    names.push(name);
    shards.set(shard, names);
  }
  return shards;
}
