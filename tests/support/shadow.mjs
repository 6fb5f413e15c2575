// What a pool should hold, kept in a form too simple to be wrong, and compared with the real one.
import assert from "node:assert/strict";
import { checkMappings } from "./mapped-operations.mjs";
import { assertBalanced, fails, PAGE } from "./pools.mjs";

const sum = (items, key) => items.reduce((total, item) => total + item[key], 0);

const isKept = ({ count, pins }) => count > 0 || pins > 0;

/** All of a small span, and the ends and some of the middle of a large one. */
function sampleOffsets(bytes) {
  if (bytes <= 24) return [...Array(bytes).keys()];
  return [0, 1, 2, Math.floor(bytes / 3), Math.floor(bytes / 2), bytes - 2, bytes - 1];
}

/**
 * A *block* is one rental: `{ kind, owner, bytes, count, pins, spans }`. A *span* is some of its
 * bytes that hold known values: `{ ptr, bytes, handle?, pins, dead }`. A share or a paged cache is a
 * block of no bytes that `holds` others.
 */
export class Shadow {
  blocks = [];
  /** Handles that must throw. */
  dead = [];
  /** Bytes of the memory that are not the pool's. */
  foreign = [];
  /** Mapped tensors, their pins, their pending loads, and the reads that those wait for. */
  mappings = [];
  mappedPins = [];
  loads = [];
  reads = [];
  #serial = 0;

  constructor(pool, { compact = false }) {
    this.pool = pool;
    this.compact = compact;
    this.sessions = [{ real: pool.root, maxBytes: Infinity }];
  }

  addBlock(kind, owner, bytes, handle) {
    const block = { kind, owner, bytes, handle, count: 1, pins: 0, spans: [], views: [] };
    this.blocks.push(block);
    return block;
  }

  addSpan(block, span) {
    block.spans.push(Object.assign(span, { block, pins: 0, dead: false }));
    return this.mark(span);
  }

  addTensor(block, handle, alignment) {
    assert.equal(handle.ptr % alignment, 0);
    return this.addSpan(block, { handle, alignment, ptr: handle.ptr, bytes: handle.byteLength });
  }

  addForeign(ptr, bytes) {
    this.foreign.push(this.mark({ ptr, bytes }));
  }

  growForeign() {
    const { memory } = this.pool;
    this.addForeign(WebAssembly.Memory.prototype.grow.call(memory, 1) * PAGE, PAGE);
  }

