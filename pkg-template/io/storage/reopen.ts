/** Opening a part in a worker. Node's build has `reopen.node.ts` in this one's place. */
import { blobPart } from "./memory.js";
import { openFolder, openPart } from "./opfs.js";
import type { Part, PartHandle } from "./part.js";

export async function reopenPart(handle: PartHandle, _sizeBytes: number): Promise<Part> {
  if ("blob" in handle) return blobPart(handle.blob);
  return openPart(await openFolder(), (handle as { opfsName: string }).opfsName, false);
}
