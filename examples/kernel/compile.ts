import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { run } from "../../scripts/setup/commands.mjs";
import { rustEnv, WASM_TARGET } from "../../scripts/setup/toolchain.mjs";

/** Builds the crate in this folder with cargo. */
export function compileKernel(): WebAssembly.Module {
  const args = ["build", "--quiet", "--release", `--target=${WASM_TARGET}`, "--target-dir=target"];
  run("cargo", args, { cwd: fileURLToPath(new URL(".", import.meta.url)), env: rustEnv() });
  const built = new URL(`target/${WASM_TARGET}/release/attention_kernel.wasm`, import.meta.url);
  return new WebAssembly.Module(readFileSync(built));
}
