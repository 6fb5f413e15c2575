// Random programs over the whole public API, run on a real pool and on its shadow.
import assert from "node:assert/strict";
import fc from "fast-check";
import { tsImport } from "tsx/esm/api";
import { assertAll, bytesAt, fails, MIB, planOf, settle } from "./pools.mjs";
import { MAPPED_OPERATIONS } from "./mapped-operations.mjs";
import { Shadow } from "./shadow.mjs";
import { SHARING_OPERATIONS } from "./sharing-operations.mjs";

const format = (name) => tsImport(`../../pkg-template/${name}.ts`, import.meta.url);
const [{ checkedSnapshot }, { parseTrace }] = await Promise.all(
  ["inspect/read-snapshot", "formats/trace"].map(format),
);

/** No more than this is ever filled or copied, so that gigabytes can be rented quickly. */
const TOUCHED_BYTES = MIB;
const DTYPES = [
  ["uint8", 1],
  ["float16", 2],
  ["float32", 4],
  ["int64", 8],
];

const MOVABLE = ["tensor", "workspace", "member", "region", "binding", "share"];

const roundUp = (bytes, unit) => Math.ceil(bytes / unit) * unit;
const pick = (items, { a }) => items[a % items.length];

class Program extends Shadow {
  pins = [];
  waiters = [];
  /** Whether a rental may fail for a reason that the shadow cannot see. */
  faulty = false;

  constructor(pool, options) {
    super(pool, options);
    this.options = options;
  }

  live(...kinds) {
    return this.blocks.filter(({ kind, count }) => count > 0 && kinds.includes(kind));
  }

  counted(step) {
    return pick(this.live("tensor", "workspace", "member"), step);
  }

  /** The Rust model judges what reservations may refuse. */
  get hasReservations() {
    return this.sessions.some(({ isAdmitted }) => isAdmitted);
  }

  /** Returns what `call` rents, or nothing if that is OUT_OF_MEMORY. */
  attempt(call, judge) {
    try {
      return call();
    } catch (error) {
      if (error.code !== "OUT_OF_MEMORY") throw error;
      if (!this.faulty) judge?.(error);
    }
  }

  /** Rents one block, which may be refused only if there is really no room for it. */
  rent(owner, bytes, { guard, alignment = 64 }, call) {
    const guarded = guard || this.options.debug;
    const charge = guarded ? roundUp(bytes, 512) + 1024 : roundUp(bytes || 1, 64);
    const before = owner.real.stats().usedBytes;
    const rental = this.attempt(call, (error) => {
      const { mappedBytes } = owner.real.stats();
      const pinnedBytes = this.mappedPins.length + this.loads.length > 0 ? mappedBytes : 0;
      if (before + pinnedBytes + charge > owner.maxBytes || this.hasReservations) return;
      const { largestFreeBytes, capacityBytes } = this.pool.stats();
      const padded = charge + Math.max(alignment - 64, 0);
      assert.ok(largestFreeBytes < padded, "a hole would have fitted");
      const foreignBytes = this.foreign.reduce((total, span) => total + span.bytes + 64, 0);
      assert.ok(
        capacityBytes + foreignBytes + padded > error.maxBytes,
        "the heap could have grown",
      );
    });
    assert.equal(owner.real.stats().usedBytes, before + (rental === undefined ? 0 : charge));
    return rental;
  }

  addRental(kind, owner, handle, alignment = 64) {
    if (handle === undefined) return;
    const block = this.addBlock(kind, owner, handle.byteLength, handle);
    this.addTensor(block, handle, Math.max(alignment, 64));
  }

  addBinding(owner, binding, plan) {
    if (binding === undefined) return;
    const block = this.addBlock("binding", owner, plan.size, binding);
    for (const { id } of plan.buffers) this.addTensor(block, binding.get(id), 64);
  }

  drop(block, count) {
    if ((block.count -= count) === 0) this.kill(block);
  }

