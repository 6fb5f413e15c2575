import { resolve } from "node:path";
import { ROOT } from "../setup/commands.mjs";

/** The absolute form of a path in the repository. */
export const at = (...path: string[]): string => resolve(ROOT, ...path);

export interface Entry {
  /** Its files' name in pkg/esm and pkg/node. */
  name: string;
  /** Its path in pkg-template and pkg/types, without the extension. */
  source: string;
  nodeOnly?: true;
}

/** The modules that `exports` in package.json points to. */
export const ENTRIES: Entry[] = [
  { name: "index", source: "index" },
  { name: "slim", source: "slim" },
  { name: "jax-js", source: "jax-js/index" },
  { name: "jax-js-register", source: "jax-js/register", nodeOnly: true },
  // Not exported: the entry above hands it to Node.
  { name: "jax-js-hooks", source: "jax-js/hooks", nodeOnly: true },
  { name: "jax-js-plugin", source: "jax-js/plugin", nodeOnly: true },
  { name: "tfjs", source: "tfjs/index" },
];
