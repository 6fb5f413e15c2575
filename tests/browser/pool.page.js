// Each check returns what it saw, for pool.test.mjs to judge.
import { createPool, createPoolGroup, plan, TensorHeapError } from "tensorheap";

const MIB = 2 ** 20;

function errorOf(call) {
  try {
    call();
  } catch (error) {
    if (error instanceof TensorHeapError) return error;
    throw error;
  }
}

const CHECKS = {
  async run() {
    const pool = createPool();
    const copy = await pool.run(async (session) => {
      const input = session.from(await Promise.resolve(new Float32Array([1, 2, 3])));
      session.workspace(8 * MIB);
      return session.from(input.data).copy();
    });
    const escaped = errorOf(() => pool.run((session) => session.zeros("int32", [1]).data));
    return [[...copy], pool.stats().liveBytes, escaped.code];
  },
  using(sources) {
    const pool = createPool();
    for (const source of sources) new Function("pool", source)(pool);
    return [pool.stats().sessionCount, pool.stats().liveCount];
  },
  float16() {
    const { dtype, data } = createPool().root.from(new Float16Array([1]));
    return [dtype, data.constructor.name, data[0]];
  },
  containers() {
    const { root } = createPool();
    const region = root.region(4096);
    const [low, high] = [region.dynamic("uint8", [1]), root.region(4096).static("uint8", [1])];
    const span = region.static("uint8", [481]).ptr - low.ptr;
    region.resetDynamic();
    const [a, b] = root.contiguous(
      [3, 1].map((n) => ({ dtype: "int16", shape: [n] })),
      { packed: true },
    );
    const binding = root.bind(plan([0, 1].map((lower) => ({ lower, upper: lower + 1, size: 64 }))));
    return [
      span,
      low.released,
      high.released,
      b.ptr - a.ptr,
      binding.get(0).ptr - binding.get(1).ptr,
    ];
  },
  async acquire() {
    const pool = createPool({ maxBytes: 4096 });
    const [first, controller] = [pool.session(), new AbortController()];
    await first.acquire(1);
    const aborted = pool.session().acquire(1, { signal: controller.signal });
    const second = pool.session().acquire(1);
    controller.abort();
    const reason = await aborted.catch((error) => error.name);
    first.close();
    return [reason, (await second).byteLength];
  },
  compaction() {
    const pool = createPool({ compact: true });
    const [hole, tensor] = [pool.root.empty("uint8", [MIB]), pool.root.from(new Uint8Array([7]))];
    const stale = tensor.data;
    hole.release();
    pool.compact();
    return [stale.length, tensor.ptr, tensor.data[0]];
  },
  debug() {
    const pool = createPool({ debug: true });
    const tensor = pool.root.empty("uint8", [10], { label: "logits" });
    const nearestFrame = pool.leaks()[0].site.split("\n")[0];
    new Uint8Array(pool.memory.buffer)[tensor.ptr + 10] = 0;
    const { code, label, offset } = errorOf(() => tensor.release());
    const { message } = errorOf(() => tensor.data);
    return [
      code,
      label,
      offset,
      nearestFrame.includes("pool.page.js"),
      /released at .*pool\.page\.js/.test(message),
    ];
  },
  // JavaScriptCore drops the frame of a method that ends in a call, and a site starts at that frame.
  async sites() {
    const pool = createPool({ debug: true });
    const session = pool.session();
    const region = session.region(8192);
    const binding = session.bind(plan([{ lower: 0, upper: 1, size: 64 }]));
    const tensors = {
      empty: session.empty("uint8", [1]),
      zeros: session.zeros("uint8", [1]),
      from: session.from(new Uint8Array(1)),
      workspace: session.workspace(1),
      contiguous: session.contiguous([{ dtype: "uint8", shape: [1] }])[0],
      static: region.static("uint8", [1]),
      dynamic: region.dynamic("uint8", [1]),
      get: binding.get(0),
      view: session.empty("uint8", [1]).view("uint8", [1]),
      share: session.share(pool.root.empty("uint8", [1])),
      acquire: await session.acquire(1),
    };
    session.malloc(1);
    session.paged("uint8", [1]).fork(session);
    const strangers = pool.leaks().filter(({ site }) => !/^.*pool\.page\.js/.test(site));
    session.close();
    const isOurs = /rented at .*pool\.page\.js[^]*released at .*pool\.page\.js/;
    const lost = Object.keys(tensors).filter(
      (name) => !isOurs.test(errorOf(() => tensors[name].ptr).message),
    );
    return [...lost, ...strangers.map(({ site }) => String(site))];
  },
  // On the way back from the end of the stack, each level tries some calls.
  overflow() {
    const pool = createPool({ compact: true });
    const weight = pool.root.from(new Uint8Array([7]));
    const session = pool.session();
    const tensors = Array.from({ length: 1500 }, () => session.empty("uint8", [64]));
    const other = pool.session();
    let [successes, released, failures] = [0, 0, 0];
    const calls = [
      () => other.empty("uint8", [64], { label: "quick" }),
      () => other.malloc(64),
      () => other.zeros("uint8", [40_000], { guard: true }),
      () => (tensors[released].released ? released++ : tensors[released].release()),
    ];
    const descend = () => {
      try {
        descend();
      } catch {
        // The end of the stack.
      }
      for (let index = 0; index < calls.length && released < tensors.length; index++) {
        try {
          calls[index]();
          successes += 1;
        } catch (error) {
          if (error instanceof TensorHeapError || error instanceof WebAssembly.RuntimeError)
            failures++;
        }
      }
    };
    descend();
    const unmatched = session.stats().liveCount - tensors.filter((each) => !each.released).length;
    for (const each of [session, other]) each.close();
    return [successes > 1000, failures, unmatched, pool.stats().liveCount, weight.data[0]];
  },
  // This page is not cross-origin isolated, so it has no SharedArrayBuffer global.
  shared() {
    const pool = createPool({ shared: true, maxBytes: 4 * MIB });
    const tensor = pool.root.from(new Uint8Array([7]));
    pool.root.zeros("uint8", [2 * MIB]);
    return [typeof SharedArrayBuffer, tensor.data.buffer[Symbol.toStringTag], tensor.copy()[0]];
  },
  all4GiB() {
    const pool = createPool({ heapBase: 64 });
    pool.root.malloc(2 ** 32 - 128);
    const last = pool.root.from(new Uint8Array(64).fill(7));
    return [last.ptr, last.data[63], errorOf(() => pool.root.malloc(1)).code];
  },
  // Last, since it leaves the page with no memories to spare until they are collected.
  memories() {
    const group = createPoolGroup({ maxBytes: MIB });
    const error = errorOf(() => {
      for (let id = 0; id < 20_000; id++) group.pool(id);
    });
    const stillWorks = group.pool(0).root.zeros("uint8", [1]).data[0] === 0;
    group.dispose();
    return [error?.code, stillWorks];
  },
};

export default async function (names, usingSources) {
  const seen = {};
  for (const name of names) {
    try {
      seen[name] = await CHECKS[name](usingSources);
    } catch (error) {
      seen[name] = `${error}\n${error?.stack}`;
    }
  }
  return seen;
}
