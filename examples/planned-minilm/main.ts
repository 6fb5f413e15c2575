// npm run example:planned-minilm
// Plans the real MiniLM graph for every length that the model takes. describe.ts made minilm.json.
import { readFileSync } from "node:fs";
import { createPool, planGraph, type Dimension, type Graph } from "tensorheap";

const MAX_TOKENS = 512;
const ROUNDS = 3;

const text = readFileSync(new URL("minilm.json", import.meta.url), "utf8");
const graph = JSON.parse(text) as Graph<Dimension>;
const mebibytes = (bytes: number) => `${(bytes / 2 ** 20).toFixed(2)} MiB`;

/** The time is CPU time. */
function timedPlan(seq: number): { optimal: boolean; ms: number } {
  const before = process.cpuUsage();
  const { optimal } = planGraph(graph, { dims: { seq } });
  const { user, system } = process.cpuUsage(before);
  return { optimal, ms: (user + system) / 1000 };
}

console.log(`${graph.ops.length} ops on ${graph.tensors.length} tensors`);
console.log(`the first plan, which starts the planner: ${timedPlan(MAX_TOKENS).ms.toFixed(1)} ms`);

// Each length counts with its best of several rounds, so that the engine's compiling does not.
const lengths = Array.from({ length: MAX_TOKENS }, (_, index) => index + 1);
const rounds = Array.from({ length: ROUNDS }, () => lengths.map(timedPlan));
const times = lengths.map((_, at) => Math.min(...rounds.map((round) => round[at].ms)));
const [median, longest] = [MAX_TOKENS / 2, -1].map((at) => times.toSorted((a, b) => a - b).at(at)!);
console.log(
  `optimal at ${rounds[0].filter(({ optimal }) => optimal).length} of ${MAX_TOKENS} lengths`,
);
console.log(`a later plan: median ${median.toFixed(1)} ms, longest ${longest.toFixed(1)} ms`);

// One pool, sized for the longest request, serves each length from a plan of its own.
const pool = createPool({ maxBytes: planGraph(graph, { dims: { seq: MAX_TOKENS } }).size });
for (const seq of [16, 128, MAX_TOKENS]) {
  const plan = planGraph(graph, { dims: { seq } });
  pool.run((session) => {
    const output = session.bind(plan).get("last_hidden_state", "float32", [1, seq, 384]);
    console.log(
      `${seq} tokens: ${mebibytes(plan.size)} beside the weights, ` +
        `${plan.takenInPlace?.length} ops in place, the output at ${output.ptr}`,
    );
  });
}
