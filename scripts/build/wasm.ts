import { existsSync } from "node:fs";
import { run, say } from "../setup/commands.mjs";
import { buildEnv, WASM_TARGET } from "../setup/toolchain.mjs";
import { at } from "./layout.js";
import { step } from "./step.js";

/** Compiles the crate, and writes the module and its glue to build/wasm/. */
export async function buildWasm(): Promise<void> {
  const env = buildEnv();
  const targetDir = at(env.CARGO_TARGET_DIR ?? "target");
  const compiled = at(targetDir, WASM_TARGET, "release/tensorheap.wasm");
  if (!existsSync(compiled)) say("Compiling the crate to WebAssembly");
  const target = [`--target=${WASM_TARGET}`, `--target-dir=${targetDir}`];
  const library = ["--lib", "--features=js", "--crate-type=cdylib"];
  run("cargo", ["rustc", "--quiet", "--release", ...library, ...target], { env });

  await step("Generating the glue", [compiled, "scripts/build/wasm.ts"], ["build/wasm"], () => {
    const glue = ["--target=web", "--omit-default-module-path", "--out-dir=build/wasm"];
    const lean = ["--remove-name-section", "--remove-producers-section"];
    run("wasm-bindgen", [...glue, ...lean, compiled], { env });
  });
}
