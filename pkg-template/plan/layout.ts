/** Turns a plan, which may have been stored or edited, into a layout that is safe to bind. */
import { verifyPlan } from "#glue";
import { invalid } from "../base/errors.js";
import { describe } from "../base/text.js";
import { ensureStarted } from "../bridge/wasm/module.js";
import {
  checkedBuffers,
  checkedLists,
  fields,
  list,
  refuse,
  versionOf,
  whole,
  type Fields,
  type Ids,
} from "./arguments.js";
import type { BufferId, Plan, PlanBuffer } from "./types.js";
import { PlanQuery } from "./wire.js";

/** Where a verified plan puts its buffers. Later changes to the plan do not reach it. */
export interface Layout {
  readonly sizeBytes: number;
  /** What the base address must be a multiple of. A power of two, which may be less than 64. */
  readonly alignment: number;
  /**
   * Start and end of each range that can be moved on its own, in order. Each starts at a multiple
   * of 64 and of `alignment`. Every buffer lies in one, except that a buffer of 0 bytes need not.
   */
  readonly pieces: Float64Array;
  readonly ids: Ids;
  /** In the order of `ids`, as `offsets` is. */
  readonly buffers: readonly Readonly<PlanBuffer>[];
  readonly offsets: readonly number[];
}

/** A private copy of all that the verifier's verdict depends on. */
type Contents = Pick<Plan, "version" | "size" | "alignment" | "offsets" | "buffers"> & {
  contiguous: BufferId[][] | undefined;
};

const verified = new WeakMap<object, { contents: Contents; layout: Layout }>();

/** Verifies a plan. For one that it has seen, it only checks that no value has changed since. */
export function checkedLayout(plan: unknown): Layout {
  const given = fields(plan, "a plan");
  const { version } = given;
  if (version === undefined)
    throw invalid("a plan has a version; make one with plan() or planGraph()");
  if (version !== 1 && version !== 2) {
    throw invalid(`unknown plan version ${describe(version)}; this release reads versions 1 and 2`);
  }
  let known = verified.get(given);
  if (known === undefined || !isUnchanged(given, known.contents)) {
    known = verify(given);
    verified.set(given, known);
  }
  if (version < known.contents.version) {
    throw invalid("a plan with views or external buffers has version 2; this one says 1");
  }
  return known.layout;
}

function verify(plan: Fields): { contents: Contents; layout: Layout } {
  const size = whole(plan.size, 0, "the plan's size");
  const alignment = whole(plan.alignment, 1, "the plan's alignment");
  const checked = checkedBuffers(plan.buffers);
  const { buffers, ids } = checked;
  const offsets = Array.from(list(plan.offsets, "offsets"), (offset, index) =>
    whole(offset, 0, () => `offsets[${index}]`),
  );
  if (offsets.length !== buffers.length) {
    throw invalid(`the plan has ${buffers.length} buffers but ${offsets.length} offsets`);
  }
  buffers.forEach(({ offset }, index) => {
    if (offset !== undefined && offset !== offsets[index]) {
      refuse(`offsets[${index}]`, `the buffer's fixed offset, ${offset}`, offsets[index]);
    }
  });
  const lists = checkedLists(plan.contiguous, ids);

  const query = new PlanQuery({ alignment, capacity: size });
  query.addBuffers(checked, offsets);
  for (const members of lists) query.addList(members);
  ensureStarted();
  const answer = query.send(verifyPlan, ids.all);
  const baseAlignment = answer[0] as number;
  if (baseAlignment !== 2 ** Math.round(Math.log2(baseAlignment))) {
    refuse("to be bound, a plan's alignments", "powers of two", baseAlignment);
  }

  const contiguous =
    plan.contiguous === undefined
      ? undefined
      : lists.map((members) => members.map((index) => ids.all[index] as BufferId));
  return {
    contents: { version: versionOf(buffers), size, alignment, offsets, buffers, contiguous },
    layout: {
      sizeBytes: size,
      alignment: baseAlignment,
      pieces: answer.subarray(1),
      ids,
      buffers,
      offsets,
    },
  };
}

function isUnchanged(plan: Fields, known: Contents): boolean {
  const { size, alignment, offsets, buffers, contiguous } = plan;
  if (size !== known.size || alignment !== known.alignment) return false;
  if (!isSameList(offsets, known.offsets) || !hasLength(buffers, known.buffers.length))
    return false;
  for (let index = 0; index < buffers.length; index++) {
    const now = buffers[index] as Fields | null | undefined;
    const then = known.buffers[index] as Plan["buffers"][number];
    const isSame =
      now?.size === then.size &&
      now.lower === then.lower &&
      now.upper === then.upper &&
      (now.id === undefined ? index : now.id) === then.id &&
      now.alignment === then.alignment &&
      now.offset === then.offset &&
      now.aliasOf === then.aliasOf &&
      now.viewOf === then.viewOf &&
      now.byteOffset === then.byteOffset &&
      (now.external === false ? undefined : now.external) === then.external;
    if (!isSame) return false;
  }
  if (known.contiguous === undefined) return contiguous === undefined;
  return (
    hasLength(contiguous, known.contiguous.length) &&
    known.contiguous.every((members, index) => isSameList(contiguous[index], members))
  );
}

function hasLength(value: unknown, length: number): value is unknown[] {
  return Array.isArray(value) && value.length === length;
}

function isSameList(value: unknown, known: readonly unknown[]): boolean {
  if (!hasLength(value, known.length)) return false;
  for (let index = 0; index < known.length; index++) {
    if (value[index] !== known[index]) return false;
  }
  return true;
}
