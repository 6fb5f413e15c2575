/** Where transformers.js looks for a model's file. These are also the keys in its cache. */
import type { Env, PretrainedOptions } from "./env.js";

export interface Places {
  readonly local: string;
  readonly remote: string;
  /** Those of the two that the settings let it fetch, in order. */
  readonly allowed: string[];
}

/** Puts one slash between the parts. */
const joined = (...parts: string[]): string =>
  parts.reduce((path, part) => `${path.replace(/\/$/, "")}/${part.replace(/^\//, "")}`);

/** A repository's id on the hub, as opposed to a path or a URL. */
const isId = (name: string): boolean =>
  /^(\b[\w.-]+\b\/)?\b[\w.-]{1,96}\b$/.test(name) && !/\.\.|--|\.(git|ipynb)$/.test(name);

export function placesOf(env: Env, name: string, file: string, options: PretrainedOptions): Places {
  const local = isId(name) ? joined(env.localModelPath, name, file) : joined(name, file);
  const folder = env.remotePathTemplate
    .replaceAll("{model}", name)
    .replaceAll("{revision}", encodeURIComponent(options.revision ?? "main"));
  const remote = joined(env.remoteHost, folder, file);
  const allowed = [];
  if (env.allowLocalModels && !/^https?:/i.test(name)) allowed.push(local);
  if (env.allowRemoteModels && !options.local_files_only && isId(name)) allowed.push(remote);
  return { local, remote, allowed };
}
