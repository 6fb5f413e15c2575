// What scripts/build/split-wasm.ts writes, and the bundler inlines.

/** The module without the planner. */
declare module "#wasm-base64" {
  const base64: string;
  export default base64;
}

declare module "#planner-base64" {
  const base64: string;
  export default base64;
}

declare module "#planner-glue" {
  import type * as glue from "#glue";

  /** A copy of the glue with a state of its own. */
  export default function (): Pick<
    typeof glue,
    "initSync" | "reserveStack" | "planBuffers" | "planGraph"
  >;
}
