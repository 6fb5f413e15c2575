/** What is often found under a model's name. Eight bytes tell, and raw weights hardly match. */
const IMPOSTORS: [RegExp, string][] = [
  [/^version /, "a Git LFS pointer; run `git lfs pull`"],
  [
    /^(\xef\xbb\xbf)?\s*<(!doc|!--|\?xml|html|head|body|link|meta|script|style|title)/i,
    "a web page",
  ],
  // eslint-disable-next-line no-control-regex
  [/^PK\x03\x04/, "a zip archive, such as a PyTorch checkpoint"],
  // eslint-disable-next-line no-control-regex
  [/^\x1f\x8b\x08/, "a gzip file; unpack it first"],
  [/^GGUF/, "a GGUF file"],
];

/** Completes "it looks like", from a file's first bytes. */
export function impostorOf(head: Uint8Array): string | undefined {
  const text = String.fromCharCode(...head.subarray(0, 64));
  return IMPOSTORS.find(([start]) => start.test(text))?.[1];
}
