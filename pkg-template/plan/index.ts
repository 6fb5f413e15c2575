export { plan } from "./buffers.js";
export { planGraph } from "./graph.js";
export type {
  BufferId,
  Graph,
  GraphOp,
  GraphTensor,
  Plan,
  PlanBuffer,
  PlanOptions,
} from "./types.js";
