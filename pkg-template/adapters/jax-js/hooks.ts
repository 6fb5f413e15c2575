// Node's `load` hook. Before `registerHooks`, it runs on a thread of its own, from this entry.
import type { LoadFnOutput, LoadHook } from "node:module";
import { needsPatch, patch } from "./patch.js";

/** @internal */
export function patchLoaded(url: string, loaded: LoadFnOutput): LoadFnOutput {
  const { source } = loaded;
  // CommonJS may come with no source, to be read by the loader that `require` uses.
  if (source == null || !needsPatch(url)) return loaded;
  const text = typeof source === "string" ? source : new TextDecoder().decode(source);
  return { ...loaded, source: patch(url, text) };
}

/** @internal */
export const load: LoadHook = async (url, context, next) =>
  patchLoaded(url, await next(url, context));
