/** Files outside Node: there are none. Node's build has `files.node.ts` in this one's place. */
import type { Feed } from "./source.js";

/** The file that `location` names, or undefined if it is for `fetch`. */
export function pathOf(_location: string | URL): string | undefined {
  return undefined;
}

/** Takes only what `pathOf` has given. */
export function fileFeed(_path: string): Feed {
  throw new Error("this build has no file system");
}
