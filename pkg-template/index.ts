import text from "#wasm-text";
import { plan as planBuffers, planGraph as planOps } from "./plan/index.js";
import { withInlinedPlanner } from "./bridge/wasm/inlined-planner.js";
import { startLazilyWith } from "./bridge/wasm/module.js";
import { fromText } from "./bridge/wasm/ascii.js";

startLazilyWith(() => fromText(text));

export * from "./api.js";

// These are the functions of api.js. The calls are marked as pure, so a bundler that finds neither
// in use drops them, and the planner's module with them.
/** @internal */
export const plan = /* @__PURE__ */ withInlinedPlanner(planBuffers);
/** @internal */
export const planGraph = /* @__PURE__ */ withInlinedPlanner(planOps);
