import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { register } from "tsx/esm/api";
import { installExample } from "../support/toolchain.mjs";

const folder = installExample("examples/tfjs");
register();
const { enlarge, loadModel, readImage, SAMPLE, tf, tiled, toTensor } =
  await import("../../examples/tfjs/esrgan.ts");
const { createUpscaler } = await import("../../examples/tfjs/upscaler.ts");

const sample = await readImage(SAMPLE);
const bytesOf = (array) => Buffer.from(array.buffer, array.byteOffset, array.byteLength);

test("100 overlapping requests of varied size match stock to the bit, and leave nothing", async () => {
  const images = Array.from({ length: 100 }, (_, n) => tiled(sample, 4 + (n % 29), 4 + (n % 17)));
  await tf.setBackend("wasm");
  const stockModel = await loadModel();
  const runDirectly = (model, image) => tf.tidy(() => enlarge(model, toTensor(image)).dataSync());
  const expected = images.map((image) => bytesOf(runDirectly(stockModel, image)));
  stockModel.dispose();

  const { pool, model, upscale } = await createUpscaler(8 * 2 ** 20);
  const live = () => [pool.stats().liveBytes, pool.stats().sessionCount, tf.memory().numTensors];
  const weightsOnly = live();
  const requests = images.map((image, n) => upscale(() => sleep((n * 7) % 20, image)));
  const tooLarge = upscale(() => sleep(5, tiled(sample, 200, 200)));
  await assert.rejects(tooLarge, { code: "OUT_OF_MEMORY" });
  assert.deepEqual((await Promise.all(requests)).map(bytesOf), expected);
  assert.deepEqual(live(), weightsOnly);
  assert.ok(pool.stats().peakLiveBytes > 2 * weightsOnly[0]);

  pool.dispose();
  assert.deepEqual(bytesOf(runDirectly(model, images[99])), expected[99]);
  model.dispose();
  assert.equal(tf.memory().numTensors, 0);
});

test("the example writes the photograph at twice the size", async (t) => {
  const temporary = mkdtempSync(join(tmpdir(), "tensorheap-"));
  t.after(() => rmSync(temporary, { recursive: true }));
  const [input, output] = [fileURLToPath(SAMPLE), join(temporary, "large.png")];
  execFileSync("npm", ["start", "--", input, output], { cwd: folder });
  const { width, height, data } = await readImage(output);
  assert.deepEqual([width, height], [256, 256]);
  const error = sample.data.reduce((sum, value, index) => {
    const [x, y] = [(index >> 2) % 128, index >> 9];
    return sum + Math.abs(value - data[(2 * y * 256 + 2 * x) * 4 + (index & 3)]);
  }, 0);
  assert.ok(error / sample.data.length < 10, "it is another picture");
});
