// MiniLM on rten, with `GlobalHeap` installed. The first run compiles rten, which takes minutes.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { tsImport } from "tsx/esm/api";
import { modelFolder, ROOT } from "../support/toolchain.mjs";

const load = (path) => tsImport(`../../${path}.ts`, import.meta.url);
const { buildModule } = await load("examples/rten/build");
const { Runtime } = await load("examples/rten/runtime");
const { play } = await load("benches/rten-workloads");

const MIB = 2 ** 20;
const onnx = readFileSync(join(await modelFolder(), "onnx/model.onnx"));
const stock = buildModule("dlmalloc");
const ours = buildModule("tensorheap");

test("a reloaded model gives dlmalloc's outputs, in little more than its live bytes", () => {
  const steps = "+ 1x24 2x9 - + 1x40 - + 1x3";
  const [runtime, reference] = [new Runtime(ours), new Runtime(stock)];
  assert.equal(reference.heap, undefined);
  const outputs = play(runtime, onnx, steps);
  assert.deepEqual(outputs, play(reference, onnx, steps));
  assert.equal(outputs[1].length, 2 * 9 * 384);
  assert.ok(outputs[1].every(Number.isFinite) && new Set(outputs[1]).size > 1000);

  const peakBytes = runtime.heap.tensorheap_peak_live_bytes();
  assert.ok(peakBytes > 2 * onnx.length && peakBytes < runtime.memoryBytes);
  assert.ok(runtime.memoryBytes < 1.1 * peakBytes, `${runtime.memoryBytes} for ${peakBytes}`);
});

test("the module imports nothing, and gains only the macro's exports", () => {
  const names = (module) => WebAssembly.Module.exports(module).map(({ name }) => name);
  const added = names(ours).filter((name) => !names(stock).includes(name));
  const [fields] = /pub struct GlobalStats \{[^}]*/.exec(
    readFileSync(join(ROOT, "src/global/accounts.rs"), "utf8"),
  );
  const documented = [...fields.matchAll(/pub (\w+):/g)].map(([, field]) => `tensorheap_${field}`);
  documented.push("tensorheap_set_max_bytes");
  assert.deepEqual(added.sort(), documented.sort());
  assert.deepEqual(WebAssembly.Module.imports(ours), []);
});

test("the statistics follow the model, also past an error that is not a trap", () => {
  const runtime = new Runtime(ours);
  const { heap } = runtime;
  assert.throws(() => runtime.load(onnx.subarray(0, 1000)), { name: "Error", message: /\w/ });
  const model = runtime.load(onnx);
  assert.ok(heap.tensorheap_live_bytes() > 0.99 * onnx.length);
  assert.ok(heap.tensorheap_live_count() > 100 && heap.tensorheap_grow_count() > 1);
  assert.ok(runtime.memoryBytes - heap.tensorheap_capacity_bytes() < 2 * MIB);
  model.unload();
  assert.ok(heap.tensorheap_live_bytes() < MIB);
  assert.equal(heap.tensorheap_failure_count(), 0);
});

test("a trap for lack of budget is explained", () => {
  const runtime = new Runtime(ours);
  const { heap } = runtime;
  assert.equal(heap.tensorheap_set_max_bytes(128 * MIB), 1);
  for (const refused of [-1, NaN, undefined]) {
    assert.equal(heap.tensorheap_set_max_bytes(refused), 0);
  }
  // The table of word embeddings is the first weight that has no room beside the file.
  const tableBytes = 30_522 * 384 * 4;
  assert.throws(
    () => runtime.load(onnx),
    ({ message, cause }) => {
      assert.ok(cause instanceof WebAssembly.RuntimeError);
      assert.match(
        message,
        new RegExp(`^Out of memory: ${tableBytes} bytes .* budget is 128.0 MiB`),
      );
      return true;
    },
  );
  assert.ok(heap.tensorheap_live_bytes() > onnx.length);
  assert.ok(heap.tensorheap_capacity_bytes() <= 128 * MIB);
  assert.ok(heap.tensorheap_failed_largest_free_bytes() < tableBytes);
  heap.tensorheap_set_max_bytes(Infinity);
  assert.equal(heap.tensorheap_max_bytes(), 2 ** 32 - 2 ** 16);
});

test("a trap at the end of the memory is explained", () => {
  const runtime = new Runtime(ours);
  // Other code takes all but 64 MiB.
  runtime.heap.memory.grow((2 ** 32 - 64 * MIB - runtime.memoryBytes) / 2 ** 16);
  assert.throws(() => runtime.load(onnx), {
    message: new RegExp(`^Out of memory: ${onnx.length} bytes .* the memory would not grow`),
  });
});

test("the example runs", () => {
  const args = ["--import", "tsx", "examples/rten/main.ts"];
  const { status, stdout, stderr } = spawnSync(process.execPath, args, {
    cwd: ROOT,
    encoding: "utf8",
  });
  assert.equal(status, 0, stderr);
  const cosines = [...stdout.matchAll(/^ +(-?\d\.\d\d) /gm)].map(([, text]) => Number(text));
  assert.deepEqual(cosines.slice(2), cosines.slice(0, 2));
  assert.ok(cosines[0] > 0.4 && cosines[1] < 0.2, stdout);
  assert.match(stdout, /^With a budget: Out of memory/m);
});
