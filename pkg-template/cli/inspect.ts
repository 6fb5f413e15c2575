import type { Command } from "commander";
import { withPrepared } from "../adapters/onnxruntime/prepare.js";
import { checkedSettings } from "../adapters/onnxruntime/settings.js";
import { counted, formatBytes, inert } from "../base/text.js";
import { reportOn, type Report } from "../models/onnx/report.js";

export function addInspectCommand(program: Command): void {
  program
    .command("inspect")
    .description(
      "report an ONNX model's weights, its rewrites, and the least maxBytes for its load",
    )
    .argument("<file>", "the path or URL of a model")
    .option("--json", "print the report as JSON")
    .action(run);
}

async function run(path: string, { json = false }): Promise<void> {
  const report = await withPrepared(path, checkedSettings({}), ({ outline, files, close }) =>
    reportOn(outline, files[0].name).finally(close),
  );
  console.log(json ? JSON.stringify(report, null, 2) : linesOf(report).map(inert).join("\n"));
}

function linesOf({
  weightBytes,
  tensorCount,
  structureBytes,
  largest,
  rewrites,
  leastBytes,
}: Report): string[] {
  const size = (bytes: number) => formatBytes(bytes).padStart(10);
  const budgets = Object.entries(leastBytes).map(([weights, bytes]) => {
    const budget =
      bytes === null ? "more than a wasm memory holds" : `${size(bytes)}  maxBytes: ${bytes}`;
    return `  ${weights.padEnd(9)}${budget}`;
  });
  return [
    `Weights    ${size(weightBytes)} in ${counted(tensorCount, "tensor")}`,
    `Structure  ${size(structureBytes)}`,
    "",
    "Largest tensors",
    ...largest.map(
      ({ name, type, dims, sizeBytes }) =>
        `  ${size(sizeBytes)}  ${type} [${dims.join(", ")}]  ${name}`,
    ),
    "",
    rewrites.length > 0
      ? "Rewrites"
      : "Rewrites: none, since no large table is gathered from and no output is named logits",
    ...rewrites.map(
      ({ rewrite, subject, whyNot }) =>
        `  ${rewrite}: ${subject}: ${whyNot ? `does not apply, since ${whyNot}` : "applies"}`,
    ),
    "",
    "Least budget for the load, by the option weights (estimated; a run needs more)",
    ...budgets,
  ];
}
