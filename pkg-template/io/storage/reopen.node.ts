/** Opening a part in a child process. */
import { pathPlace, placedPart } from "./descriptors.node.js";
import type { Part, PartHandle } from "./part.js";

export async function reopenPart(handle: PartHandle, sizeBytes: number): Promise<Part> {
  const { place, stamp, baseBytes } = handle as Extract<PartHandle, { place: unknown }>;
  // Several parts may lie in one inherited file, so that stays open until the process ends.
  const opened =
    typeof place === "string"
      ? pathPlace(place)
      : { descriptor: () => place, peek: () => place, close() {} };
  return placedPart(opened, { sizeBytes, baseBytes, stamp });
}
