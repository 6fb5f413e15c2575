// npm run bench:jax-js: a convolutional network and a training loop, with and without tensorheap.
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { at } from "../scripts/build/layout.js";
import { command, MACHINE } from "./jax-js/options.js";
import type { Figures } from "./jax-js/run.js";
import { mib, printTable, race } from "./jax-js/table.js";

const TITLES = {
  convnet: "ResNet-18's layers, one image of 224 x 224",
  training: "20 steps of jit(valueAndGrad(…))",
};

async function run(...args: string[]) {
  const program = ["--import", "tsx", at("benches/jax-js/run.ts"), ...args];
  const figures: Figures = JSON.parse(
    (await promisify(execFile)(process.execPath, program)).stdout,
  );
  return { ...figures, timeMs: figures.cpuMs };
}

const { rounds, before } = command("bench:jax-js")
  .parse()
  .opts<{ rounds: number; before?: string }>();
console.log(`${MACHINE}. Times are CPU time.`);
for (const [name, title] of Object.entries(TITLES)) {
  const contenders = {
    "jax-js alone": () => run(name),
    ...(before && { before: () => run(name, before) }),
    tensorheap: () => run(name, at()),
  };
  const rows = await race(contenders, rounds);
  printTable(`${title}, ${mib(rows.tensorheap.weightBytes)} MiB of weights`, rows);
  if (new Set(Object.values(rows).map(({ digest }) => digest)).size > 1) {
    throw new Error("The outputs differ");
  }
  console.log("The outputs are bit-identical.");
}
