import { Command } from "commander";
import { version } from "../../package.json";
import { TensorHeapError } from "../base/errors.js";
import { inert } from "../base/text.js";
import { addInspectCommand } from "./inspect.js";
import { addPlanCommand } from "./plan.js";
import { addReplayCommand } from "./replay.js";
import { addViewCommand } from "./view.js";

const program = new Command("tensorheap")
  .description("Plan, replay and inspect the memory of tensors in WebAssembly.")
  .version(version)
  // These messages quote the arguments.
  .configureOutput({ outputError: (text, write) => write(text.replace(/[^\n]+/g, inert)) });
addInspectCommand(program);
addPlanCommand(program);
addReplayCommand(program);
addViewCommand(program);

function fail(message: string): void {
  console.error(`error: ${inert(message)}`);
  process.exitCode = 1;
}

// A reader that has seen enough, such as `head`, closes the pipe. That is no failure.
process.stdout.on("error", (error: NodeJS.ErrnoException) => {
  if (error.code !== "EPIPE") fail(`cannot write to standard output: ${error.message}`);
});

try {
  await program.parseAsync();
} catch (error) {
  if (!(error instanceof TensorHeapError)) throw error;
  fail(error.message);
}