  /** Ends the recording, and reads it back: what it leaves rented is what is live. */
  checkTrace() {
    const { events, rentals } = parseTrace(this.recording.stop());
    this.recording = undefined;
    const freed = new Set(events.filter((event) => event < 0).map((event) => ~event));
    const held = rentals.filter((_, index) => !freed.has(index));
    const live = held.filter(({ kind }) => kind !== "mapped");
    const mapped = this.pool.snapshot().blocks.filter(({ state }) => state === "mapped");
    assert.equal(held.length - live.length, mapped.length);
    const { liveCount, liveBytes } = this.pool.stats();
    assert.deepEqual(
      [live.length, live.reduce((sum, { bytes }) => sum + bytes, 0)],
      [liveCount, liveBytes],
    );
  }

  async finishRun(session) {
    await this.settle();
    this.close(session);
    session.finish();
    await session.done;
    assert.deepEqual(session.disposed, session.adopted.reverse());
    await this.settle();
  }

  async settle() {
    await settle();
    const firstWaiting = this.waiters.findIndex(({ state }) => state === "waiting");
    const overtook = this.waiters
      .slice(firstWaiting)
      .some(({ state, owner }) => state === "granted" && !owner.isAdmitted);
    assert.ok(firstWaiting < 0 || !overtook, "a later request was served first");
    for (const { state, error, owner, signal } of this.waiters) {
      const [closed, aborted] = [!this.sessions.includes(owner), signal.aborted];
      if (state === "waiting") assert.ok(!closed && !aborted, "a request outlived its reason");
      if (state !== "rejected" || error.code === "OUT_OF_MEMORY") continue;
      assert.ok(error === signal.reason || (closed && error.code === "SESSION_CLOSED"), error);
    }
    this.waiters = this.waiters.filter(({ state }) => state === "waiting");
    if (this.waiters.length > 0 && !this.faulty && !this.hasReservations) {
      const { largestFreeBytes, liveCount, mappedBytes } = this.pool.stats();
      assert.ok(
        liveCount + mappedBytes > 0 && largestFreeBytes < this.waiters[0].mostBytes,
        "it waits in vain",
      );
    }
  }
}

function sizesOf({ bytes, a, b }) {
  return Array.from({ length: b % 5 }, (_, n) => Math.floor(bytes / (1 + ((a + n) % 7) ** 3)));
}

function typedShape(bytes, choice) {
  const [dtype, elementBytes] = DTYPES[choice % DTYPES.length];
  return { dtype, shape: [Math.floor(bytes / elementBytes)], elementBytes };
}

