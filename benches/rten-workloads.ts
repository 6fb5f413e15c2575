// What the rten benchmark runs. A workload is a list of steps: "+" loads the model, "-" drops the
// oldest copy, and "2x64" runs 2 rows of 64 tokens on the newest.
import fc from "fast-check";
import type { Model, Runtime } from "../examples/rten/runtime.js";

export const WORKLOADS: Record<string, string> = {
  "Load once": "+ 1x64 1x17",
  Reload: "+ 1x64 1x17 1x128 1x40 - + 1x64 1x17 1x128 1x40",
  "Reload, short inputs": "+ 1x5 - + 1x9",
  "Reload, long inputs": "+ 1x512 - + 1x300",
  "Reload, large batch": "+ 8x128 1x7 - + 2x256",
  "Reload before any run": "+ - + 1x32 - + 1x32",
  "Five loads, longer inputs each time": "+ 1x4 - + 1x12 - + 1x40 - + 1x100 - + 1x200",
  "Load the next, then drop the last": "+ 1x32 + - 1x64 + - 1x16 + - 1x32",
  "Two copies, dropped and loaded again": "+ + 1x64 - - + + 1x17",
};

/** Token ids do not change what is allocated, so any in the vocabulary will do. */
export function tokenRows(batch: number, tokens: number): number[][] {
  return Array.from({ length: batch }, (_, row) =>
    Array.from({ length: tokens }, (_, at) => 1000 + (((row * tokens + at) * 7919) % 29_000)),
  );
}

/** Twelve seeded steps, with at most two copies loaded at once. */
export function randomOrder(seed: number): string {
  const draw = fc.tuple(fc.nat(4), fc.integer({ min: 1, max: 3 }), fc.nat(7), fc.nat(15));
  let loaded = 0;
  return fc
    .sample(draw, { seed, numRuns: 12, unbiased: true })
    .map(([kind, batch, scale, extra]) => {
      if (loaded > 0 && kind < 2) return `${batch}x${2 ** scale + extra}`;
      const loads = loaded === 0 || (loaded === 1 && kind === 2);
      loaded += loads ? 1 : -1;
      return loads ? "+" : "-";
    })
    .join(" ");
}

/** Returns each run's output. */
export function play(runtime: Runtime, onnx: Uint8Array, steps: string): Float32Array[] {
  const models: Model[] = [];
  const outputs: Float32Array[] = [];
  for (const step of steps.split(" ")) {
    if (step === "+") models.push(runtime.load(onnx));
    else if (step === "-") models.shift()!.unload();
    else {
      const [batch, tokens] = step.split("x").map(Number);
      outputs.push(models.at(-1)!.run(tokenRows(batch, tokens)));
    }
  }
  return outputs;
}
