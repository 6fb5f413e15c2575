/** `tensorheap/transformers`: the lean load of `tensorheap/onnxruntime`, for transformers.js. */
import { checkedFields, checkedFlag, checkedOptions } from "../../base/arguments.js";
import { invalid } from "../../base/errors.js";
import { describe } from "../../base/text.js";
import type { Env } from "./env.js";
import { loadLeanly } from "./load.js";

export interface LeanOptions {
  /** With `false`, ORT's build stays the one that WebGPU needs. A page can load only one. */
  plainWasm?: boolean | undefined;
}

/** A class such as `AutoModel`. */
export interface ModelClass {
  from_pretrained(...args: never[]): Promise<unknown>;
}

/**
 * Gives a `pipeline`, or a model class's `from_pretrained`, that holds the weights once while it
 * loads. `env` is that of transformers.js. Loads that are not for wasm in a browser are unchanged.
 */
export function lean<Class extends ModelClass>(
  env: object,
  modelClass: Class,
  options?: LeanOptions,
): Pick<Class, "from_pretrained">;
export function lean<Pipeline extends (...args: never[]) => Promise<unknown>>(
  env: object,
  pipeline: Pipeline,
  options?: LeanOptions,
): Pipeline;
export function lean(env: object, loader: unknown, options?: LeanOptions): unknown {
  if (!("backends" in Object(env))) {
    throw invalid(`the first argument must be the env of transformers.js; got ${describe(env)}`);
  }
  const { plainWasm = true } = checkedOptions(options, ["plainWasm"]);
  const isPlain = checkedFlag(plainWasm, "plainWasm");
  const load = async (
    model: unknown,
    given: unknown,
    call: (options: object) => Promise<unknown>,
  ) => {
    const request = {
      model: typeof model === "string" && model ? model : undefined,
      isPlain,
      call,
    };
    return loadLeanly(env as Env, checkedFields(given, "options"), request);
  };
  const modelClass = Object(loader);
  if (typeof modelClass.from_pretrained === "function") {
    return {
      from_pretrained: (model: unknown, given: unknown) =>
        load(model, given, (changed) => modelClass.from_pretrained(model, changed)),
    };
  }
  if (typeof loader !== "function") {
    throw invalid(`the second argument must be pipeline or a model class; got ${describe(loader)}`);
  }
  return (task: unknown, model: unknown, given: unknown) =>
    load(model, given, (changed) => loader(task, model, changed));
}
