/** A sharded model's index: JSON whose `weight_map` gives the file that holds each tensor. */
import { invalid } from "../../base/errors.js";
import { describe } from "../../base/text.js";
import { segmentsOf } from "../../io/locations.js";
import type { Source } from "../../io/source.js";
import { MAX_HEADER_BYTES } from "./header.js";
import { Cursor } from "./json.js";

/** Text has no zero bytes, and the length of any header that is allowed has four. */
export function isIndex(prefix: Uint8Array): boolean {
  return !prefix.includes(0) && /^\s*\{/.test(new TextDecoder().decode(prefix));
}

/** Reads on from the `prefix`. Gives each shard's name, with the tensors wanted of it. */
export async function readIndex(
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

  const json = new Cursor(bytes, refuse);
  let shards: Map<string, string[]> | undefined;
  for (const key of json.keys()) {
    if (key !== "weight_map" || !json.isAtObject) {
      json.value();
      continue;
    }
    shards = new Map();
    for (const name of json.keys()) {
      const file = json.value();
      if (typeof file !== "string") {
        throw refuse(`it puts tensor ${describe(name)} in ${describe(file)}, which is no file`);
      }
      const shard = segmentsOf(file, source.name).join("/");
      if (!isWanted(name)) continue;
      if (!shards.has(shard)) shards.set(shard, []);
      shards.get(shard)!.push(name);
    }
  }
  json.end();
  if (!shards) throw refuse("it is JSON without a weight_map");
  return shards;
}