/** Each takes the program and a step: `{ a, b, bytes, options }`, where `a` and `b` choose. */
const OPERATIONS = {
  ...SHARING_OPERATIONS,
  ...MAPPED_OPERATIONS,
  open(p, { b, bytes }) {
    const maxBytes = b % 3 === 0 ? 4 * bytes : undefined;
    const session = { maxBytes: maxBytes ?? Infinity, adopted: [], disposed: [] };
    p.attempt(() => {
      if (b % 2 === 0) session.real = p.pool.session({ maxBytes });
      else {
        const pending = new Promise((resolve) => (session.finish = resolve));
        session.done = p.pool.run((real) => ((session.real = real), pending), { maxBytes });
      }
      p.sessions.push(session);
    }, assert.fail);
  },
  close(p, step) {
    const session = pick(p.sessions.slice(1), step);
    if (session?.finish) return p.finishRun(session);
    if (!session) return;
    p.close(session);
    session.real.close();
    assert.deepEqual(session.disposed, session.adopted.reverse());
    fails("SESSION_CLOSED", () => session.real.malloc(1));
  },
  use(p, step) {
    const session = pick(p.sessions.slice(1), step);
    const resource = { dispose: () => session.disposed.push(resource) };
    session?.adopted.push(session.real.use(resource));
    if (step.b % 3 === 0) session?.real.disown(session.adopted.shift());
  },
  empty(p, step) {
    const [owner, { options = {} }] = [pick(p.sessions, step), step];
    const { dtype, shape, elementBytes } = typedShape(step.bytes, step.b);
    const method = step.b % 5 === 0 && step.bytes <= TOUCHED_BYTES ? "zeros" : "empty";
    const rent = () => owner.real[method](dtype, shape, step.options);
    const tensor = p.rent(owner, shape[0] * elementBytes, options, rent);
    if (method === "zeros" && tensor?.byteLength)
      assertAll(tensor.data, elementBytes === 8 ? 0n : 0);
    p.addRental("tensor", owner, tensor, options.alignment);
  },
  from(p, step) {
    const source = p.counted(step)?.handle;
    if (!source || source.byteLength > TOUCHED_BYTES) return;
    const owner = pick(p.sessions, { a: step.b });
    const asBytes = ({ buffer, byteOffset, byteLength }) =>
      Buffer.from(buffer, byteOffset, byteLength);
    const expected = asBytes(source.copy());
    const tensor = p.rent(owner, source.byteLength, {}, () => owner.real.from(source.data));
    if (tensor) assert.ok(asBytes(tensor.data).equals(expected));
    p.addRental("tensor", owner, tensor);
  },
  workspace(p, step) {
    const [owner, { bytes, options = {} }] = [pick(p.sessions, step), step];
    const rent = () => owner.real.workspace(bytes, step.options);
    p.addRental(
      "workspace",
      owner,
      p.rent(owner, roundUp(bytes || 1, 4096), options, rent),
      options.alignment,
    );
  },
  malloc(p, step) {
    const [owner, { bytes, options = {} }] = [pick(p.sessions, step), step];
    const ptr = p.rent(owner, bytes, options, () => owner.real.malloc(bytes, step.options));
    if (ptr === undefined) return;
    assert.ok(ptr > 0 && ptr % Math.max(options.alignment ?? 64, 64) === 0);
    p.addSpan(p.addBlock("malloc", owner, bytes), { ptr, bytes });
  },
  free(p, step) {
    const block = pick(p.live("malloc"), step);
    if (!block) return;
    p.pool.free(block.spans[0].ptr);
    assert.equal(p.pool.owns(block.spans[0].ptr), false);
    p.kill(block);
  },
  contiguous(p, step) {
    const [owner, packed] = [pick(p.sessions, step), step.b % 2 === 0];
    const members = sizesOf(step).map((bytes, n) => typedShape(bytes, step.a + n));
    const list = members.map(({ dtype, shape }) => ({ dtype, shape }));
    const group = p.attempt(() => owner.real.contiguous(list, { ...step.options, packed })) ?? [];
    group.forEach((handle, n) => {
      assert.ok(n === 0 || handle.ptr >= group[n - 1].ptr + group[n - 1].byteLength);
      const block = p.addBlock("member", owner, handle.byteLength, handle);
      p.addTensor(block, handle, packed ? members[n].elementBytes : 64);
    });
  },
  region(p, step) {
    const [owner, { bytes, options }] = [pick(p.sessions, step), step];
    const wishes = { ...options, alignment: Math.max(options?.alignment ?? 0, 512) };
    const region = p.rent(owner, roundUp(bytes, 512), wishes, () =>
      owner.real.region(bytes, options),
    );
    if (region) p.addBlock("region", owner, bytes, region);
  },
  item(p, step) {
    const block = pick(p.live("region"), step);
    if (!block) return;
    const end = step.b % 3 === 0 ? "static" : "dynamic";
    const shape = [step.bytes % Math.ceil(block.bytes / 2 + 1)];
    const item = p.attempt(() => block.handle[end]("uint8", shape, step.options));
    if (item) p.addTensor(block, item, Math.max(step.options?.alignment ?? 0, 512)).end = end;
  },
  resetDynamic(p, step) {
    const block = pick(p.live("region"), step);
    block?.handle.resetDynamic();
    for (const span of block?.spans ?? []) if (span.end === "dynamic") p.killSpan(span);
  },
  bind(p, step) {
    const [owner, plan] = [pick(p.sessions, step), planOf(...sizesOf(step))];
    p.addBinding(
      owner,
      p.attempt(() => owner.real.bind(plan, step.options)),
      plan,
    );
  },
  acquire(p, step) {
    const [owner, controller] = [pick(p.sessions, step), new AbortController()];
    const plan = step.b % 2 === 0 ? planOf(...sizesOf(step)) : undefined;
    const mostBytes = roundUp((plan?.size ?? step.bytes) || 1, 4096) + 1024;
    const waiter = { owner, controller, signal: controller.signal, mostBytes, state: "waiting" };
    p.waiters.push(waiter);
    owner.real.acquire(plan ?? step.bytes, { signal: waiter.signal }).then(
      (rental) => {
        waiter.state = "granted";
        if (plan) p.addBinding(owner, rental, plan);
        else p.addRental("workspace", owner, rental);
      },
      (error) => Object.assign(waiter, { state: "rejected", error }),
    );
  },
  abort: (p, step) => pick(p.waiters, step)?.controller.abort(),
  settle: (p) => p.settle(),
  retain(p, step) {
    const block = p.counted(step);
    if (!block) return;
    const count = step.b % 3;
    if (step.b % 2 === 0) {
      block.handle.retain(count);
      block.count += count;
    } else {
      block.handle.setRefCount(count);
      p.drop(block, block.count - count);
    }
  },
  release(p, step) {
    const block = pick(p.live(...MOVABLE, "cache"), step);
    if (!block) return;
    if (step.b % 8 === 0 && block.handle.shape) {
      fails("INVALID_ARGUMENT", () => block.handle.release(block.count + 1));
    }
    const { handle } = block.views.pop() ?? block;
    handle.release();
    if (handle !== block.handle) p.dead.push(handle);
    p.drop(block, 1);
  },
  dispose(p, step) {
    const block = pick(p.live(...MOVABLE, "cache"), step);
    if (!block) return;
    block.handle[Symbol.dispose]();
    if (block.ignoresDispose || block.count <= block.views.length) return;
    p.drop(block, 1);
    block.ignoresDispose = true;
  },
  view(p, step) {
    const block = p.counted(step);
    if (!block) return;
    const offset = step.bytes % (block.bytes + 1);
    const handle = block.handle.view("uint8", [block.bytes - offset], offset);
    block.views.push({ handle, offset });
    block.count += 1;
  },
  moveTo(p, step) {
    const block = pick(p.live(...MOVABLE), step);
    const target = pick(p.sessions, { a: step.b });
    const judge = () => assert.notEqual(target.maxBytes, Infinity);
    if (!block || !p.attempt(() => block.handle.moveTo(target.real), judge)) return;
    Object.assign(block, { owner: target, ignoresDispose: true });
  },
  resize(p, step) {
    const block = p.counted(step);
    if (!block || Math.min(block.bytes, step.bytes) > TOUCHED_BYTES) return;
    const {
      handle,
      spans: [span],
    } = block;
    const resize = () => handle.resize([Math.floor(step.bytes / handle.data.BYTES_PER_ELEMENT)]);
    if (
      block.kind === "member" ||
      block.pins > 0 ||
      block.views.length > 0 ||
      p.holdersOf(block).length > 0
    ) {
      fails("INVALID_ARGUMENT", resize);
    } else if (p.attempt(resize, () => assert.ok(step.bytes > block.bytes))) {
      const added = bytesAt(p.pool, handle.ptr, handle.byteLength).subarray(block.bytes);
      assert.ok(![...added.subarray(0, 64), ...added.subarray(-64)].some(Boolean), "not zeroed");
      block.bytes = span.bytes = handle.byteLength;
      span.ptr = handle.ptr;
      span.marks = span.marks.filter(([offset]) => offset < span.bytes);
      p.check();
      p.mark(span);
    }
  },
  pin(p, step) {
    const span = pick(
      p.blocks.flatMap(({ spans }) => spans).filter((s) => s.handle && !s.dead),
      step,
    );
    if (!span) return;
    p.pins.push({ span, real: span.handle.pin() });
    assert.equal(p.pins.at(-1).real.ptr, span.ptr);
    span.pins += 1;
    span.block.pins += 1;
  },
  unpin(p, { a }) {
    for (const { span, real } of p.pins.splice(a % p.pins.length, 1)) {
      real.release();
      span.pins -= 1;
      span.block.pins -= 1;
    }
  },
  trim: (p) => p.pool.trim(),
  clearIdle(p) {
    if (p.pool.stats().highWaterBytes > 4 * TOUCHED_BYTES) return;
    p.pool.clearIdle();
    // Rows that every holder of their page has truncated away.
    for (const page of p.blocks.filter(({ kind }) => kind === "page")) {
      const rowCounts = p
        .holdersOf(page)
        .map(({ holds, length, handle }) =>
          holds.at(-1) === page ? ((length - 1) % handle.rowsPerPage) + 1 : Infinity,
        );
      for (const { ptr, bytes } of page.spans.splice(Math.max(0, ...rowCounts))) {
        assert.ok(!bytesAt(p.pool, ptr, bytes).some(Boolean), "an idle row was not cleared");
      }
    }
  },
  compact(p) {
    if (p.compact) p.pool.compact();
    else fails("INVALID_ARGUMENT", () => p.pool.compact());
  },
  record(p) {
    if (p.recording) p.checkTrace();
    else p.recording = p.pool.record();
  },
  growForeign(p) {
    if (p.options.memory && p.pool.memory.buffer.byteLength < 2 ** 31) p.growForeign();
  },
};

