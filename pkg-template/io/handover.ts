/** Giving open files to a worker or a child process. The giver keeps them open meanwhile. */
import { joinedFile, type Extent, type OpenFile, type Range } from "./file.js";
import { readFailed } from "./source.js";
import type { PartHandle } from "./storage/part.js";
import { reopenPart } from "./storage/reopen.js";

/** A child's inherited descriptors follow its three standard ones and its line to the parent. */
const FIRST_INHERITED = 4;
/** More than can be open at once, but for temporary files. */
const MAX_INHERITED = 128;

/** An open file, in a form that a message can carry. */
export interface SentFile {
  readonly name: string;
  readonly sizeBytes: number;
  readonly extents: (Range & { readonly handle: PartHandle })[];
}

/**
 * Takes files that were opened `forWorker`. In Node, start the child with `descriptors` at once:
 * the next read of any file may close one.
 */
export function sendFiles(files: readonly OpenFile[]): {
  files: SentFile[];
  descriptors: number[];
} {
  const descriptors: number[] = [];
  const inherit = (descriptor: number): number | undefined => {
    if (!descriptors.includes(descriptor)) {
      if (descriptors.length === MAX_INHERITED) return undefined;
      descriptors.push(descriptor);
    }
    return FIRST_INHERITED + descriptors.indexOf(descriptor);
  };
  const sent = files.map(({ name, sizeBytes, extents }) => ({
    name,
    sizeBytes,
    extents: extents.map(({ part, ...range }) => ({ ...range, handle: part.handle!(inherit) })),
  }));
  return { files: sent, descriptors };
}

async function receive({ name, sizeBytes, extents }: SentFile): Promise<OpenFile> {
  const reopen = async ({ handle, ...range }: SentFile["extents"][number]): Promise<Extent> => ({
    ...range,
    part: await reopenPart(handle, range.endBytes - range.startBytes),
  });
  try {
    return joinedFile(name, sizeBytes, await Promise.all(extents.map(reopen)));
  } catch (cause) {
    throw readFailed(name, cause);
  }
}

export function receiveFiles(files: readonly SentFile[]): Promise<OpenFile[]> {
  return Promise.all(files.map(receive));
}
