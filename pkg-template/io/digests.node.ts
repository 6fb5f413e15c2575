import { createHash } from "node:crypto";
import type { Algorithm, Digest } from "./digests.js";

export function startDigest(algorithm: Algorithm): Digest {
  const hash = createHash(algorithm);
  return { add: (bytes) => void hash.update(bytes), hex: () => hash.copy().digest("hex") };
}

export function sha256(text: string): string {
  return createHash("sha256").update(text).digest("hex");
}