const WEIGHTS = {
  empty: 6,
  release: 7,
  malloc: 2,
  free: 2,
  item: 3,
  append: 4,
  share: 2,
  open: 2,
  resize: 3,
  contiguous: 2,
  map: 3,
  useMapped: 4,
  unpinMapped: 2,
};

/** Lists of steps whose sizes are spread evenly over the powers of two up to `2 ** sizeBits`. */
export function programs(sizeBits, maxLength) {
  const names = Object.keys(OPERATIONS).flatMap((name) => Array(WEIGHTS[name] ?? 1).fill(name));
  const bytes = fc
    .tuple(
      fc.nat(sizeBits),
      fc.constantFrom(1, 1, 0.9, 0.77, 0.6),
      fc.constantFrom(0, -64, -1, 1, 64),
    )
    .map(([bits, share, nudge]) => Math.max(Math.floor(2 ** bits * share) + nudge, 0));
  const alignment = fc.nat(16).map((bits) => 2 ** bits);
  const options = fc.record(
    { guard: fc.boolean(), alignment, label: fc.constantFrom("x", "y") },
    { requiredKeys: [] },
  );
  const step = fc.record({
    name: fc.constantFrom(...names),
    a: fc.nat(999),
    b: fc.nat(999),
    bytes,
    options: fc.option(options, { nil: undefined, freq: 2 }),
  });
  return fc.noBias(fc.array(step, { maxLength, size: "max" }));
}

