// Tells a model's file from what a proxy or a broken mirror sends in its place.
import { createHash } from "node:crypto";
import { createReadStream } from "node:fs";
import { readFile, stat } from "node:fs/promises";
import { text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";

const HEAD_BYTES = 256;

/** What the file is, if its first bytes show that it is not a model's. */
async function impostor(path: string): Promise<string | undefined> {
  const head = await text(createReadStream(path, { end: HEAD_BYTES - 1 }));
  if (head === "") return "an empty file";
  if (head.startsWith("version https://git-lfs")) return "a Git LFS pointer";
  const isPage = /^\s*<(!doctype|!--|\?xml|(html|head|body|meta|script|title|form|h1|p)\b)/i;
  return isPage.test(head) ? "a web page, such as a network's sign-in page" : undefined;
}

/** An ETag is a file's digest only where the hub itself sends it, which its commit header shows. */
export function digestIn(headers: Headers): string | undefined {
  if (!headers.has("x-repo-commit")) return undefined;
  const tag = headers.get("x-linked-etag") ?? headers.get("etag") ?? "";
  return /\b([\da-f]{64}|[\da-f]{40})\b/.exec(tag)?.[0];
}

/** The hub names a large file by its SHA-256, and a small one by its id in git. */
async function digestOf(path: string, hexDigits: number): Promise<string> {
  const hash =
    hexDigits === 64
      ? createHash("sha256")
      : createHash("sha1").update(`blob ${(await stat(path)).size}\0`);
  await pipeline(createReadStream(path), hash);
  return hash.digest("hex");
}

/** Throws unless the file at `path` can be `name`. Not every mirror gives a `digest`. */
export async function verify(path: string, name: string, digest?: string): Promise<void> {
  const found = await impostor(path);
  if (found) throw new Error(`the server sent ${found}`);
  if (digest !== undefined) {
    if (digest === (await digestOf(path, digest.length))) return;
    throw new Error("the file is damaged: its checksum is not the one that the server gave");
  }
  if (name.endsWith(".json")) JSON.parse(new TextDecoder().decode(await readFile(path)));
}
