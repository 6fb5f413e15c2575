/** Reading surveyed tensors into a session: all are rented, and then all are read. */
import { MAX_LABEL_LENGTH } from "../../base/arguments.js";
import { bytesOf } from "../../io/data.js";
import type { Report } from "../../io/member.js";
import { ownerOf } from "../../pool/owners.js";
import { makeRoom } from "../../pool/room.js";
import type { Session } from "../../pool/session.js";
import type { Tensor } from "../../pool/tensor.js";
import { cutOff, tooLong } from "./header.js";
import { rangesOf, type Shard, type Survey } from "./survey.js";

async function fill(
  shard: Shard,
  tensors: Map<string, Tensor>,
  count: (bytes: number) => void,
): Promise<void> {
  const { source, header, wanted } = shard;
  const readTo = async (endByte: number, target?: () => Uint8Array) => {
    await source.read(endByte - source.positionBytes, target, target && count);
    if (source.positionBytes < endByte) {
      throw cutOff(source, source.positionBytes, header.fileBytes);
    }
  };
  source.willRead(rangesOf(shard));
  for (const { name, startByte, endByte } of wanted) {
    const tensor = tensors.get(name)!;
    await readTo(startByte);
    await readTo(endByte, () => bytesOf(tensor.data)!);
  }
  // With a known size, what is left need not be downloaded.
  if (source.sizeBytes === header.fileBytes) return;
  await readTo(header.fileBytes);
  if (await source.hasMore()) throw tooLong(source, header);
}

/** Adds to `tensors` as it rents, so that the caller can release them if it fails. */
export async function loadInto(
  tensors: Map<string, Tensor>,
  session: Session,
  { name: modelName, shards }: Survey,
  report: Report,
): Promise<void> {
  const wanted = shards.flatMap((shard) => shard.wanted);
  const sizes = wanted.map(({ startByte, endByte }) => endByte - startByte);
  makeRoom(ownerOf(session), sizes, `the tensors of ${modelName} do not fit: `);
  for (const { name, dtype, shape } of wanted) {
    tensors.set(name, session.empty(dtype, shape, { label: name.slice(0, MAX_LABEL_LENGTH) }));
  }
  const totalBytes = sizes.reduce((sum, size) => sum + size, 0);
  let loadedBytes = 0;
  const count = (bytes: number) => report((loadedBytes += bytes), totalBytes);
  for (const shard of shards) await fill(shard, tensors, count);
}
