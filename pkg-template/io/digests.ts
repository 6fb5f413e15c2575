/** Digests in a browser, whose own cannot be fed in pieces. Node's build has `digests.node.ts`. */
import * as sha2 from "@noble/hashes/sha2.js";
import { bytesToHex, utf8ToBytes } from "@noble/hashes/utils.js";

export type Algorithm = "sha256" | "sha384" | "sha512";

export interface Digest {
  add(bytes: Uint8Array): void;
  /** Of all that has been added so far. */
  hex(): string;
}

export function startDigest(algorithm: Algorithm): Digest {
  const hash = { sha256: sha2.sha256, sha384: sha2.sha384, sha512: sha2.sha512 }[
    algorithm
  ].create();
  return { add: (bytes) => void hash.update(bytes), hex: () => bytesToHex(hash.clone().digest()) };
}

export function sha256(text: string): string {
  return bytesToHex(sha2.sha256(utf8ToBytes(text)));
}
