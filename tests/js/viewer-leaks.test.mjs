// The viewer's leak notice, on recordings of real pools. tests/browser has the page around it.
import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { createPool } from "tensorheap";
import { tsImport } from "tsx/esm/api";
import { ROOT } from "../support/toolchain.mjs";

const { parseTrace } = await tsImport("../../pkg-template/formats/trace.ts", import.meta.url);
const { growingLabels } = await tsImport("../../www/viewer/growth.ts", import.meta.url);

const LEAK_BYTES = 256 * 1024;
const rent = (session, label, bytes = LEAK_BYTES) => session.empty("uint8", [bytes], { label });

/** Each notice as [first label, rises, usual bytes]. */
function noticesIn(text) {
  const trace = parseTrace(text);
  return growingLabels(trace, [...trace.rentals.keys()]).map((growth) => [
    trace.rentals[growth.holders[0]].label,
    growth.riseCount,
    growth.usualRiseBytes,
  ]);
}

function noticesOf(program) {
  const pool = createPool();
  const recording = pool.record();
  program(pool);
  const text = recording.stop();
  pool.dispose();
  return noticesIn(text);
}

/** 50 requests, in waves or one for each that ends. `finish` is the second half of a request. */
function serve(pool, finish, { inFlight = 1, inWaves = false, drains = true } = {}) {
  const running = [];
  const end = ([session, number]) => (finish(session, number), session.close());
  for (let number = 0; number < 50; number++) {
    const session = pool.session({ label: `request ${number}` });
    rent(session, "scratch", 1024 + number);
    if (running.push([session, number]) < inFlight) continue;
    running.splice(0, inWaves ? inFlight : 1).forEach(end);
  }
  if (drains) running.forEach(end);
}

const LEAKS = {
  "moved to the root": ({ root }, session) => rent(session, "kv 0").moveTo(root),
  "rented from the root": ({ root }) => rent(root, "kv 0"),
  "under a label each": ({ root }, session, number) => rent(session, `kv ${number}`).moveTo(root),
  "beside its like that is released": ({ root }, session) => {
    rent(session, "kv 0");
    return rent(session, "kv 0").moveTo(root);
  },
};
const ORDERS = {
  "one at a time": {},
  "8 in flight": { inFlight: 8 },
  "in waves of 8": { inFlight: 8, inWaves: true },
};

function loadByLayer(pool, { moves, stages, labelled = true } = {}) {
  for (let layer = 0; layer < 12; layer++) {
    const session = pool.session({ label: `layer ${layer}` });
    const staging = stages && rent(session, "staging");
    const weight = rent(session, labelled ? "weight" : undefined);
    if (staging) staging.release();
    if (moves) (weight.moveTo(pool.root), session.close());
  }
}

for (const [order, options] of Object.entries(ORDERS)) {
  for (const [name, leak] of Object.entries(LEAKS)) {
    for (const releasedCount of [0, 2]) {
      test(`a leak ${name}, ${order}, with ${releasedCount} released at the end`, () => {
        const notices = noticesOf((pool) => {
          loadByLayer(pool);
          const leaked = [];
          serve(pool, (...request) => leaked.push(leak(pool, ...request)), options);
          for (const tensor of leaked.slice(50 - releasedCount)) tensor.release();
        });
        assert.deepEqual(notices, [["kv 0", 50 - releasedCount, LEAK_BYTES]]);
      });
    }
  }

  test(`caches and running requests are no leak, ${order}`, () => {
    const notices = noticesOf((pool) => {
      const recent = [];
      const finish = (_, number) => {
        if (number < 20) rent(pool.root, "fills up");
        if (recent.push(rent(pool.root, "evicts")) > 20) recent.shift().release();
      };
      serve(pool, finish, { ...options, drains: false });
    });
    assert.deepEqual(notices, []);
  });
}

test("sessions that are never closed are a leak, though nothing is ever released", () => {
  const notices = noticesOf((pool) => {
    for (let layer = 0; layer < 12; layer++) rent(pool.root, `weight ${layer}`);
    for (let number = 0; number < 50; number++) rent(pool.session(), "logits");
  });
  assert.deepEqual(notices, [["logits", 50, LEAK_BYTES]]);
});

test("a program without sessions can leak too", () => {
  const notices = noticesOf(({ root }) => {
    for (let layer = 0; layer < 12; layer++) rent(root, `weight ${layer}`);
    rent(root, "warm-up").release();
    for (let number = 0; number < 50; number++) {
      const scratch = rent(root, "scratch");
      rent(root, "result");
      scratch.release();
    }
  });
  assert.deepEqual(notices, [["result", 50, LEAK_BYTES]]);
});

test("weights that are loaded in a session for each layer are no leak", () => {
  for (const [way, requestCount] of [
    [{}, 1],
    [{}, 5],
    [{ moves: true }, 1],
    [{ labelled: false }, 2],
    [{ stages: true }, 3],
  ]) {
    const notices = noticesOf((pool) => {
      loadByLayer(pool, way);
      for (let i = 0; i < requestCount; i++) pool.run((session) => void rent(session, "x", 64));
    });
    assert.deepEqual(notices, [], JSON.stringify(way));
  }
});

test("weights that become resident request by request are no leak", () => {
  const notices = noticesOf((pool) => {
    const table = pool.root.map(
      { readSync() {} },
      { offset: 0, dtype: "uint8", shape: [50, 4096] },
    );
    serve(pool, (_, number) => table.rows(number, 1).pin().release());
  });
  assert.deepEqual(notices, []);
});

test("real runtimes that do not leak get no notice", () => {
  for (const name of readdirSync(join(ROOT, "traces")).filter((file) => file.endsWith(".trace"))) {
    const text = readFileSync(join(ROOT, "traces", name), "utf8");
    assert.deepEqual(noticesIn(text), [], name);
  }
});
