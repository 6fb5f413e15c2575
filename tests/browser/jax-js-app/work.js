import { numpy as np } from "@jax-js/jax";
import { TensorHeapError } from "tensorheap";
import { getPool, track } from "tensorheap/jax-js";

const SIDE = 256;
const filled = (value) => np.array(new Float32Array(SIDE * SIDE).fill(value)).reshape([SIDE, SIDE]);

function request(value) {
  return getPool().run(async (session) => {
    const product = track(session, () => {
      filled(-1);
      return np.matmul(filled(value), filled(2));
    });
    return [...new Set(await product.data())];
  });
}

/** Closes a session as soon as its kernel is dispatched, which under isolation is to workers. */
async function abandon() {
  const session = getPool().session();
  const product = track(session, () => np.matmul(filled(7), filled(7)));
  const { postMessage } = Worker.prototype;
  const dispatched = new Promise((resolve) => {
    Worker.prototype.postMessage = function (message) {
      postMessage.call(this, message);
      if (message.type === "kernel") resolve();
    };
  });
  const read = product.data().catch(() => {});
  await Promise.race([dispatched, read]);
  Worker.prototype.postMessage = postMessage;
  session.close();
  const heldByWorkers = getPool().root.stats().liveBytes > 0;

  const bystander = getPool().root.zeros("float32", [4, SIDE, SIDE]);
  await read;
  const bystanderIntact = bystander.data.every((value) => value === 0);
  bystander.release();
  return { heldByWorkers, bystanderIntact };
}

/** How many buffers a long chain of kernels and routines holds at once. */
async function peakBuffers() {
  const chain = Array.from({ length: 12 }).reduce((x) => np.flip(np.sort(x)).add(1), filled(0));
  await chain.data();
  return getPool().stats().peakLiveBytes / (4 * SIDE * SIDE);
}

export async function report() {
  const pool = getPool();
  let oneCopy;
  try {
    pool.free(1);
  } catch (error) {
    oneCopy = error instanceof TensorHeapError;
  }
  const chainBuffers = await peakBuffers();
  const products = await Promise.all([1, 2, 3].map(request));
  return {
    oneCopy,
    shared: !(pool.memory.buffer instanceof ArrayBuffer),
    chainBuffers,
    products,
    ...(await abandon()),
    pooled: pool.stats().peakLiveBytes >= 3 * 4 * SIDE * SIDE,
    liveBytes: pool.stats().liveBytes,
  };
}
