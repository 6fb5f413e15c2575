// The steps of a random program that map, pin and gather. See operations.mjs.
import assert from "node:assert/strict";
import { assertFileBytes, fill } from "./mapped.mjs";
import { fails, settle } from "./pools.mjs";

const ROW_BYTES = 24;
const pick = (items, choice) => items[choice % items.length];
const isLive = (p, mapping) =>
  !mapping.isReleased && !mapping.whole?.isReleased && p.sessions.includes(mapping.owner);
const pickLive = (p, choice) =>
  pick(
    p.mappings.filter((mapping) => isLive(p, mapping)),
    choice,
  );

/** Its asynchronous reads end at the program's `finishReads`. */
function fileOf(p) {
  const readSync = (target, offset) => {
    if (p.failsNextRead) throw new Error("a bad sector");
    fill(target, offset);
  };
  const read = (target, offset) =>
    new Promise((resolve) => p.reads.push(resolve)).then(() => fill(target, offset));
  return (p.file ??= { readSync, read });
}

/** An asynchronous read goes in chunks, each of which `fill` would fill only at its ends. */
const isLoadable = ({ handle }) => handle.byteLength <= 2 ** 21;

function tryPin(p, mapping) {
  const { readBytes } = p.pool.stats();
  const missingBytes = mapping.handle.resident ? 0 : mapping.handle.byteLength;
  const pin = p.attempt(() => mapping.handle.pin());
  assert.equal(p.pool.stats().readBytes, readBytes + (pin ? missingBytes : 0));
  if (pin) assertFileBytes(pin.data, mapping.offset);
  return pin;
}

/** What must hold after every step. Returns the spans of the pins. */
export function checkMappings(p) {
  for (const mapping of p.mappings) assert.equal(mapping.handle.released, !isLive(p, mapping));
  p.mappings = p.mappings.filter((mapping) => isLive(p, mapping));
  for (const { pin, ptr, offset } of p.mappedPins) {
    assert.equal(pin.ptr, ptr);
    assertFileBytes(pin.data, offset);
  }
  const sizes = new Map(p.mappedPins.map(({ pin, ptr }) => [ptr, pin.data.length]));
  return Array.from(sizes, ([ptr, bytes]) => ({ ptr, bytes, marks: [] }));
}

export const MAPPED_OPERATIONS = {
  map(p, { a, b, bytes, options: { label } = {} }) {
    const [owner, offset] = [pick(p.sessions, a), b * (2 ** 24 + 1)];
    const shape = [Math.ceil(bytes / ROW_BYTES), ROW_BYTES];
    const handle = p.attempt(
      () => owner.real.map(fileOf(p), { offset, dtype: "uint8", shape, label }),
      assert.fail,
    );
    if (handle) p.mappings.push({ handle, owner, offset });
  },
  rows(p, { a, b }) {
    const of = pickLive(p, a);
    if (!of) return;
    const first = b % (of.handle.shape[0] + 1);
    const count = Math.floor((of.handle.shape[0] - first) / (1 + (b % 3)));
    const handle = p.attempt(() => of.handle.rows(first, count), assert.fail);
    if (!handle || p.mappings.some((known) => known.handle === handle)) return;
    const offset = of.offset + first * ROW_BYTES;
    p.mappings.push({ handle, owner: of.owner, offset, whole: of.whole ?? of });
  },
  unmap(p, { a }) {
    const mapping = pickLive(p, a);
    if (!mapping) return;
    mapping.handle.release();
    mapping.isReleased = true;
    fails("USE_AFTER_RELEASE", () => mapping.handle.pin());
  },
  useMapped(p, { a, b }) {
    for (let step = 0; step <= b % 8 && p.mappings.length > 0; step++) {
      tryPin(p, pickLive(p, a + step))?.release();
    }
  },
  pinMapped(p, { a }) {
    const mapping = pickLive(p, a);
    const pin = mapping && tryPin(p, mapping);
    if (pin) p.mappedPins.push({ pin, ptr: pin.ptr, offset: mapping.offset });
  },
  unpinMapped(p, { a }) {
    p.mappedPins.splice(a % p.mappedPins.length, 1)[0]?.pin.release();
  },
  failRead(p, { a }) {
    const handle = pickLive(p, a)?.handle;
    if (!handle || handle.resident || handle.byteLength === 0) return;
    p.failsNextRead = true;
    assert.throws(() => handle.pin(), { code: /^(READ_FAILED|OUT_OF_MEMORY)$/ });
    p.failsNextRead = false;
    assert.equal(handle.resident, false);
  },
  load(p, { a }) {
    const mapping = pickLive(p, a);
    if (!mapping || !isLoadable(mapping)) return;
    const load = mapping.handle.load().then(
      (pin) => p.mappedPins.push({ pin, ptr: pin.ptr, offset: mapping.offset }),
      ({ code }) =>
        assert.equal(
          code,
          isLive(p, mapping) || code === "OUT_OF_MEMORY" ? "OUT_OF_MEMORY" : "USE_AFTER_RELEASE",
        ),
    );
    p.loads.push(load);
  },
  async finishReads(p) {
    do {
      for (const finish of p.reads.splice(0)) finish();
      await settle();
    } while (p.reads.length > 0);
    await Promise.all(p.loads.splice(0));
    await p.settle();
  },
  gather(p, { a, b }) {
    const mapping = pickLive(p, a);
    // A large tensor has the file's bytes only at its ends.
    const rowCount = Math.min(mapping?.handle.shape[0] ?? 0, 100);
    const out = rowCount && p.attempt(() => p.pool.root.empty("uint8", [3, ROW_BYTES]));
    if (!out) return;
    const rows = [a, b, b + 1].map((choice) => choice % rowCount);
    mapping.handle.gatherSync(rows, out);
    rows.forEach((row, place) => {
      const copy = out.data.subarray(place * ROW_BYTES, (place + 1) * ROW_BYTES);
      assertFileBytes(copy, mapping.offset + row * ROW_BYTES);
    });
    out.release();
  },
};
