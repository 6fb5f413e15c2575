/** The option `integrity`. */
import { invalid } from "../base/errors.js";
import { describe } from "../base/text.js";
import { startDigest, type Algorithm } from "./digests.js";
import { CHUNK_BYTES, type ModelFile } from "./file.js";

export interface Expected {
  readonly algorithm: Algorithm;
  readonly hex: string;
}

function hexOfBase64(text: string): string {
  const toHex = (char: string) => char.charCodeAt(0).toString(16).padStart(2, "0");
  try {
    return Array.from(atob(text), toHex).join("");
  } catch {
    return "";
  }
}

export function checkedDigest(value: unknown): Expected {
  const [, bits, digest] = /^sha(256|384|512)-(\S+)$/i.exec(String(value).trim()) ?? [];
  if (typeof value === "string" && digest !== undefined) {
    const digits = Number(bits) / 4;
    const hex = digest.length === digits ? digest.toLowerCase() : hexOfBase64(digest);
    if (hex.length === digits && /^[\da-f]+$/.test(hex)) {
      return { algorithm: `sha${bits}` as Algorithm, hex };
    }
  }
  throw invalid(
    `integrity must be sha256-, sha384- or sha512-, and then the digest in base64 or hex; got ${describe(value)}`,
  );
}

/** Says how the file differs, if it does. */
export async function mismatchOf(
  file: ModelFile,
  { algorithm, hex }: Expected,
  signal: AbortSignal | undefined,
): Promise<string | undefined> {
  const [digest, chunk] = [startDigest(algorithm), new Uint8Array(CHUNK_BYTES)];
  for (let at = 0; at < file.sizeBytes; at += chunk.length) {
    signal?.throwIfAborted();
    const bytes = chunk.subarray(0, file.sizeBytes - at);
    await file.read(bytes, at);
    digest.add(bytes);
  }
  if (digest.hex() === hex) return undefined;
  return `it fails its integrity check: its digest is ${algorithm}-${digest.hex()}, not ${algorithm}-${hex}`;
}
