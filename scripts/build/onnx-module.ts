import { run, runMeanwhile, type Env } from "../setup/commands.mjs";
import { WASM_TARGET } from "../setup/toolchain.mjs";
import { writeGlueFactory } from "./glue-factory.js";
import { at } from "./layout.js";
import { step } from "./step.js";

const EXPORTS = [
  "Scanner",
  "tensors",
  "whole",
  "leastForStages",
  "probe",
  "stages",
  "withSubgraphsInline",
];

/** Writes the module for ONNX models, and its glue, to build/onnx/. */
export function buildOnnxModule(targetDir: string, env: Env): Promise<void> {
  const inputs = ["src/onnx", "Cargo.toml", "Cargo.lock", "scripts/build/onnx-module.ts"];
  return step("Compiling the ONNX passes", inputs, ["build/onnx"], async () => {
    const target = [`--target=${WASM_TARGET}`, `--target-dir=${targetDir}`];
    const binary = ["--bin=tensorheap-onnx", "--features=onnx", ...target];
    // It is inlined, and runs for a moment at a load, so its size matters more than its speed.
    await runMeanwhile(
      "cargo",
      ["rustc", "--quiet", "--release", ...binary, "--", "-Copt-level=s"],
      { env },
    );
    const glue = ["--target=web", "--omit-default-module-path", "--out-dir=build/onnx"];
    const bare = ["--remove-name-section", "--remove-producers-section", "--out-name=onnx"];
    const compiled = at(targetDir, WASM_TARGET, "release/tensorheap-onnx.wasm");
    run("wasm-bindgen", [...glue, ...bare, compiled], { env });
    writeGlueFactory("build/onnx/onnx.js", EXPORTS, "build/onnx/factory.js");
  });
}
