/** The reference as a folder of the site. */
import { cpSync } from "node:fs";
import { resolve } from "node:path";
import sirv from "sirv";
import type { Plugin } from "vite";
import { at } from "../../scripts/build/layout.js";
import { buildReference, REFERENCE } from "../../scripts/build/reference.js";

export function reference(): Plugin {
  return {
    name: "reference",
    async writeBundle({ dir }) {
      await buildReference();
      cpSync(at(REFERENCE), resolve(dir!, "reference"), { recursive: true });
    },
    configureServer({ middlewares }) {
      const files = sirv(at(REFERENCE), { dev: true });
      // It takes a while, so it is made when it is first asked for.
      let built: Promise<void> | undefined;
      middlewares.use("/reference/", (request, response, next) => {
        (built ??= buildReference()).then(() => files(request, response, next), next);
      });
    },
  };
}
