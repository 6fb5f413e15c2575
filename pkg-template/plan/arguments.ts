/** Checks on what callers give the planner. Every value is read once, and then only its copy. */
import { invalid } from "../base/errors.js";
import { describe } from "../base/text.js";
import type { BufferId, Plan, PlanOptions } from "./types.js";

/** The most buffers, tensors or ops in one plan. The crate's `MAX_BUFFERS` is the same. */
export const MAX_BUFFERS = 2 ** 20;

export type Fields = Readonly<Record<string, unknown>>;
export type CheckedOptions = PlanOptions & { alignment: number };

/** What a value is called in a message. A function spares building a million unused strings. */
export type Name = string | (() => string);

function subjectOf(name: Name): string {
  return typeof name === "string" ? name : name();
}

export function refuse(name: Name, rule: string, value: unknown): never {
  throw invalid(`${subjectOf(name)} must be ${rule}; got ${describe(value)}`);
}

export function fields(value: unknown, name: Name): Fields {
  const isObject = typeof value === "object" && value !== null && !Array.isArray(value);
  return isObject ? (value as Fields) : refuse(name, "an object", value);
}

export function list(value: unknown, name: Name): readonly unknown[] {
  if (!Array.isArray(value)) refuse(name, "an array", value);
  if (value.length <= MAX_BUFFERS) return value;
  return refuse(name, `no longer than the limit of ${MAX_BUFFERS}`, value.length);
}

/** A safe integer, `least` or more. JSON has no -0, so neither has the result. */
export function whole(value: unknown, least: number, name: Name): number {
  if (Number.isSafeInteger(value) && (value as number) >= least) return (value as number) + 0;
  const range = least === -Infinity ? "between -2^53 and 2^53" : `from ${least} to 2^53 - 1`;
  return refuse(name, `a whole number ${range}`, value);
}

export function flag(value: unknown, name: Name): boolean {
  if (value === undefined || typeof value === "boolean") return value === true;
  return refuse(name, "true or false", value);
}

/**
 * Graphs and buffers may carry fields of the caller's, such as names. But ignoring one that was
 * meant for us could make live buffers share bytes. So this gives a reader that refuses another
 * spelling of the fields in `ours`, and any spelling of those in `advice`.
 */
export function strictFields(
  ours: readonly string[],
  advice: Readonly<Record<string, string>>,
): (value: unknown, name: Name) => Fields {
  const plain = (key: string) => key.toLowerCase().replace(/[-_ ]/g, "");
  const slips = new Map(Object.entries(advice).map(([key, words]) => [plain(key), words]));
  for (const key of ours) slips.set(plain(key), `write ${key}`);
  return (value, name) => {
    const source = fields(value, name);
    for (const key in source) {
      const words = ours.includes(key) ? undefined : slips.get(plain(key));
      if (words !== undefined && source[key] !== undefined) {
        throw invalid(`${subjectOf(name)} has ${describe(key)}: ${words}`);
      }
    }
    return source;
  };
}

const bufferFields = strictFields(
  [
    "id",
    "lower",
    "upper",
    "size",
    "alignment",
    "offset",
    "aliasOf",
    "viewOf",
    "byteOffset",
    "external",
  ],
  {
    align: "write alignment",
    lifelong: "give it the lifetime of the whole run",
    inPlace: "write aliasOf",
    mayInPlace: "only planGraph takes optional pairs",
  },
);

export const PLAN_OPTIONS = ["alignment", "capacity", "timeLimitMs"];

/** Takes the fields of `PLAN_OPTIONS`. */
export function checkedOptions({ alignment = 64, capacity, timeLimitMs }: Fields): CheckedOptions {
  const checked: CheckedOptions = { alignment: whole(alignment, 1, "alignment") };
  if (capacity !== undefined) checked.capacity = whole(capacity, 0, "capacity");
  if (timeLimitMs !== undefined) {
    const isTime = typeof timeLimitMs === "number" && timeLimitMs >= 0;
    checked.timeLimitMs = isTime ? timeLimitMs : refuse("timeLimitMs", "0 or more", timeLimitMs);
  }
  return checked;
}

