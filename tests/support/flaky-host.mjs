// The server of the cache's model test: it changes, fails, stalls and cuts at random.
import assert from "node:assert/strict";
import fc from "fast-check";
import { shardedModel, startHost } from "./model-host.mjs";

const ROUNDS_PER_MODEL = 6;
const NAMES = ["a1", "a2", "b1", "b2", "c1", "c2"];

const manners = fc.record({
  validators: fc.constantFrom("strong", "strong", "weak", "date", "none"),
  hasRanges: fc.boolean(),
  exposesHeaders: fc.boolean(),
  allowsPreflight: fc.boolean(),
});
const place = fc.nat(60_000);
const fault = fc.oneof(
  { weight: 20, arbitrary: fc.constant(undefined) },
  { weight: 5, arbitrary: fc.record({ cutAt: place }) },
  { weight: 4, arbitrary: fc.constantFrom(429, 500, 503, "reset") },
  { weight: 1, arbitrary: fc.oneof(fc.record({ stallAt: place }), fc.constant("silent")) },
);
const plan = fc.record({
  kind: fc.constantFrom("calm", "changes", "faults", "both", "both", "dies"),
  isNewVersion: fc.boolean(),
  /** The request before which the model changes, and that from which the server is down. */
  changeAt: fc.nat(8),
  deathAt: fc.nat(6),
  faults: fc.array(fault, { minLength: 30, maxLength: 30 }),
  isMapped: fc.boolean(),
  wanted: fc.option(fc.subarray(NAMES, { minLength: 1 }), { nil: undefined, freq: 2 }),
  cache: fc.constantFrom(true, true, true, true, false),
});

/** `run(origin, roundCount)` gives what tests/support/flaky-loads.js does. */
export async function checkFlakyLoads(run, { seed, roundCount }) {
  const sample = (arbitrary) => fc.sample(arbitrary, { seed, numRuns: roundCount, unbiased: true });
  const [plans, allManners] = [sample(plan), sample(manners)];
  const host = await startHost({ cutAfterMs: 200 });
  const rounds = [];
  let version = 0;

  host.control = (path, response) => {
    if (path !== "/next") return false;
    const [index, round] = [rounds.length, plans[rounds.length]];
    const { kind, isMapped, wanted, cache } = round;
    const model = Math.floor(index / ROUNDS_PER_MODEL);
    const deploy = () => host.deploy(shardedModel((round.lastVersion = ++version), `/${model}`));
    round.lastVersion = version;
    Object.assign(host, (round.manners = allManners[model]));
    if (round.isNewVersion || index % ROUNDS_PER_MODEL === 0) deploy();
    round.firstVersion = version;
    round.fails = kind !== "calm" && kind !== "changes";
    let count = 0;
    host.fault = () => {
      const at = count++;
      if (kind !== "calm" && kind !== "faults" && at === round.changeAt) deploy();
      if (kind === "dies") return at >= round.deathAt ? 503 : undefined;
      return round.fails ? round.faults[at] : undefined;
    };
    rounds.push(round);
    const url = `${host.url}/${model}/index.json`;
    return response.end(JSON.stringify({ url, isMapped, wanted, cache, fails: round.fails }));
  };

  const outcomes = await run(host.url, roundCount).finally(host.close);
  const seen = new Set();
  assert.equal(outcomes.length, roundCount);
  outcomes.forEach((outcome, index) => {
    const { faults: _, ...round } = rounds[index];
    const where = JSON.stringify({ seed, index, outcome, round });
    if (outcome.versions) {
      const [found, ...others] = outcome.versions;
      assert.deepEqual([others, outcome.tensorCount], [[], (round.wanted ?? NAMES).length], where);
      const isCurrent = found >= round.firstVersion;
      assert.ok(found <= round.lastVersion && (isCurrent || round.fails), where);
      seen.add(!isCurrent ? "stood in" : found > round.firstVersion ? "changed" : "current");
    } else {
      assert.deepEqual(
        [outcome.code, outcome.liveBytes, round.fails],
        ["READ_FAILED", 0, true],
        where,
      );
      seen.add("failed");
    }
  });
  assert.deepEqual([...seen].sort(), ["changed", "current", "failed", "stood in"]);
}
