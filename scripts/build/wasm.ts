import { existsSync } from "node:fs";
import { run, runMeanwhile, say } from "../setup/commands.mjs";
import { buildEnv, rustEnv, WASM_TARGET } from "../setup/toolchain.mjs";
import { at } from "./layout.js";
import { writeCrateNotices } from "./licences.js";
import { buildOnnxModule } from "./onnx-module.js";
import { step } from "./step.js";

/**
 * LLVM stops tracking a pointer after 100 uses, and the quick calls use the ledger's more often. It
 * then reloads the ledger's fields after every store, which costs them 3%.
 */
const ALIASING = "-Cllvm-args=-capture-tracking-max-uses-to-explore=2000";

/** Compiles the crate, and writes the modules and their glue to build/wasm/. */
export async function buildWasm(): Promise<void> {
  const env = rustEnv();
  const targetDir = at(env.CARGO_TARGET_DIR ?? "target");
  const compiled = at(targetDir, WASM_TARGET, "release/tensorheap.wasm");
  if (!existsSync(compiled)) say("Compiling the crate to WebAssembly");
  const target = [`--target=${WASM_TARGET}`, `--target-dir=${targetDir}`];
  const library = ["--lib", "--features=js", "--crate-type=cdylib"];
  const compile = ["rustc", "--quiet", "--release", ...library, ...target, "--", ALIASING];
  // On a new machine wasm-bindgen is compiled too, on the cores that linking leaves idle.
  const compiling = runMeanwhile("cargo", compile, { env });
  const [, withBindgen] = await Promise.all([compiling, Promise.resolve().then(buildEnv)]);

  const sources = [compiled, "scripts/build/wasm.ts", "scripts/build/split-wasm.ts"];
  // Its compiler and Binaryen each keep one core busy.
  const onnx = buildOnnxModule(targetDir, withBindgen);
  const pool = step("Generating the glue", sources, ["build/wasm"], async () => {
    const glue = ["--target=web", "--omit-default-module-path", "--out-dir=build/wasm"];
    run("wasm-bindgen", [...glue, "--remove-producers-section", compiled], { env: withBindgen });
    // Loading Binaryen takes a second, which a build with nothing to do should not pay.
    const { splitWasm } = await import("./split-wasm.js");
    splitWasm();
  });
  await Promise.all([onnx, pool]);
  const notices = "pkg/wasm.licenses.txt";
  const inputs = ["Cargo.lock", "Cargo.toml", "scripts/build/licences.ts"];
  await step("Listing the licences", inputs, [notices], () => writeCrateNotices(notices, env));
}
