export { plan } from "./buffers.js";
export { planGraph } from "./graph.js";
export type {
  Dimension,
  Graph,
  GraphOp,
  GraphTensor,
  Plan,
  PlanBuffer,
  PlanOptions,
} from "./types.js";