  mark(span) {
    const memory = new DataView(this.pool.memory.buffer);
    span.marks = sampleOffsets(span.bytes).map((offset) => [offset, 1 + (this.#serial++ % 199)]);
    for (const [offset, value] of span.marks) memory.setUint8(span.ptr + offset, value);
    return span;
  }

  killSpan(span) {
    if (!span.dead && span.handle) this.dead.push(span.handle);
    span.dead = true;
  }

  /** Ends a block's handles. Its bytes stay while it is pinned. */
  kill(block) {
    block.count = 0;
    if (block.kind === "share") this.dead.push(block.handle);
    if (block.kind !== "page") for (const span of block.spans) this.killSpan(span);
    this.dead.push(...block.views.splice(0).map(({ handle }) => handle));
  }

  close(session) {
    this.sessions.splice(this.sessions.indexOf(session), 1);
    for (const block of this.blocks) if (block.owner === session) this.kill(block);
  }

  holdersOf(block) {
    return this.blocks.filter((holder) => isKept(holder) && holder.holds?.includes(block));
  }

  checkMarks({ ptr, marks, block }, memory = new DataView(this.pool.memory.buffer)) {
    for (const [offset, value] of marks) {
      if (memory.getUint8(ptr + offset) === value) continue;
      assert.fail(`byte ${offset} of the ${block?.kind} at ${ptr} has changed`);
    }
  }

  check() {
    this.blocks = this.blocks.filter((block) => isKept(block) || this.holdersOf(block).length > 0);
    for (const block of this.blocks) {
      const holders = this.holdersOf(block);
      if (holders.length === 0)
        block.spans = block.spans.filter(({ dead, pins }) => !dead || pins > 0);
      else this.#followHeld(block, holders);
      this.#checkHandles(block, holders);
      if (block.kind === "cache" && block.count > 0) this.#checkCache(block);
    }
    for (const handle of this.dead.splice(0)) {
      assert.equal(handle.released, true);
      fails("USE_AFTER_RELEASE", () => handle.data);
    }
    const rented = this.blocks.flatMap(({ spans }) => spans);
    this.#checkBytes([...rented, ...this.foreign, ...checkMappings(this)]);
    this.#checkAccounts();
  }

  #mayMove(block, holders) {
    return (
      this.compact && block.kind === "tensor" && [block, ...holders].every(({ pins }) => pins === 0)
    );
  }

  /** The root pays for what only other sessions still hold, and shares are where their source is. */
  #followHeld(block, holders) {
    const pays =
      this.sessions.includes(block.owner) && holders.some(({ owner }) => owner === block.owner);
    if (block.count === 0 && !pays) block.owner = this.sessions[0];
    const shares = holders.filter(({ kind, count }) => kind === "share" && count > 0);
    const [span] = block.spans;
    if (this.#mayMove(block, holders)) span.ptr = shares[0].handle.ptr;
    for (const { handle } of shares) {
      assert.deepEqual([handle.data.byteOffset, handle.byteLength], [span.ptr, span.bytes]);
    }
  }

  #checkCache({ handle, holds: [, ...pages], length, firstRow }) {
    const rows = pages.flatMap(({ spans }) => spans).slice(0, length - firstRow);
    assert.deepEqual([handle.firstRow, handle.length], [firstRow, firstRow + rows.length]);
    fails("INVALID_ARGUMENT", () => handle.row(firstRow - 1));
    rows.forEach(({ ptr }, index) => assert.equal(handle.row(firstRow + index).byteOffset, ptr));
    assert.deepEqual(
      Array.from(handle.pageTable.data, Number),
      pages.map(({ spans }) => spans[0].ptr),
    );
  }

  #checkHandles(block, holders) {
    const mayMove = this.#mayMove(block, holders);
    for (const span of block.spans.filter(({ dead }) => !dead && block.kind !== "page")) {
      if (block.kind === "malloc") {
        assert.ok(this.pool.owns(span.ptr));
        continue;
      }
      const { ptr, data, byteLength } = span.handle;
      if (mayMove) span.ptr = ptr;
      assert.deepEqual([ptr, ptr % span.alignment, byteLength], [span.ptr, 0, span.bytes]);
      assert.deepEqual([data.byteOffset, data.byteLength], [ptr, span.bytes]);
      assert.equal(data.buffer.byteLength >= ptr + span.bytes, true);
    }
    if (block.count > 0 && block.handle?.shape) assert.equal(block.handle.refCount, block.count);
    for (const { handle, offset } of block.views) {
      assert.equal(handle.data.byteOffset, block.spans[0].ptr + offset);
    }
  }

  #checkBytes(spans) {
    const memory = new DataView(this.pool.memory.buffer);
    let end = 0;
    for (const span of spans.filter(({ bytes }) => bytes > 0).sort((a, b) => a.ptr - b.ptr)) {
      assert.ok(span.ptr >= end, `${span.bytes} bytes at ${span.ptr} overlap others`);
      end = span.ptr + span.bytes;
      this.checkMarks(span, memory);
    }
  }

  #checkAccounts() {
    const { pool, blocks, sessions } = this;
    const { liveBytes, liveCount, sessionCount } = pool.stats();
    assert.deepEqual([liveBytes, liveCount], [sum(blocks, "bytes"), blocks.length]);
    assert.equal(sessionCount, sessions.length - 1);
    for (const session of sessions) {
      const own = blocks.filter(({ owner }) => owner === session);
      const stats = session.real.stats();
      assert.deepEqual([stats.liveBytes, stats.liveCount], [sum(own, "bytes"), own.length]);
      assert.ok(stats.usedBytes + stats.mappedBytes <= session.maxBytes);
    }
    assert.equal(sum(pool.leaks(), "bytes"), liveBytes);
    assertBalanced(pool);
  }
}
