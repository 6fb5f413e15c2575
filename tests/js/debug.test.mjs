import assert from "node:assert/strict";
import { test } from "node:test";
import { createPool } from "tensorheap";
import {
  assertAll,
  assertEmpty,
  bytesAt,
  collectUntil,
  fails,
  filled,
  planOf,
  RENTALS,
} from "../support/pools.mjs";

function rentHere(session) {
  return session.empty("uint8", [100], { label: "logits" });
}

test("USE_AFTER_RELEASE says where the tensor was made and where it ended", async () => {
  const ends = {
    byRelease: (tensor) => void tensor.release(),
    byCount: (tensor) => void tensor.setRefCount(0),
    byDispose: (tensor) => void tensor[Symbol.dispose](),
    byClose: (_, session) => void session.close(),
    byPool: (_, __, pool) => void pool.dispose(),
    byRun: (tensor, _, pool) => void pool.run((session) => void tensor.moveTo(session)),
  };
  for (const [name, end] of Object.entries(ends)) {
    const pool = createPool({ debug: true });
    const session = pool.session();
    const tensor = rentHere(session);
    end(tensor, session, pool);
    const { message } = fails("USE_AFTER_RELEASE", () => tensor.data);
    assert.match(message, /"logits"/);
    assert.match(message, /rented at rentHere .*debug\.test\.mjs:\d+/);
    assert.match(message, new RegExp(`released at \\S*${name} .*debug\\.test\\.mjs:\\d+`));
  }
});

test("a region's item says where it was made and reset", () => {
  const region = createPool({ debug: true }).root.region(512);
  const makeItem = () => region.dynamic("uint8", [1]);
  const nextStep = () => region.resetDynamic();
  const item = makeItem();
  nextStep();
  assert.match(
    fails("USE_AFTER_RELEASE", () => item.ptr).message,
    /rented at makeItem.*released at nextStep/s,
  );
});

test("reports and OUT_OF_MEMORY name the caller's line, for every kind of rental", async () => {
  const from = (session) => session.from(new Uint8Array(1));
  const acquire = (session) => session.acquire(1);
  for (const [kind, rent] of Object.entries({ ...RENTALS, from, acquire })) {
    const pool = createPool({ debug: true, maxBytes: 65_536 });
    await rent(pool.root, 100);
    const { site } = pool.leaks()[0];
    assert.match(site, new RegExp(`^\\S*${kind} .*tests.*\\.mjs:\\d+`));
    assert.equal(pool.snapshot().blocks.find(({ state }) => state === "live").site, site);
    assert.ok(
      fails("OUT_OF_MEMORY", () => pool.root.malloc(65_000)).message.includes(site.split("\n")[0]),
    );
  }
});

test("without debug, no call site is kept and no byte is poisoned", () => {
  const pool = createPool();
  const tensor = rentHere(pool.root);
  const { data } = tensor;
  data.fill(1);
  assert.equal(pool.leaks()[0].site, undefined);
  tensor.release();
  assertAll(data, 1);
});

test("every rental is guarded, at the cost of budget", () => {
  for (const rent of Object.values(RENTALS)) {
    const pool = createPool({ debug: true });
    const session = pool.session({ maxBytes: 5120 });
    fails("OUT_OF_MEMORY", () => rent(session, 4097));
    const rental = rent(session, 4096);
    const first = rental.get?.(0) ?? rental.dynamic?.("uint8", [1]) ?? rental;
    bytesAt(pool, (first.ptr ?? first) + 4096, 1)[0] ^= 1;
    assert.match(fails("GUARD_CORRUPTED", () => session.close()).message, /rented at/);
    assertEmpty(pool);
  }
});

test("the padding after a region's item or a group's member is guarded too", () => {
  const pool = createPool({ debug: true });
  const region = pool.root.region(4096);
  bytesAt(pool, region.dynamic("uint8", [100]).ptr, 132).fill(1);
  region.resetDynamic();
  bytesAt(pool, region.dynamic("uint8", [100]).ptr, 133).fill(1);
  assert.equal(fails("GUARD_CORRUPTED", () => region.resetDynamic()).offset, 132);
  const [first] = pool.root.contiguous(
    [10, 10].map((bytes) => ({ dtype: "uint8", shape: [bytes] })),
  );
  bytesAt(pool, first.ptr, 11).fill(1);
  assert.equal(fails("GUARD_CORRUPTED", () => first.release()).offset, 10);
});

test("released bytes are poisoned", () => {
  const pool = createPool({ debug: true });
  const session = pool.session();
  const region = pool.root.region(1024);
  const tensors = [
    filled(session, 100, 0),
    session.workspace(1),
    session.bind(planOf(100)).get(0),
    RENTALS.contiguous(session, 100),
    region.dynamic("uint8", [100]),
  ];
  const kept = tensors.map(({ data }) => data.fill(0));
  session.close();
  region.resetDynamic();
  for (const data of kept) assert.ok(data.length > 0 && !data.includes(0));
});

test("a session that is collected while open is warned of, and no other", async (t) => {
  const warn = t.mock.method(console, "warn", () => {});
  const [pool, quiet] = [createPool({ debug: true }), createPool()];
  const held = pool.session({ label: "held" });
  (function openAndForget() {
    pool.session({ label: "closed" }).close();
    quiet.session({ label: "quiet" });
    pool.session({ label: "forgotten" }).malloc(1);
  })();
  const warnings = () =>
    warn.mock.calls.map((call) => call.arguments.join(" ")).filter((text) => /"\w+"/.test(text));
  assert.ok(await collectUntil(() => warnings().length > 0));
  assert.equal(warnings().length, 1);
  assert.match(warnings()[0], /"forgotten".*openAndForget/s);
  held.close();
  assert.deepEqual([pool.stats().liveCount, quiet.stats().sessionCount], [1, 1]);
});
