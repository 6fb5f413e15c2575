/** Characters that a terminal would act on, or that reorder the text around them. */
const ACTIVE = /[\p{Cc}\u2028\u2029\u202a-\u202e\u2066-\u2069]/gu;

/** Writes control characters as `\uXXXX`, so that the text stays text on one line. */
export function inert(text: string): string {
  return text.replace(ACTIVE, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/** A user's text in quotes, safe to print. The result is a JSON string. */
export function quote(text: string): string {
  return inert(JSON.stringify(text));
}

/** Names a rejected value briefly, without running any of its code. */
export function describe(value: unknown): string {
  if (typeof value === "string") return quote(value.length > 60 ? `${value.slice(0, 60)}…` : value);
  if (typeof value === "bigint") return `${value}n`;
  if (typeof value === "function" || typeof value === "symbol") return `a ${typeof value}`;
  if (typeof value !== "object" || value === null) return String(value);
  return Array.isArray(value) ? "an array" : "an object";
}

/** `1 rental`, `2 rentals`. */
export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

/** A size for people: `512 B`, `1.50 KiB`, `86.2 MiB`. */
export function formatBytes(bytes: number): string {
  if (bytes < 1024) return `${bytes} B`;
  const units = ["KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(bytes) / 10), units.length);
  const scaled = bytes / 1024 ** power;
  return `${scaled.toFixed(scaled < 10 ? 2 : 1)} ${units[power - 1]}`;
}
