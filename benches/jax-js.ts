// npm run bench:jax-js: a convolutional network and a training loop, with and without tensorheap.
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { compiledForNode } from "../examples/minilm/compile.js";
import { at } from "../scripts/build/layout.js";
import { command } from "./jax-js/options.js";
import type { Figures } from "./jax-js/run.js";
import { race, tableOf } from "./jax-js/table.js";
import { record } from "./record.js";

const { rounds } = command("bench:jax-js").parse().opts<{ rounds: number }>();
const program = await compiledForNode(at("benches/jax-js/run.ts"));

async function run(...args: string[]): Promise<Figures> {
  return JSON.parse((await promisify(execFile)(process.execPath, args)).stdout);
}

async function compare(workload: string) {
  const contenders = {
    alone: () => run(program, workload),
    tensorheap: () => run("--import", "tensorheap/jax-js/register", program, workload),
  };
  const rows = await race(contenders, rounds);
  if (rows.alone.digest !== rows.tensorheap.digest) throw new Error("The outputs differ");
  return rows;
}

const markdown = `## Other work on jax-js

ResNet-18's layers take one image, and a perceptron trains for 20 steps under \`jit\`. Their weights are
random, and not mapped. Seconds are CPU time, and all bits agree.

${tableOf({ ResNet: await compare("convnet"), Training: await compare("training") })}`;
console.log(markdown);
record("bench:jax-js", markdown);
