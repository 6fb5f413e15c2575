import text from "#planner-text";
import { planLazilyWith } from "./module.js";
import { fromText } from "./ascii.js";

/** Lets the planner start from its inlined module, and returns `entry` as it is. */
export function withInlinedPlanner<T>(entry: T): T {
  planLazilyWith(() => fromText(text));
  return entry;
}
