import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { test } from "node:test";
import { ROOT } from "../support/toolchain.mjs";

test("a short soak leaves tensor memory, bookkeeping and the JS heap flat", () => {
  const args = ["--expose-gc", "--import=tsx", "benches/soak.ts", "--sessions=5000", "--pools=500"];
  const { status, stdout, stderr } = spawnSync(process.execPath, args, {
    cwd: ROOT,
    encoding: "utf8",
  });
  assert.equal(status, 0, stdout + stderr);
  assert.equal(stdout.match(/: flat$/gm).length, 2);
});
