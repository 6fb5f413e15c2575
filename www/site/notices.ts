/** The licence notices of what the pages bundle. Vite's own `build.license` leaves out the workers. */
import { appendFileSync, readFileSync } from "node:fs";
import { resolve } from "node:path";
import type { Plugin } from "vite";
import { at } from "../../scripts/build/layout.js";
import { writePackageNotices } from "../../scripts/build/licences.js";

const crateNotices = () => readFileSync(at("pkg/wasm.licenses.txt"), "utf8");

/** Adds a bundle's modules to `inputs`. The workers' bundles are made before the pages'. */
export function listInputs(inputs: Set<string>): Plugin {
  return {
    name: "list-inputs",
    generateBundle(_, bundle) {
      for (const file of Object.values(bundle)) {
        if (file.type === "chunk") file.moduleIds.forEach((id) => inputs.add(id));
      }
    },
  };
}

/** The viewer that the package holds has its notices beside it, with the package's others. */
export function viewerNotices(inputs: Set<string>): Plugin {
  return {
    name: "viewer-notices",
    writeBundle: () => writePackageNotices("pkg/viewer.licenses.txt", "these pages", inputs),
  };
}

export function siteNotices(inputs: Set<string>): Plugin {
  return {
    name: "site-notices",
    writeBundle({ dir }) {
      const path = resolve(dir!, "licenses.txt");
      writePackageNotices(path, "these pages", inputs);
      appendFileSync(path, `\n${crateNotices()}`);
    },
    configureServer({ middlewares }) {
      middlewares.use("/licenses.txt", (_, response) => {
        response.setHeader("Content-Type", "text/plain; charset=utf-8");
        response.end(
          `A built site also lists the npm packages that it bundles.\n\n${crateNotices()}`,
        );
      });
    },
  };
}
