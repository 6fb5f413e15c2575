const assert = require("node:assert/strict");
const required = require("tensorheap");

async function main() {
  const { exercise, isOneCopy } = await import("./src/exercise.js");
  const report = exercise(required);
  for (const entry of [
    "",
    "/slim",
    "/files",
    "/safetensors",
    "/tfjs",
    "/jax-js",
    "/jax-js/plugin",
  ]) {
    const name = `tensorheap${entry}`;
    assert.deepEqual({ ...(await import(name)) }, { ...require(name) });
  }
  assert.equal(require("tensorheap/slim").createPool, required.createPool);
  assert.ok(isOneCopy(required, await import("tensorheap/tfjs")));
  assert.ok(isOneCopy(required, await import("tensorheap/jax-js")));
  assert.throws(() => require("tensorheap/pkg/node/index.cjs"), /not defined by "exports"/);
  console.log(JSON.stringify(report));
}

main();
