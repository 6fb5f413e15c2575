import assert from "node:assert/strict";
import { test } from "node:test";
import { inspect } from "node:util";
import { createPool, createPoolGroup } from "tensorheap";
import { assertBalanced, fails, filled, MIB, planOf, RENTALS } from "../support/pools.mjs";

const eventsOf = (trace) => trace.split("\n").filter((line) => /^[afs]\b/.test(line));

test("leaks lists what is live by session and label, largest first", () => {
  const pool = createPool();
  assert.deepEqual(pool.leaks(), []);
  const session = pool.session({ label: "request" });
  for (let count = 0; count < 3; count++)
    filled(session, 100, 1, { label: "kv" }).view("uint8", [1]);
  filled(pool.root, 200, 1, { label: "kv" });
  filled(session, 9999, 1, { label: "gone" }).release();
  session.malloc(1000);
  session.region(512, { label: "arena" }).static("uint8", [1]);
  const held = { session: session.id, sessionLabel: "request" };
  assert.deepEqual(pool.leaks(), [
    { ...held, count: 1, bytes: 1000 },
    { ...held, label: "arena", count: 1, bytes: 512 },
    { ...held, label: "kv", count: 3, bytes: 300 },
    { session: pool.root.id, label: "kv", count: 1, bytes: 200 },
  ]);
});

test("a label follows its rental through moves, and is not inherited by the next", () => {
  const pool = createPool({ compact: true });
  const hole = filled(pool.root, 64, 1, { label: "old" });
  const tensor = pool.run((session) =>
    filled(session, 64, 1, { label: "result" }).moveTo(pool.root),
  );
  hole.release();
  pool.compact();
  pool.root.malloc(1);
  tensor.resize([5000]);
  assert.deepEqual(
    pool.leaks().map(({ label, bytes }) => [label, bytes]),
    [
      ["result", 5000],
      [undefined, 1],
    ],
  );
});

test("bytes that only a pin holds are reported", () => {
  const pool = createPool();
  const pin = pool.run((session) => filled(session, 100, 1, { label: "in flight" }).pin());
  assert.deepEqual(pool.leaks(), [{ label: "in flight", count: 1, bytes: 100 }]);
  pin.release();
  assert.deepEqual(pool.leaks(), []);
});

test("a snapshot is versioned plain JSON, whose blocks cover the heap", () => {
  const pool = createPool();
  const session = pool.session({ label: "request", maxBytes: MIB });
  for (const [label, rent] of Object.entries(RENTALS)) rent(session, 4096, { label });
  pool.root.workspace(1).release();
  const snapshot = pool.snapshot();
  assert.deepEqual(JSON.parse(JSON.stringify(snapshot)), snapshot);
  assert.deepEqual([snapshot.version, snapshot.stats], [1, pool.stats()]);
  assert.deepEqual(snapshot.sessions.at(-1), { id: session.id, label: "request", maxBytes: MIB });
  const live = snapshot.blocks.filter(({ state }) => state === "live");
  assert.deepEqual(live.map(({ label }) => label).sort(), Object.keys(RENTALS).sort());
  assert.ok(live.every((block) => block.session === session.id && block.bytes === 4096));
  assert.equal(
    snapshot.blocks.reduce((sum, { size }) => sum + size, 0),
    snapshot.stats.capacityBytes,
  );
  assertBalanced(pool);
});

test("a recording starts with what is live, and has every later rental and release", () => {
  const pool = createPool();
  const weights = filled(pool.root, 10, 1, { label: "weights" });
  const recording = pool.record();
  pool.run(
    (session) => {
      pool.free(session.malloc(20));
      session.empty("uint8", [30]).retain().release();
    },
    { label: "request" },
  );
  weights.release();
  const trace = recording.stop();
  pool.root.malloc(1);
  assert.deepEqual(eventsOf(trace), ["a 0 10 0", "a 1 20 1", "f 1", "a 2 30 1", "f 2", "s", "f 0"]);
  assert.match(trace, /^# tensorheap-trace: 1\n.*"weights".*"request"/s);
  assert.equal(recording.stop(), trace);
});

test("a recording's live bytes are the pool's, for every kind of rental", async () => {
  const pool = createPool();
  const [outer, session] = [pool.record(), pool.session()];
  for (const rent of Object.values(RENTALS)) rent(session, 5000);
  const inner = pool.record();
  await session.acquire(planOf(64, 64));
  session.workspace(1).release();
  session.empty("uint8", [1]).resize([70_000]).resize([7]).moveTo(pool.root);
  inner.stop();
  session.workspace(1).pin();
  session.close();
  const { liveBytes, peakLiveBytes } = pool.stats();
  const sizes = new Map();
  let [live, peak] = [0, 0];
  for (const [event, id, bytes] of eventsOf(outer.stop()).map((line) => line.split(" "))) {
    if (event === "a") sizes.set(id, Number(bytes));
    if (event !== "s") live += event === "a" ? sizes.get(id) : -sizes.get(id);
    peak = Math.max(peak, live);
  }
  assert.deepEqual([live, peak], [liveBytes, peakLiveBytes]);
});

test("a recording stops at its limit and says so, and survives its pool", () => {
  const pool = createPool();
  const [short, whole] = [pool.record({ maxBytes: 1000 }), pool.record()];
  for (let count = 0; count < 500; count++) pool.free(pool.root.malloc(1));
  pool.dispose();
  const [cut, all] = [short.stop(), whole.stop()];
  assert.deepEqual([short.cutShort, whole.cutShort, cut.length <= 1000], [true, false, true]);
  assert.match(cut, /cut short/);
  assert.equal(eventsOf(all).filter((line) => line !== "s").length, 1000);
  assert.deepEqual(eventsOf(cut), eventsOf(all).slice(0, eventsOf(cut).length));
  fails("INVALID_ARGUMENT", () => createPool().record({ maxBytes: -1 }));
});

test("console.log prints one useful line for each handle, dead or alive", () => {
  const group = createPoolGroup();
  const pool = group.pool(0);
  const session = pool.session({ label: "request" });
  const tensor = session.empty("float32", [512, 1024], { label: "logits" });
  const [region, binding] = [session.region(MIB), session.bind(planOf(MIB))];
  assert.match(inspect(tensor), /logits.*float32.*512, 1024.*2\.00 MiB/);
  assert.match(inspect(session), /request.*4\.00 MiB/);
  assert.match(inspect(pool), /4\.00 MiB live/);
  const handles = [group, pool, pool.root, session, tensor, region, binding, binding.get(0)];
  for (const end of [() => {}, () => session.close(), () => group.dispose()]) {
    end();
    for (const handle of handles) assert.match(inspect(handle, { depth: null }), /^.{5,200}$/);
  }
  assert.match(handles.map((handle) => inspect(handle)).join(), /disposed.*closed.*released/);
});

test("labels stay text in traces, messages and console.log", () => {
  const label = "x\na 9 9 9\r\u001b[2J\u2028";
  const pool = createPool({ maxBytes: 64 });
  const recording = pool.record();
  const session = pool.session({ label });
  const tensor = filled(session, 1, 1, { label });
  const { message } = fails("OUT_OF_MEMORY", () => session.malloc(1));
  const trace = recording.stop();
  assert.deepEqual(eventsOf(trace), ["a 0 1 1"]);
  for (const text of [trace, message, inspect(session), inspect(tensor)]) {
    for (const active of ["\na 9", "\r", "\u001b", "\u2028"]) assert.ok(!text.includes(active));
  }
  assert.equal(pool.leaks()[0].label, label);
});
