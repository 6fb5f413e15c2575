/** Call sites as they are shown: each file with as few of its folders as tell it from the others. */
import type { Scene } from "./scene.js";
import { shown } from "./words.js";

const MOST_FRAMES = 8;
/** A frame's path, up to its line and column. */
const PATH = /[^\s(@]*[/\\][^\s:)]*/g;

const framesIn = (site: string) => site.split("\n", MOST_FRAMES).map(shown);

/** `a/b/c.js` gives `c.js`, `b/c.js` and itself. */
function endingsOf(path: string): string[] {
  const parts = path.split(/[/\\]/);
  return parts.map((_, index) => parts.slice(-1 - index).join("/"));
}

/** How many of the scene's files have each ending. */
const endingCounts = new WeakMap<Scene, Map<string, number>>();

function countEndings({ holders }: Scene): Map<string, number> {
  const frames = [...new Set(holders.flatMap(({ site }) => site ?? []))].flatMap(framesIn);
  const counts = new Map<string, number>();
  for (const path of new Set(frames.flatMap((frame) => frame.match(PATH) ?? []))) {
    for (const ending of endingsOf(path)) counts.set(ending, (counts.get(ending) ?? 0) + 1);
  }
  return counts;
}

/** A call site's frames, nearest first. */
export function framesOf(scene: Scene, site: string): string[] {
  const counts = endingCounts.get(scene) ?? countEndings(scene);
  endingCounts.set(scene, counts);
  const shortest = (path: string) => endingsOf(path).find((end) => counts.get(end) === 1) ?? path;
  return framesIn(site).map((frame) => frame.replace(PATH, shortest));
}
