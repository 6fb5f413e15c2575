import assert from "node:assert/strict";
import { Readable } from "node:stream";
import { test } from "node:test";
import { setImmediate } from "node:timers/promises";
import { createPool } from "tensorheap";
import { bytesIn, never, pattern, streamOf } from "../support/safetensors.mjs";

const BYTES = pattern(4000);
const rent = (session) => session.zeros("float32", [10, 100], { label: "table" });

test("a tensor is filled from a stream, a blob, a response or bytes", async () => {
  const { root } = createPool();
  const chunks = [BYTES.subarray(0, 3), new Uint8Array(), BYTES.slice(3).buffer];
  const sources = [
    streamOf(BYTES, 7),
    Readable.from(chunks),
    new Blob([BYTES]),
    new Response(BYTES),
    BYTES,
  ];
  for (const source of sources) {
    const tensor = rent(root);
    assert.equal(await tensor.readFrom(source), tensor);
    assert.deepEqual(bytesIn(tensor), BYTES);
  }
  await root.empty("float32", [0]).readFrom(new Response(null));
});

test("a byte stream is read to its end, however its source closes", async () => {
  const large = pattern(2 ** 20 + 5);
  const queued = {
    start(controller) {
      controller.enqueue(large.slice());
      controller.close();
    },
  };
  const late = (answersLastRead) => ({
    start: (controller) => controller.enqueue(large.slice()),
    async pull(controller) {
      await setImmediate();
      controller.close();
      if (answersLastRead) controller.byobRequest.respond(0);
    },
  });
  for (const source of [queued, late(true), late(false)]) {
    const tensor = createPool().root.empty("uint8", [large.length]);
    await tensor.readFrom(new ReadableStream({ type: "bytes", ...source }));
    assert.deepEqual(bytesIn(tensor), large);
  }
});

test("views, 4-bit tensors and a region's items take their own bytes and no others", async () => {
  const { root } = createPool({ debug: true });
  const whole = root.zeros("uint8", [8]);
  await whole.view("int4", [3, 3], 2).readFrom(new Blob([Uint8Array.of(1, 2, 3, 4, 5)]));
  assert.deepEqual([...whole.data], [0, 0, 1, 2, 3, 4, 5, 0]);
  const item = root.region(8192).dynamic("int16", [2000]);
  assert.deepEqual(bytesIn(await item.readFrom(streamOf(BYTES, 999))), BYTES);
});

test("growth and compaction between chunks lose nothing", async () => {
  const pool = createPool({ compact: true });
  const below = Array.from({ length: 5 }, () => pool.root.empty("uint8", [4096]));
  const tensor = rent(pool.root);
  const addresses = new Set();
  function beforeChunk() {
    below.pop().release();
    pool.compact();
    pool.root.zeros("uint8", [2 ** 20]);
    addresses.add(tensor.ptr);
  }
  await tensor.readFrom(streamOf(BYTES, 1000, { beforeChunk }));
  assert.deepEqual(bytesIn(tensor), BYTES);
  assert.ok(addresses.size === 5 && pool.stats().growCount >= 5);
});

test("nothing is written once the tensor is gone, though its bytes are rented again", async () => {
  for (const end of [(session) => session.close(), (_, tensor) => tensor.release()]) {
    const pool = createPool();
    const session = pool.session();
    const tensor = rent(session);
    const { ptr } = tensor;
    let successor, cancelled;
    function beforeChunk(offset) {
      if (offset !== 1000) return;
      end(session, tensor);
      successor = rent(pool.root);
    }
    const stream = streamOf(BYTES, 1000, { beforeChunk, cancel: () => (cancelled = true) });
    await assert.rejects(tensor.readFrom(stream), { code: "USE_AFTER_RELEASE" });
    assert.ok(cancelled && successor.ptr === ptr && successor.data.every((x) => x === 0));
    await assert.rejects(tensor.readFrom(BYTES), { code: "USE_AFTER_RELEASE" });
  }
});

