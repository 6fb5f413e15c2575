// The CPU time of the same requests with and without a pool, taken in turns: npm run measure
import { createPool } from "tensorheap";
import { embed, embedPlainly } from "./embed.js";
import { loadMiniLM } from "./model.js";

const WARM_UP_REQUESTS = 10;
const REQUESTS = 60;

const pool = createPool({ shared: true });
const { model, tokenize } = await loadMiniLM();
const ways = [
  { run: (ids: number[]) => embedPlainly(model, ids), cpuMicroseconds: 0 },
  { run: (ids: number[]) => embed(pool, model, ids), cpuMicroseconds: 0 },
];
for (let request = -WARM_UP_REQUESTS; request < REQUESTS; request++) {
  const ids = tokenize("word ".repeat(6 + ((Math.abs(request) * 37) % 121)));
  for (const way of request % 2 === 0 ? ways : ways.toReversed()) {
    const start = process.cpuUsage();
    await way.run(ids);
    const { user, system } = process.cpuUsage(start);
    if (request >= 0) way.cpuMicroseconds += user + system;
  }
}
const [plain, pooled] = ways.map((way) => way.cpuMicroseconds);
console.log(`CPU time, pool / plain: ${(pooled / plain).toFixed(2)}`);
console.log(`Most bytes in the pool: ${pool.stats().peakLiveBytes}`);
await model.release();
