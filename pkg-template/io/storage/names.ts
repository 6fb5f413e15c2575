/** The names in the cache's folder: the layout's version, a model's key, and what the file is. */

const LAYOUT = "v1";

/** Random enough that no two processes choose the same. It is no secret. */
export function freshId(): string {
  const words = crypto.getRandomValues(new Uint32Array(3));
  return Array.from(words, (word) => word.toString(16).padStart(8, "0")).join("");
}

export const nameFor = (key: string, ending: string): string => `${LAYOUT}-${key}.${ending}`;
export const manifestName = (key: string): string => nameFor(key, "json");
export const freshPartName = (key: string): string => nameFor(key, `${freshId()}.part`);

/** Undefined for a file that is not of this layout. */
export function keyOf(name: string): string | undefined {
  return new RegExp(`^${LAYOUT}-([\\da-f]+)\\.`).exec(name)?.[1];
}
