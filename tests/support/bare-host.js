// A tour of the main entry that itself needs only the language. It runs in worklets and `vm`s.
export const EXPECTED = {
  sum: 6,
  refusal: "the pool was not made with the compact option",
  planSize: 64,
  granted: 4096,
  label: '# rental 0: {"label":"声","guard":true}',
  liveCount: 0,
};

export async function tour({ createPool, plan }) {
  const dispose = Symbol.dispose ?? Symbol.for("Symbol.dispose");
  const pool = createPool({ debug: true });
  const [recording, session] = [pool.record(), pool.session()];
  const { data } = session.from(Float32Array.of(1, 2, 3), [3], { label: "声" });
  const seen = { sum: data[0] + data[1] + data[2] };
  try {
    pool.compact();
  } catch ({ message }) {
    seen.refusal = message;
  }
  const buffers = [0, 1].map((lower) => ({ lower, upper: lower + 1, size: 64 }));
  seen.planSize = session.bind(plan(buffers, { timeLimitMs: 1000 })).byteLength;
  seen.granted = (await session.acquire(1)).byteLength;
  session[dispose]();
  seen.label = recording.stop().split("\n")[1];
  seen.liveCount = pool.snapshot().stats.liveCount;
  pool[dispose]();
  return seen;
}
