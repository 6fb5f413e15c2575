import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { run } from "../../scripts/setup/commands.mjs";
import { rustEnv, WASM_TARGET } from "../../scripts/setup/toolchain.mjs";

/** Builds the crate that lies beside the script at `scriptUrl`, and returns its module's bytes. */
export function buildKernels(scriptUrl: string, crate: string): Uint8Array {
  const args = ["build", "--quiet", "--release", `--target=${WASM_TARGET}`, "--target-dir=target"];
  run("cargo", args, { cwd: fileURLToPath(new URL(".", scriptUrl)), env: rustEnv() });
  return readFileSync(new URL(`target/${WASM_TARGET}/release/${crate}.wasm`, scriptUrl));
}
