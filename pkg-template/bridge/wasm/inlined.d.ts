// What scripts/build/split-wasm.ts writes, and the bundler inlines.

/** The module without the planner. */
declare module "#wasm-text" {
  const text: string;
  export default text;
}

declare module "#planner-text" {
  const text: string;
  export default text;
}

declare module "#planner-glue" {
  import type * as glue from "#glue";

  /** A copy of the glue with a state of its own. */
  export default function (): Pick<
    typeof glue,
    "initSync" | "reserveStack" | "planBuffers" | "planGraph"
  >;
}
