// A model of 5 GiB: 80 layers, each a product with a matrix of 64 MiB and a Tanh.
import { closeSync, mkdirSync, openSync, writeFileSync, writeSync } from "node:fs";
import { dirname, join } from "node:path";
import { external, model, node, value } from "../../tests/onnxruntime/onnx.mjs";
import { HUGE_WIDTH } from "./workloads.js";

const LAYERS = 80;

export function writeMadeUp(path: string): void {
  mkdirSync(dirname(path), { recursive: true });
  const matrix = new Float32Array(HUGE_WIDTH ** 2).map((_, index) => Math.sin(index ** 2) / 32);
  const file = openSync(join(dirname(path), "weights.bin"), "w");
  const [nodes, initializer] = [[], []] as object[][];
  for (let layer = 0; layer < LAYERS; layer++) {
    const [from, to] = [layer ? `h${layer}` : "x", layer + 1 < LAYERS ? `h${layer + 1}` : "y"];
    const entries = { location: "weights.bin", offset: layer * matrix.byteLength };
    initializer.push(external(`w${layer}`, [HUGE_WIDTH, HUGE_WIDTH], entries));
    nodes.push(node("MatMul", [from, `w${layer}`], `p${layer}`), node("Tanh", [`p${layer}`], to));
    writeSync(file, matrix);
  }
  closeSync(file);
  const [input, output] = ["x", "y"].map((name) => [value(name, ["rows", HUGE_WIDTH])]);
  writeFileSync(path, model({ input, output, node: nodes, initializer }));
}