test("a stalled read ends at an abort or a close", async () => {
  const session = createPool().session();
  const tensor = rent(session);
  const [abort, reason] = [new AbortController(), new Error("enough")];
  const stalled = new Readable({ read() {} });
  const aborted = tensor.readFrom(stalled, { signal: abort.signal });
  await setImmediate();
  abort.abort(reason);
  await assert.rejects(aborted, (error) => error === reason);
  assert.ok(stalled.destroyed && !tensor.released);
  await assert.rejects(
    tensor.readFrom(BYTES, { signal: abort.signal }),
    (error) => error === reason,
  );
  assert.ok(tensor.data.every((x) => x === 0));

  const closed = tensor.readFrom(streamOf(BYTES, 1, { beforeChunk: never }));
  session.close();
  await assert.rejects(closed, { code: "USE_AFTER_RELEASE" });
});

test("a stalled read ends however its tensor dies, in whichever session", async () => {
  const ways = [
    (tensor, pool) => [tensor.moveTo(pool.root), () => pool.dispose()],
    (tensor, pool, other = pool.session()) => [tensor.moveTo(other), () => other.close()],
    (tensor) => [tensor, () => tensor.release()],
  ];
  const stall = (tensor, stream) => tensor.readFrom(stream).catch((error) => error.code);
  for (const way of ways) {
    const [pool, stream] = [createPool(), new Readable({ read() {} })];
    const session = pool.session();
    const tensor = rent(session);
    const reading = stall(tensor, stream);
    const [, end] = way(tensor, pool);
    await setImmediate();
    assert.equal(stream.destroyed, false);
    end();
    assert.deepEqual([await reading, stream.destroyed], ["USE_AFTER_RELEASE", true]);
  }
  const { root } = createPool();
  const [region, view] = [root.region(4096), rent(root).view("uint8", [8])];
  const parts = [view, region.dynamic("uint8", [8])];
  const readings = parts.map((part) => stall(part, new Readable({ read() {} })));
  await setImmediate();
  view.release();
  region.resetDynamic();
  assert.deepEqual(await Promise.all(readings), Array(2).fill("USE_AFTER_RELEASE"));
});

test("a read follows a tensor to another session", async () => {
  const pool = createPool();
  const session = pool.session();
  const tensor = rent(session);
  const reading = tensor.readFrom(streamOf(BYTES, 1000));
  tensor.moveTo(pool.root);
  session.close();
  assert.deepEqual(bytesIn(await reading), BYTES);
});

test("a source of another size is refused, before any write if its size is known", async () => {
  for (const [length, message] of [
    [3999, /has 3999 bytes.*"table" has 4000/],
    [4001, /has (4001|more than 4000) bytes/],
  ]) {
    const tensor = rent(createPool().root);
    const expected = { code: "INVALID_ARGUMENT", message };
    await assert.rejects(tensor.readFrom(new Blob([pattern(length)])), expected);
    assert.ok(tensor.data.every((x) => x === 0));
    await assert.rejects(tensor.readFrom(streamOf(pattern(length), 1000)), expected);
  }
});

test("a failing source, a resize and bad arguments are errors that say so", async () => {
  const tensor = rent(createPool().root);
  const cause = new Error("the line dropped");
  const failing = streamOf(BYTES, 1000, {
    beforeChunk: (offset) => offset && Promise.reject(cause),
  });
  await assert.rejects(tensor.readFrom(failing), {
    code: "READ_FAILED",
    cause,
    message: /byte 1000/,
  });
  await assert.rejects(tensor.readFrom(new Response(BYTES, { status: 403 })), /HTTP 403/);
  const locked = streamOf(BYTES, 1);
  locked.getReader();
  for (const args of [
    ["a/path"],
    [null],
    [locked],
    [BYTES, { signal: 1 }],
    [BYTES, { sigal: 1 }],
  ]) {
    await assert.rejects(tensor.readFrom(...args), { code: "INVALID_ARGUMENT" });
  }
  const beforeChunk = (offset) => offset && tensor.resize([5]);
  await assert.rejects(tensor.readFrom(streamOf(BYTES, 1000, { beforeChunk })), /resized/);
});
