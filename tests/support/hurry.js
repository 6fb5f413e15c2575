/** Runs `work` with every timer forty times as fast, so that a stall ends soon. */
export async function inAHurry(work) {
  const { setTimeout } = globalThis;
  globalThis.setTimeout = (callback, ms = 0, ...rest) => setTimeout(callback, ms / 40, ...rest);
  try {
    return await work();
  } finally {
    globalThis.setTimeout = setTimeout;
  }
}
