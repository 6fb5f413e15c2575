/** Paths outside Node: there are none. Node's build has `paths.node.ts` in this one's place. */
import type { Part } from "./part.js";

export interface PathPart extends Part {
  /** Whether the path still leads to these bytes. */
  isCurrent(): boolean;
}

/** The file that `location` names, or undefined if it is for `fetch`. */
export function pathOf(_location: string | URL): string | undefined {
  return undefined;
}

/** Takes what `pathOf` has given. A pipe has no size and no positions, and gives a stream. */
export async function openPath(_path: string): Promise<PathPart | AsyncIterable<Uint8Array>> {
  throw new Error("this build has no file system");
}

/** The path of a file beside a model, or undefined if a link leads it out of the folder. */
export function pathBeside(_modelPath: string, _segments: string[]): string | undefined {
  throw new Error("this build has no file system");
}

/** Lets other work run between synchronous reads. */
export async function giveTurn(): Promise<void> {}
