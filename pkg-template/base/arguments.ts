/**
 * Checks of callers' values. Reading one can run the caller's code (a getter, a proxy), which may
 * close a session or grow the memory; so every method reads all its arguments before it looks at
 * the pool.
 */
import { invalid } from "./errors.js";
import { describe } from "./text.js";

export const MAX_LABEL_LENGTH = 1024;
const MAX_COUNT = 2 ** 32 - 1;

/** The options that a rental takes as its last argument. Unknown ones are refused. */
export interface RentOptions {
  /** Names the rental in errors and reports. At most 1,024 characters. */
  label?: string | undefined;
  /** A power of two that `ptr` is a multiple of. It is never less than 64. */
  alignment?: number | undefined;
  /**
   * Surrounds the data with guards, which are checked at release, reset and resize. Damage is
   * `GUARD_CORRUPTED`, and is thrown once that call is complete.
   *
   * `n` bytes then take `n` rounded up to 512, plus 512 on each side. All of that but the data is
   * guard, except that a region's item keeps its 32 spare bytes.
   */
  guard?: boolean | undefined;
}

export interface Wishes {
  readonly label: string | undefined;
  readonly alignment: number;
  readonly guard: boolean;
  readonly zeroed: boolean;
}

const NO_WISHES: Wishes = { label: undefined, alignment: 64, guard: false, zeroed: false };

export const RENT_OPTIONS = ["label", "alignment", "guard"];

export function checkedWishes(options: unknown, known = RENT_OPTIONS): Wishes {
  if (options === undefined) return NO_WISHES;
  const { label, alignment = 64, guard } = checkedOptions(options, known);
  return {
    label: checkedLabel(label),
    alignment: alignment === 64 ? 64 : checkedAlignment(alignment),
    guard: checkedFlag(guard, "guard"),
    zeroed: false,
  };
}

function checkedAlignment(value: unknown): number {
  const isPowerOfTwo =
    typeof value === "number" && value >= 1 && 2 ** Math.round(Math.log2(value)) === value;
  if (isPowerOfTwo && value <= 2 ** 36) return Math.max(value, 64);
  throw invalid(`alignment must be a power of two, at most 2^36; got ${describe(value)}`);
}

/**
 * The label, if `options` are well formed and ask for nothing else; otherwise `false`, and the
 * caller goes on to `checkedWishes`. That takes longer than all the rest of a rental.
 */
export function labelAlone(options: unknown): string | undefined | false {
  if (typeof options !== "object" || options === null || Array.isArray(options)) return false;
  for (const name in options) if (name !== "label") return false;
  const { label, alignment, guard } = options as Record<string, unknown>;
  if (alignment !== undefined || guard !== undefined) return false;
  if (label === undefined) return label;
  return typeof label === "string" && label.length <= MAX_LABEL_LENGTH && label;
}

export function checkedFields(value: unknown, name: string): Record<string, unknown> {
  if (value === undefined) return {};
  if (typeof value === "object" && value !== null && !Array.isArray(value)) {
    return value as Record<string, unknown>;
  }
  throw invalid(`${name} must be an object; got ${describe(value)}`);
}

/** A misspelt option is refused, since ignoring it would silently drop a budget or a guard. */
export function checkedOptions(value: unknown, known: readonly string[]): Record<string, unknown> {
  const options = checkedFields(value, "options");
  for (const name of Object.keys(options)) {
    if (!known.includes(name)) {
      throw invalid(`${describe(name)} is not an option here; there are ${known.join(", ")}`);
    }
  }
  return options;
}

export function checkedBytes(value: unknown, name: string): number {
  if (Number.isInteger(value) && (value as number) >= 0) return value as number;
  throw invalid(`${name} must be a whole number, 0 or more; got ${describe(value)}`);
}

export function optionalBytes(value: unknown, name: string): number | undefined {
  return value === undefined ? undefined : checkedBytes(value, name);
}

export function isUint32(value: unknown): value is number {
  return typeof value === "number" && value >>> 0 === value;
}

export function checkedCount(value: unknown): number {
  if (isUint32(value)) return value;
  throw invalid(`a count must be a whole number from 0 to ${MAX_COUNT}; got ${describe(value)}`);
}

export function checkedFlag(value: unknown, name: string): boolean {
  if (value === undefined || typeof value === "boolean") return value === true;
  throw invalid(`${name} must be true or false; got ${describe(value)}`);
}

export function checkedLabel(value: unknown): string | undefined {
  if (value === undefined) return undefined;
  if (typeof value !== "string") throw invalid(`label must be a string; got ${describe(value)}`);
  if (value.length > MAX_LABEL_LENGTH) {
    throw invalid(`label has ${value.length} characters; the limit is ${MAX_LABEL_LENGTH}`);
  }
  return value;
}