/** The ids of a plan's buffers, in order. */
export class Ids {
  readonly all: BufferId[] = [];
  /** Holds only the ids that are not their own index, so default ids cost nothing. */
  readonly #indices = new Map<unknown, number>();

  add(id: unknown, name: Name): BufferId {
    if (typeof id !== "string" && !Number.isFinite(id)) refuse(name, "a string or a number", id);
    if (this.indexOf(id) !== undefined) refuse(name, "unique", id);
    if (id !== this.all.length) this.#indices.set(id, this.all.length);
    const checked = id === 0 ? 0 : (id as BufferId);
    this.all.push(checked);
    return checked;
  }

  indexOf(id: unknown): number | undefined {
    return typeof id === "number" && this.all[id] === id ? id : this.#indices.get(id);
  }

  known(id: unknown, name: Name): number {
    return this.indexOf(id) ?? refuse(name, "a known id", id);
  }
}

export interface CheckedBuffers {
  buffers: Plan["buffers"];
  ids: Ids;
}

export function checkedBuffers(value: unknown): CheckedBuffers {
  const given = list(value, "buffers");
  const ids = new Ids();
  const buffers: Plan["buffers"] = [];
  let index = 0;
  const at = (field: string) => () => `buffers[${index}]${field}`;
  const names = {
    buffer: at(""),
    id: at(".id"),
    lower: at(".lower"),
    upper: at(".upper"),
    size: at(".size"),
    alignment: at(".alignment"),
    offset: at(".offset"),
    aliasOf: at(".aliasOf"),
    viewOf: at(".viewOf"),
    byteOffset: at(".byteOffset"),
    external: at(".external"),
  };
  for (const count = given.length; index < count; index++) {
    const source = bufferFields(given[index], names.buffer);
    const { id = index, lower, upper, size, alignment, offset, aliasOf } = source;
    const { viewOf, byteOffset, external } = source;
    const buffer: Plan["buffers"][number] = {
      id: ids.add(id, names.id),
      lower: whole(lower, -Infinity, names.lower),
      upper: whole(upper, -Infinity, names.upper),
      size: whole(size, 0, names.size),
    };
    if (alignment !== undefined) buffer.alignment = whole(alignment, 1, names.alignment);
    if (offset !== undefined) buffer.offset = whole(offset, 0, names.offset);
    if (aliasOf !== undefined) buffer.aliasOf = aliasOf as BufferId;
    if (viewOf !== undefined) buffer.viewOf = viewOf as BufferId;
    if (byteOffset !== undefined) buffer.byteOffset = whole(byteOffset, 0, names.byteOffset);
    if (flag(external, names.external)) buffer.external = true;
    buffers.push(buffer);
  }
  index = 0;
  for (const { aliasOf, viewOf } of buffers) {
    if (aliasOf !== undefined) ids.known(aliasOf, names.aliasOf);
    if (viewOf !== undefined) ids.known(viewOf, names.viewOf);
    index++;
  }
  return { buffers, ids };
}

/** The first version of the format that can hold these buffers. */
export function versionOf(buffers: Plan["buffers"]): Plan["version"] {
  return buffers.some(({ viewOf, external }) => viewOf !== undefined || external) ? 2 : 1;
}

/** Contiguous lists as indices. No buffer is in two, so their total length is bounded too. */
export function checkedLists(value: unknown, ids: Ids): number[][] {
  const listed = new Set<number>();
  return Array.from(value === undefined ? [] : list(value, "contiguous"), (members, at) => {
    const name = () => `each member of contiguous[${at}]`;
    return Array.from(list(members, `contiguous[${at}]`), (id) => {
      const index = ids.known(id, name);
      if (listed.has(index)) refuse(name, "listed only once", id);
      listed.add(index);
      return index;
    });
  });
}
