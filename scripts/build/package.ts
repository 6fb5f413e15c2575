import { existsSync } from "node:fs";
import { run } from "../setup/commands.mjs";
import { bundle } from "./bundle.js";
import { at } from "./layout.js";
import { step } from "./step.js";
import { buildWasm } from "./wasm.js";

/** Brings pkg/ up to date: always the wasm and the JavaScript, and the slower parts on request. */
export async function buildPackage(parts: { types: boolean; viewer: boolean }): Promise<void> {
  await buildWasm();
  const inputs = [
    "pkg-template",
    "build/wasm",
    "build/onnx",
    "scripts/build",
    "package.json",
    "tsconfig.json",
  ];
  inputs.push("package-lock.json");

  const bundles = ["pkg/esm", "pkg/node", "pkg/cli.js", "pkg/tensorheap.wasm"];
  await step("Bundling the JavaScript", inputs, bundles, bundle);
  if (parts.types) {
    await step("Writing the type declarations", inputs, ["pkg/types"], async () => {
      // Loading the compiler takes a second, which a build with nothing to do should not pay.
      const { writeTypes } = await import("./types.js");
      writeTypes();
    });
  }
  if (parts.viewer && existsSync(at("www/vite.config.ts"))) {
    await step("Building the viewer", [...inputs, "www"], ["pkg/viewer"], () => {
      const vite = at("node_modules/vite/bin/vite.js");
      run(process.execPath, [vite, "build", "--mode=viewer", "--logLevel=warn"], {
        cwd: at("www"),
      });
    });
  }
}
