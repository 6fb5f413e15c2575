// What a pool evicts, on made-up models: npm run bench:eviction
import { main } from "../scripts/setup/commands.mjs";
import { nsPerPin, wrongValues } from "./eviction/scale.js";
import {
  fillBeforeRunningOut,
  lastPassWithReads,
  loopShare,
  MIB,
  SHAPES,
  skewedOverLru,
  type Setting,
} from "./eviction/workloads.js";
import { record } from "./record.js";

const BUDGETS_MIB = [16, 32, 128];

/** The lowest and the highest figure at each budget, over all models and both kinds of limit. */
function ranges(digits: number, figuresOf: (setting: Setting) => number[]): string[] {
  return BUDGETS_MIB.map((mib) => {
    const figures = Object.keys(SHAPES).flatMap((shape) =>
      (["pool", "session"] as const).flatMap((limit) =>
        figuresOf({ shape, limit, budgetBytes: mib * MIB }),
      ),
    );
    const ends = [Math.min(...figures), Math.max(...figures)].map((end) => end.toFixed(digits));
    return [...new Set(ends)].join(" to ");
  });
}

await main(() => {
  const rows = {
    "A loop over too much: share of the room that stays in use from pass to pass": ranges(
      2,
      (setting) => [1.5, 10].map((times) => loopShare(setting, times * setting.budgetBytes)),
    ),
    "Skewed use (Zipf): reads ÷ those of LRU": ranges(2, (setting) =>
      [0.6, 1, 1.4].map((exponent) => skewedOverLru(setting, 4 * setting.budgetBytes, exponent)),
    ),
    "A switch to a model that fits: the last pass that reads": ranges(0, (setting) =>
      [0.5, 0.9, 0.98].map((share) => lastPassWithReads(setting, share)),
    ),
    "Growing caches and a 9 MiB weight: share of the pool when it runs out": BUDGETS_MIB.map(
      (mib) => fillBeforeRunningOut(mib * MIB).toFixed(2),
    ),
  };
  const [few, many] = [1000, 100_000].map((count) => (nsPerPin(count) / 1000).toFixed(1));
  const text = `## Eviction

The models are made up: equal tensors, a transformer in bands of 2 MiB, and sizes from 4 KiB to 2 MiB.
Ranges cover all three, under a pool's limit and under a session's.

| Budget | ${BUDGETS_MIB.join(" | ")} |
| --- |${" --: |".repeat(BUDGETS_MIB.length)}
${Object.entries(rows)
  .map(([name, cells]) => `| ${name} | ${cells.join(" | ")} |`)
  .join("\n")}

A pin that mostly evicts, with a rental beside it, takes ${few} µs among 1,000 mapped tensors and
${many} µs among 100,000. Two passes over 6 GiB in a pool of 64 MiB gave ${wrongValues(6144 * MIB, 64 * MIB)} wrong values.`;
  console.log(text);
  record("bench:eviction", text);
});