/**
 * Runs the steps on a pool that was made with `options`, checking it after each, then ends all that
 * they rented. With `faulty`, any rental may be OUT_OF_MEMORY.
 */
export async function runProgram(pool, options, steps, faulty = false) {
  const program = Object.assign(new Program(pool, options), { faulty });
  const { heapBase, heapEnd } = options;
  if (heapBase > 0) program.addForeign(0, heapBase);
  if (heapEnd) program.addForeign(heapEnd, pool.memory.buffer.byteLength - heapEnd);
  for (const step of steps) {
    const pending = OPERATIONS[step.name](program, step);
    // Awaiting any other step would grant waiting requests at once, and never let them queue up.
    if (pending instanceof Promise) await pending;
    program.check();
    checkedSnapshot(pool.snapshot());
  }
  if (program.recording) program.checkTrace();
  for (const { controller } of program.waiters) controller.abort();
  await program.settle();
  while (program.sessions.length > 1) await OPERATIONS.close(program, { a: 0 });
  await OPERATIONS.finishReads(program);
  while (program.mappedPins.length > 0) OPERATIONS.unpinMapped(program, { a: 0 });
  while (program.pins.length > 0) OPERATIONS.unpin(program, { a: 0 });
  for (const block of program.blocks.filter(({ count }) => count > 0)) {
    if (block.kind === "malloc") pool.free(block.spans[0].ptr);
    else block.handle.release(block.count);
    program.kill(block);
  }
  program.check();
  pool.trim();
  const { freeBytes, capacityBytes, largestFreeBytes } = pool.stats();
  assert.equal(freeBytes, capacityBytes);
  if (!options.memory) assert.equal(largestFreeBytes, capacityBytes);
}
