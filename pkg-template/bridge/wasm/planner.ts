/**
 * The planner runs in an instance of its own, so that its code can be left out of a bundle and its
 * tables, which can be large, never stay in the memory that keeps the pools' books.
 */
import newGlue from "#planner-glue";
import { FRAMES, plannerModule, starting } from "./module.js";

export type Planner = ReturnType<typeof newGlue>;

/** An instance that has grown past this is left to the garbage collector. */
const MAX_KEPT_BYTES = 16 * 2 ** 20;

let idle: { planner: Planner; memory: WebAssembly.Memory } | undefined;

export function withPlanner(work: (planner: Planner) => void): void {
  const instance = idle ?? newInstance();
  // An exception would leave its heap half changed, so it is kept only after a clean return.
  idle = undefined;
  instance.planner.reserveStack(FRAMES.steps);
  work(instance.planner);
  if (instance.memory.buffer.byteLength <= MAX_KEPT_BYTES) idle = instance;
}

function newInstance(): NonNullable<typeof idle> {
  const [planner, module] = [newGlue(), plannerModule()];
  return { planner, memory: starting(() => planner.initSync({ module })).memory };
}
