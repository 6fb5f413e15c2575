// The edits to jax-js's source that the Node hook and the bundler plugin both make.
import { TensorHeapError } from "../errors.js";

/** Patched code finds the adapter at `globalThis[Symbol.for(BRIDGE_KEY)]`. */
export const BRIDGE_KEY = "tensorheap/jax-js";
export const SUPPORTED = "@jax-js/jax 0.1.25, and later 0.1 releases whose allocator is unchanged";

const BRIDGE = `globalThis[Symbol.for("${BRIDGE_KEY}")]`;

/** Text that must occur exactly once, and what takes its place. No edit moves a line. */
type Edit = [found: string, replacement: string];

const followedBy = (found: string, call: string): Edit => [found, `${found} ${BRIDGE}.${call};`];

const EDITS: Record<"backend" | "index", Edit[]> = {
  backend: [
    [
      "new WasmAllocator(this.#memory)",
      `(this.#memory = ${BRIDGE}.connect(this.#memory), ${BRIDGE})`,
    ],
  ],
  index: [
    // Also proves, once the backend has run, that it was in a file that we patched.
    ["var PendingExecute = class", `${BRIDGE}.checkConnected(); var PendingExecute = class`],
    followedBy("super(baseArrayTrace);", "onArray(this)"),
    followedBy("this.consts = consts;", "onConstants(consts)"),
  ],
};

const FILE = /@jax-js[\\/]jax[\\/]dist[\\/](backend|index)(?:-[\w-]+)?\.[cm]?js(?:[?#].*)?$/;

function editsFor(file: string): Edit[] | undefined {
  const kind = FILE.exec(file.replaceAll("%40", "@"))?.[1];
  return kind === undefined ? undefined : EDITS[kind as keyof typeof EDITS];
}

/** Whether this path, URL or bundler id is one of the files of jax-js that need edits. */
export function needsPatch(file: string): boolean {
  return editsFor(file) !== undefined;
}

/** Returns the file's source with the edits made, or throws if one of them has no place. */
export function patch(file: string, source: string): string {
  // The hook may be chained twice, and a plugin listed twice.
  if (source.includes(BRIDGE)) return source;
  for (const [found, replacement] of editsFor(file) ?? []) {
    const parts = source.split(found);
    if (parts.length !== 2) {
      throw new TensorHeapError(
        "UNSUPPORTED",
        `tensorheap/jax-js supports ${SUPPORTED}. ` +
          `It expects \`${found}\` once in ${file}, and found it ${parts.length - 1} times`,
      );
    }
    source = parts.join(replacement);
  }
  return source;
}
