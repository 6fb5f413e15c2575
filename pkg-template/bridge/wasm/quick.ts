/** The calls of `src/bindings/quick.rs`, without the glue around them. */
import type * as glue from "#glue";

/** Here a `bool` is 0 or 1. */
type Quick = {
  [Name in keyof typeof glue as Name extends `quick${string}` ? Name : never]: (
    ...args: Parameters<Extract<(typeof glue)[Name], (...args: never) => unknown>>
  ) => number;
};

/**
 * Each property is set once, so V8 takes it for a constant and calls straight into wasm. The glue
 * keeps its instance in a variable, which must be loaded and checked at every call.
 */
export const quick = {} as Quick;

export function bindQuickCalls(exports: Quick): void {
  const calls = Object.entries(exports).filter(([name]) => name.startsWith("quick"));
  Object.assign(quick, Object.fromEntries(calls));
}
