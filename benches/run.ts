// Replays traces on tensorheap and its peers: npm run bench -- [--traces FOLDER] [--node-only]
// A full run on the project's own traces also records its figures.
import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { parseArgs } from "node:util";
import { gzipSync } from "node:zlib";
import { at } from "../scripts/build/layout.js";
import { main, say, Stop } from "../scripts/setup/commands.mjs";
import { buildPeers, bundleJob, startChromium, startNode } from "./allocators/engines.js";
import { details, summary, type Run } from "./allocators/report.js";
import { WASM_PEERS, type Job } from "./allocators/types.js";
import { madeUpWorkloads, readWorkloads } from "./allocators/workloads.js";
import { record } from "./record.js";

const ROUNDS = 40;

await main(async () => {
  const { values } = parseArgs({
    options: { traces: { type: "string" }, "node-only": { type: "boolean" } },
  });
  const folder = values.traces ? resolve(process.env.INIT_CWD ?? ".", values.traces) : at("traces");
  const workloads = readWorkloads(folder);
  if (workloads.length === 0) throw new Stop(`There is no .trace file in ${folder}.`);
  if (!values.traces) workloads.push(...madeUpWorkloads());
  const peers = buildPeers();
  await bundleJob();
  const base64 = Object.entries(peers).map(([build, bytes]) => [build, bytes.toString("base64")]);
  const job = { modules: Object.fromEntries(base64) as Job["modules"], rounds: ROUNDS };

  const runs: Run[] = [];
  for (const start of values["node-only"] ? [startNode] : [startNode, startChromium]) {
    const engine = await start();
    try {
      const traces: Run["traces"] = [];
      for (const trace of workloads) {
        say(`${engine.name}: ${trace.name}`);
        traces.push({ ...trace, results: await engine.run({ ...job, workload: trace.workload }) });
      }
      const patterns = await engine.run({ ...job, rounds: 4 * ROUNDS, workload: undefined });
      runs.push({ engine: engine.name, traces, patterns });
    } finally {
      await engine.close();
    }
  }

  const modules: [string, Buffer][] = [
    ["tensorheap's npm module, with the planner", readFileSync(at("pkg/tensorheap.wasm"))],
    ["tensorheap's Rust `malloc` and `free`, with a global allocator", peers.tensorheap],
    ...WASM_PEERS.map((name): [string, Buffer] => [name, peers[name]]),
  ];
  const sizes = modules.map(([name, bytes]) => ({
    name,
    rawBytes: bytes.length,
    gzipBytes: gzipSync(bytes).length,
  }));
  const text = summary(runs);
  console.log(`${details(runs, sizes)}\n\n${text}`);
  if (!values.traces && !values["node-only"]) record("bench", text);
});
