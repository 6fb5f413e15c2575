import base64 from "#planner-base64";
import { planLazilyWith } from "./module.js";
import { fromBase64 } from "./ascii.js";

/** Lets the planner start from its inlined module, and returns `entry` as it is. */
export function withInlinedPlanner<T>(entry: T): T {
  planLazilyWith(() => fromBase64(base64));
  return entry;
}
