/** `tensorheap/transformers`: transformers.js under a budget, with its memory given back at `dispose()`. */
import { checkedFields } from "../../base/arguments.js";
import { invalid } from "../../base/errors.js";
import { describe } from "../../base/text.js";
import type { Env } from "./env.js";
import { loadLeanly } from "./load.js";
import { checkedLeanOptions, type LeanOptions } from "./options.js";

export type { LeanOptions };
export { leanStats, type LeanStats } from "./stats.js";

/** A class such as `AutoModel`. */
export interface ModelClass {
  from_pretrained(...args: never[]): Promise<unknown>;
}

/** Gives a model class's `from_pretrained`, whose models run in a worker of their own. */
export function lean<Class extends ModelClass>(
  env: object,
  modelClass: Class,
  options?: LeanOptions,
): Pick<Class, "from_pretrained">;
/**
 * Gives a function that takes and gives what `pipeline` does, but whose pipelines run ORT in a
 * worker of their own. `env` is that of transformers.js, and is only read. Loads that are not for
 * wasm in a browser go through unchanged; {@link leanStats} tells which.
 */
export function lean<Pipeline extends (...args: never[]) => Promise<unknown>>(
  env: object,
  pipeline: Pipeline,
  options?: LeanOptions,
): Pipeline;
export function lean(env: object, loader: unknown, options?: LeanOptions): unknown {
  if (!("backends" in Object(env))) {
    throw invalid(`the first argument must be the env of transformers.js; got ${describe(env)}`);
  }
  const settings = checkedLeanOptions(options);
  const load = async (name: unknown, given: unknown, call: (options: object) => Promise<object>) =>
    loadLeanly({
      env: env as Env,
      settings,
      name: typeof name === "string" && name ? name : undefined,
      options: checkedFields(given, "options"),
      call,
    });
  const modelClass = Object(loader);
  if (typeof modelClass.from_pretrained === "function") {
    return {
      from_pretrained: (name: unknown, given: unknown) =>
        load(name, given, (changed) => modelClass.from_pretrained(name, changed)),
    };
  }
  if (typeof loader !== "function") {
    throw invalid(`the second argument must be pipeline or a model class; got ${describe(loader)}`);
  }
  return (task: unknown, name: unknown, given: unknown) =>
    load(name, given, (changed) => loader(task, name, changed));
}
