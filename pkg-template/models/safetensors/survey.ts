/** Reading all of a model's headers, so that a fault is found before the long download. */
import { invalid } from "../../base/errors.js";
import { describe } from "../../base/text.js";
import type { Range } from "../../io/file.js";
import type { Member } from "../../io/member.js";
import type { Source } from "../../io/source.js";
import type { Beside } from "../../io/together.js";
import { PREFIX_BYTES, readHeader, type Entry, type Header } from "./header.js";
import { isIndex, readIndex } from "./shards.js";

export interface Shard {
  readonly member: Member;
  /** It stands right after the header. */
  readonly source: Source;
  readonly header: Header;
  readonly wanted: Entry[];
}

export interface Survey {
  /** What messages call the model. */
  readonly name: string;
  readonly shards: Shard[];
}

export type Filter = (name: string) => unknown;

/** `how` says whether the members will be opened afterwards. */
export async function survey(
  main: Member,
  beside: Beside<Member>,
  { how, filter }: { how: "stream" | "peek"; filter: Filter | undefined },
): Promise<Survey> {
  const isWanted = filter ?? (() => true);
  const first = await main[how](filter !== undefined);
  const prefix = await first.readBytes(PREFIX_BYTES);
  if (!isIndex(prefix)) {
    const header = await readHeader(first, prefix);
    const wanted = header.entries.filter(({ name }) => isWanted(name));
    return { name: first.name, shards: [{ member: main, source: first, header, wanted }] };
  }

  const shards: Shard[] = [];
  for (const [location, names] of await readIndex(first, prefix, isWanted)) {
    const member = beside(location, first.name);
    const source = await member[how](true);
    const header = await readHeader(source, await source.readBytes(PREFIX_BYTES));
    const missing = new Set(names);
    const wanted = header.entries.filter(({ name }) => missing.delete(name));
    if (missing.size > 0) {
      throw invalid(
        `${first.name} names tensor ${describe([...missing][0])}, which its shard does not have`,
      );
    }
    shards.push({ member, source, header, wanted });
  }
  return { name: first.name, shards };
}

export function rangesOf({ wanted }: Shard): Range[] {
  return wanted.map(({ startByte, endByte }) => ({ startBytes: startByte, endBytes: endByte }));
}

/** The tensors, with the `__metadata__` of all the shards. It is not enumerable, as a map's `size`. */
export function withMetadata<T>(tensors: Map<string, T>, { shards }: Survey) {
  const value = Object.fromEntries(shards.flatMap(({ header }) => header.metadata));
  return Object.defineProperty(tensors, "metadata", { value }) as Map<string, T> & {
    readonly metadata: Record<string, string>;
  };
}
