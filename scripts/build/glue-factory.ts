import { buildSync } from "esbuild";
import { at } from "./layout.js";
import { write } from "./step.js";

/** A glue keeps its instance in module variables. Inside a function, each call has its own. */
export function writeGlueFactory(glue: string, names: string[], path: string): void {
  const contents = `export { initSync, ${names.join(", ")} } from "./${glue}";`;
  const { outputFiles } = buildSync({
    stdin: { contents, resolveDir: at() },
    bundle: true,
    format: "iife",
    globalName: "glue",
    write: false,
  });
  write(path, `export default function () {\n${outputFiles[0].text}return glue;\n}\n`);
}
