// The steps of a random program that share bytes, reserve room or cancel. See operations.mjs.
import assert from "node:assert/strict";
import { fails, settle } from "./pools.mjs";

const pick = (items, choice) => items[choice % items.length];

function addHolder(p, kind, owner, handle, holds) {
  return Object.assign(p.addBlock(kind, owner, 0, handle), { holds });
}

/** A page or a page table. */
function addPage(p, owner, bytes) {
  return Object.assign(p.addBlock("page", owner, bytes), { count: 0 });
}

/** `staleCount` entries at the table's start are of pages that were dropped. */
function tableBytesOf({ pageTable }, staleCount = 0) {
  const count = pageTable.shape[0] + Math.min(staleCount, pageTable.shape[0]);
  return Math.max(2 ** Math.ceil(Math.log2(count * pageTable.data.BYTES_PER_ELEMENT)), 64);
}

/** A cache holds its table, and then its pages. A page has a span for each row. */
function addCache(p, owner, handle, pages) {
  if (handle === undefined) return;
  const holds = [addPage(p, owner, tableBytesOf(handle)), ...pages];
  const { length, firstRow } = handle;
  Object.assign(addHolder(p, "cache", owner, handle, holds), { length, firstRow, staleCount: 0 });
}

function addRows(p, cache, first) {
  const { handle, holds, owner } = cache;
  const { rowsPerPage, rowBytes } = handle;
  for (let row = first; row < cache.length; row++) {
    const page = (holds[1 + Math.floor((row - cache.firstRow) / rowsPerPage)] ??= addPage(
      p,
      owner,
      rowsPerPage * rowBytes,
    ));
    page.spans.length = row % rowsPerPage;
    p.addSpan(page, { ptr: handle.row(row).byteOffset, bytes: rowBytes });
  }
}

export const SHARING_OPERATIONS = {
  share(p, { a, b }) {
    const block = pick(p.live("tensor", "workspace", "member", "share"), a);
    const owner = pick(p.sessions, b);
    const handle = block && p.attempt(() => owner.real.share(block.handle), assert.fail);
    if (handle) addHolder(p, "share", owner, handle, block.holds ?? [block]);
  },
  paged(p, { a, b, bytes, options: { label, guard } = {} }) {
    const owner = pick(p.sessions, a);
    const options = { rowsPerPage: 1 + (b % 4), label, guard };
    // Rows are small, since appending may copy them.
    const shape = [Math.min(Math.floor(bytes / 32), 1024)];
    addCache(
      p,
      owner,
      p.attempt(() => owner.real.paged("float16", shape, options)),
      [],
    );
  },
  fork(p, { a, b }) {
    const [cache, owner] = [pick(p.live("cache"), a), pick(p.sessions, b)];
    if (cache)
      addCache(
        p,
        owner,
        p.attempt(() => cache.handle.fork(owner.real)),
        cache.holds.slice(1),
      );
  },
  append(p, { a, b }) {
    const [cache, count] = [pick(p.live("cache"), a), pick([1, 1, 2, 3, 18], b)];
    if (!cache) return;
    const { handle, holds, length } = cache;
    if (cache.pins > 0) return void fails("INVALID_ARGUMENT", () => handle.append(count));
    const first = p.attempt(() => handle.append(count));
    if (first === undefined) return;
    assert.equal(first, length);
    cache.length += count;
    for (let row = first; row < cache.length; row++) assert.ok(!handle.row(row).some(Boolean));
    const { byteLength, data } = handle.pageTable;
    const tableBytes = tableBytesOf(handle, cache.staleCount);
    if (byteLength + cache.staleCount * data.BYTES_PER_ELEMENT > holds[0].bytes)
      cache.staleCount = 0;
    if (tableBytes > holds[0].bytes) holds[0] = addPage(p, cache.owner, tableBytes);
    const isShared = p.holdersOf(holds.at(-1)).length > 1;
    const copied = isShared ? length % handle.rowsPerPage : 0;
    for (const [slot, { marks }] of copied ? holds.pop().spans.slice(0, copied).entries() : []) {
      p.checkMarks({ ptr: handle.row(length - copied + slot).byteOffset, marks });
    }
    addRows(p, cache, length - copied);
  },
  truncate(p, { a, b }) {
    const cache = pick(p.live("cache"), a);
    if (!cache || cache.pins > 0) return;
    const kept = b % (cache.length - cache.firstRow + 1);
    cache.handle.truncate((cache.length = cache.firstRow + kept));
    cache.holds.length = 1 + Math.ceil(kept / cache.handle.rowsPerPage);
  },
  dropBefore(p, { a, b }) {
    const cache = pick(p.live("cache"), a);
    if (!cache) return;
    const { handle, length, firstRow } = cache;
    const index = length - ((b % 16) % (length + 1));
    if (cache.pins > 0) return void fails("INVALID_ARGUMENT", () => handle.dropBefore(index));
    handle.dropBefore(index);
    const count = Math.floor(Math.max(index - firstRow, 0) / handle.rowsPerPage);
    cache.holds.splice(1, count);
    cache.firstRow += count * handle.rowsPerPage;
    cache.staleCount += count;
  },
  pinHolder(p, { a }) {
    const block = pick(p.live("share", "cache"), a);
    if (!block) return;
    const tensor = block.kind === "cache" ? block.handle.pageTable : block.handle;
    p.pins.push({ span: { block, pins: 1 }, real: tensor.pin() });
    block.pins += 1;
  },
  async admit(p, { bytes }) {
    const controller = new AbortController();
    const session = { maxBytes: Infinity, isAdmitted: true, controller, adopted: [], disposed: [] };
    p.pool.admit({ reserveBytes: bytes, signal: controller.signal }).then(
      (real) => p.sessions.push(Object.assign(session, { real })),
      (error) => assert.ok(error === "too slow" || error.code === "OUT_OF_MEMORY", error),
    );
    await settle();
    if (!session.real) controller.abort("too slow");
    await p.settle();
  },
  cancel(p, { a }) {
    const session = pick(
      p.sessions.filter(({ controller }) => controller),
      a,
    );
    if (!session) return;
    p.close(session);
    session.controller.abort("gone");
    assert.deepEqual(session.disposed, session.adopted.reverse());
    assert.equal(fails("SESSION_CLOSED", () => session.real.malloc(1)).cause, "gone");
  },
};
