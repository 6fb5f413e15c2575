export { plan } from "./buffers.js";
export { planGraph } from "./graph.js";
export type {
  BufferId,
  Dimension,
  Graph,
  GraphOp,
  GraphOptions,
  GraphTensor,
  Plan,
  PlanBuffer,
  PlanOptions,
} from "./types.js";
