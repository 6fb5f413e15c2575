import { test } from "node:test";
import { checkFlakyLoads } from "../support/flaky-host.mjs";
import runRounds from "../support/flaky-loads.js";
import "../support/own-cache.mjs";

test("whatever the server does, a load gives one version whole, or a typed error", async () => {
  await checkFlakyLoads(runRounds, { seed: Number(process.env.SEED ?? 1), roundCount: 120 });
});
