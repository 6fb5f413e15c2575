import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { after, test } from "node:test";
import { createPool } from "tensorheap";
import { register } from "tsx/esm/api";
import { installExample } from "../support/toolchain.mjs";

const folder = installExample("examples/onnxruntime");
register();
const { embed, embedPlainly, toOrt } = await import("../../examples/onnxruntime/embed.ts");
const { loadMiniLM } = await import("../../examples/onnxruntime/model.ts");

const { model, tokenize } = await loadMiniLM();
after(() => model.release());
const ids = tokenize("The cat slept on the sofa.");
const expected = await embedPlainly(model, ids);

/** The model, with every output that it has given. */
function watched() {
  const outputs = [];
  async function run(feeds) {
    const result = await model.run(feeds);
    outputs.push(...Object.values(result));
    return result;
  }
  return { outputs, run };
}

test("a shared pool may grow during a pending run", async () => {
  const [pool, spy] = [createPool({ shared: true }), watched()];
  const pending = embed(pool, spy, ids);
  const { growCount } = pool.stats();
  pool.run((other) => void other.zeros("uint8", [8 * 2 ** 20]));
  assert.ok(pool.stats().growCount > growCount && spy.outputs.length === 0);
  assert.deepEqual(await pending, expected);
  assert.equal(pool.stats().liveCount, 0);
  assert.throws(() => spy.outputs[0].data, /disposed/);
});

test("a pool that is not shared may not", async () => {
  const pool = createPool();
  const pending = embed(pool, model, ids);
  pool.run((other) => void other.zeros("uint8", [8 * 2 ** 20]));
  await assert.rejects(pending);
  assert.equal(pool.stats().liveCount, 0);
});

test("a pool that takes all its bytes at once need not be shared", async () => {
  const pool = createPool({ initialBytes: 9 * 2 ** 20, maxBytes: 9 * 2 ** 20 });
  const pending = embed(pool, model, ids);
  pool.run((other) => void other.zeros("uint8", [8 * 2 ** 20]));
  assert.deepEqual(await pending, expected);
});

test("the feeds of a request that is cancelled are not reused until its run settles", async () => {
  const [pool, spy] = [createPool({ shared: true }), watched()];
  const pending = embed(pool, spy, ids);
  pool.getSession(1).close();
  // Were these bytes the feeds, the model would refuse them as token ids.
  pool.run((other) => void other.empty("int64", [1000]).data.fill(2n ** 40n));
  assert.ok(pool.stats().usedBytes > 0);
  await assert.rejects(pending, { code: "SESSION_CLOSED" });
  assert.throws(() => spy.outputs[0].data, /disposed/);
  assert.equal(pool.stats().usedBytes, 0);
});

test("requests of varied length match plain feeds to the bit, in the same bytes", async () => {
  const pool = createPool({ shared: true });
  for (const words of [40, 1, 17, 5]) {
    const row = tokenize("word ".repeat(words));
    assert.deepEqual(await embed(pool, model, row), await embedPlainly(model, row));
  }
  assert.ok(pool.stats().highWaterBytes <= 3 * (42 * 8 + 64));
});

test("a pool's tensor keeps its type as a feed", () => {
  createPool().run((session) => {
    for (const dtype of ["float16", "bool", "uint16", "uint8", "int64", "int4"]) {
      const rented = session.zeros(dtype, [2, 3]);
      const { type, dims, data } = toOrt(rented);
      assert.deepEqual([type, dims, data.byteOffset], [dtype, [2, 3], rented.ptr]);
    }
  });
});

test("the example with a budget is refused its large batch, and goes on", () => {
  const output = execFileSync("npm", ["run", "budget", "--silent"], {
    cwd: folder,
    encoding: "utf8",
  });
  assert.match(output, /^1 × 16.*384.*\n32 × 512.*no room.*\n2 × 16.*384.*\nreleased: 0 /);
});

test("the example ranks a cat nearer to a pet than interest rates", () => {
  const output = execFileSync("npm", ["start", "--silent"], { cwd: folder, encoding: "utf8" });
  assert.match(output, /^\S+ "The cat.*\n\S+ "Interest.*\nPool \(0 B/);
});
