import { checkedOptions as knownOptions } from "../base/arguments.js";
import { withPlanner } from "../bridge/wasm/planner.js";
import { checkedBuffers, checkedOptions, PLAN_OPTIONS, versionOf } from "./arguments.js";
import { tooLarge } from "./faults.js";
import type { Plan, PlanBuffer, PlanOptions } from "./types.js";
import { PlanQuery, type Watcher } from "./wire.js";

/**
 * Gives each buffer an offset, so that buffers which are live together share no byte and the whole
 * is as small as the search can make it. Lifetimes are half-open.
 */
export function plan(buffers: readonly PlanBuffer[], options?: PlanOptions): Plan {
  return watchedPlan(buffers, options);
}

/** `plan`, for the command, which shows progress. */
export function watchedPlan(buffers: unknown, options: unknown, watcher?: Watcher): Plan {
  const settings = checkedOptions(knownOptions(options, PLAN_OPTIONS));
  const query = new PlanQuery(settings);
  const checked = checkedBuffers(buffers);
  query.addBuffers(checked);
  const answer = query.send(
    (host, length) => withPlanner((planner) => planner.planBuffers(host, length)),
    checked.ids.all,
    watcher,
  );
  return assemble(answer, 1, settings.alignment, checked.buffers);
}

/** The numbers of an answer that come before its rows. */
export const HEADER_LENGTH = 3;

/** Makes a plan from an answer whose rows each start with an offset. */
export function assemble(
  answer: Float64Array,
  rowLength: number,
  alignment: number,
  buffers: Plan["buffers"],
): Plan {
  const [size = 0, lowerBound = 0, optimal] = answer;
  if (!Number.isSafeInteger(size)) throw tooLarge();
  const offsets = buffers.map((_, index) => answer[HEADER_LENGTH + index * rowLength] as number);
  const version = versionOf(buffers);
  return { version, size, alignment, lowerBound, optimal: optimal === 1, offsets, buffers };
}
