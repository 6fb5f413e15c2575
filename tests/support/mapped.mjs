// Files that exist only as a formula, for the tests of mapped tensors.
import assert from "node:assert/strict";

/** It differs between offsets that are 4 GiB apart. */
export function byteAt(offset) {
  return (Math.imul(offset % 2 ** 32, 0x9e3779b1) >>> 24) ^ (Math.floor(offset / 2 ** 32) & 255);
}

/** Large reads get only their two ends, so that gigabytes can be read quickly. */
const END_BYTES = 4096;

function eachSample(length, visit) {
  for (let at = 0; at < length; at++) {
    if (at === END_BYTES) at = Math.max(at, length - END_BYTES);
    visit(at);
  }
}

export function fill(target, offset) {
  eachSample(target.length, (at) => (target[at] = byteAt(offset + at)));
}

export function assertFileBytes(array, offset) {
  const bytes = new Uint8Array(array.buffer, array.byteOffset, array.byteLength);
  eachSample(bytes.length, (at) => {
    if (bytes[at] !== byteAt(offset + at)) assert.fail(`byte ${at} from ${offset} is wrong`);
  });
}

export function syncFile() {
  const file = {
    readBytes: 0,
    readSync(target, offset) {
      fill(target, offset);
      file.readBytes += target.length;
    },
  };
  return file;
}

/** Its reads wait in `pending` until the test calls their `finish()` or `fail(error)`. */
export function stalledFile() {
  const pending = [];
  const read = (target, offset) =>
    new Promise((resolve, fail) => {
      pending.push({ finish: () => resolve(fill(target, offset)), fail });
    });
  return { pending, read };
}

/** Maps tensors of these sizes, one after another from `offset`. Each knows its `offset`. */
export function mapAll(session, file, sizes, offset = 0) {
  return sizes.map((bytes) => {
    const mapped = session.map(file, { offset, dtype: "uint8", shape: [bytes] });
    return Object.assign(mapped, { offset: (offset += bytes) - bytes });
  });
}

/** Pins and checks one of those. */
export function use(mapped) {
  const pin = mapped.pin();
  assertFileBytes(pin.data, mapped.offset);
  pin.release();
}

/** The bytes that `work` makes the pool read. */
export function readsOf(pool, work) {
  const before = pool.stats().readBytes;
  work();
  return pool.stats().readBytes - before;
}
