// Replays traces on tensorheap and its peers: npm run bench -- [--traces FOLDER] [--node-only]
// A full run on the project's own traces also rewrites the figures of docs/performance.md.
import { readFileSync, writeFileSync } from "node:fs";
import { cpus } from "node:os";
import { resolve } from "node:path";
import { parseArgs } from "node:util";
import { gzipSync } from "node:zlib";
import { at } from "../scripts/build/layout.js";
import { main, say, Stop } from "../scripts/setup/commands.mjs";
import { chart } from "./allocators/chart.js";
import { buildPeers, bundleJob, startChromium, startNode } from "./allocators/engines.js";
import { details, summary, type Run } from "./allocators/report.js";
import { WASM_PEERS, type Job } from "./allocators/types.js";
import { readWorkloads } from "./allocators/workloads.js";

const PAGE = at("docs/performance.md");
const FIGURES = /(?<=<!-- figures -->)[^]*(?=<!-- end of figures -->)/;
const ROUNDS = 40;

await main(async () => {
  const { values } = parseArgs({
    options: { traces: { type: "string" }, "node-only": { type: "boolean" } },
  });
  const folder = values.traces ? resolve(process.env.INIT_CWD ?? ".", values.traces) : at("traces");
  const workloads = readWorkloads(folder);
  if (workloads.length === 0) throw new Stop(`There is no .trace file in ${folder}.`);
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
  const text = summary(runs, `${cpus().length} cores of ${cpus()[0].model}`);
  console.log(`${details(runs, sizes)}\n\n${text}`);
  if (values.traces || values["node-only"]) return;
  const page = readFileSync(PAGE, "utf8").replace(FIGURES, () => `\n\n${text}\n\n`);
  writeFileSync(PAGE, page);
  writeFileSync(at("docs/images/performance.svg"), chart(runs[0]));
  say("Wrote docs/performance.md and its chart");
});
