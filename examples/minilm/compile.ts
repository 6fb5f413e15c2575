// A process whose memory is measured runs plain JavaScript, as an app does. tsx would add its own.
import { basename } from "node:path";
import { build } from "esbuild";
import { at } from "../../scripts/build/layout.js";

/** Compiles a program without its packages, and returns the path to give to Node. */
export async function compiledForNode(entry: string): Promise<string> {
  const name = basename(entry, ".ts");
  await build({
    entryPoints: [entry],
    outdir: at("build/programs", name),
    outExtension: { ".js": ".mjs" },
    bundle: true,
    splitting: true,
    format: "esm",
    platform: "node",
    packages: "external",
    external: ["tensorheap"],
  });
  return at("build/programs", name, `${name}.mjs`);
}
