/** Mapping surveyed tensors into a session. */
import { MAX_LABEL_LENGTH } from "../../base/arguments.js";
import type { ModelFile } from "../../io/file.js";
import { closeWhenUnmapped } from "../../pool/mapped-files.js";
import type { MappedTensor } from "../../pool/mapped.js";
import type { Session } from "../../pool/session.js";
import { cutOff, tooLong } from "./header.js";
import { rangesOf, type Survey } from "./survey.js";

/** The shards' files, each with at least its wanted tensors at hand. */
export async function openShards({ shards }: Survey): Promise<ModelFile[]> {
  const files = [];
  for (const shard of shards) {
    const { member, header, wanted } = shard;
    const isAll = wanted.length === header.entries.length;
    const file = await member.open(isAll ? undefined : rangesOf(shard));
    if (file.sizeBytes < header.fileBytes) throw cutOff(file, file.sizeBytes, header.fileBytes);
    if (file.sizeBytes > header.fileBytes) throw tooLong(file, header);
    files.push(file);
  }
  return files;
}

/** Adds to `tensors` as it maps. Each file is closed when its last tensor has gone. */
export function mapInto(
  tensors: Map<string, MappedTensor>,
  session: Session,
  { shards }: Survey,
  files: ModelFile[],
): void {
  files.forEach((file, index) => {
    for (const { name, dtype, shape, startByte: offset } of shards[index].wanted) {
      const label = name.slice(0, MAX_LABEL_LENGTH);
      tensors.set(name, session.map(file, { offset, dtype, shape, label }));
    }
    closeWhenUnmapped(file);
  });
}
