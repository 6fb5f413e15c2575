import { attach, detach, track } from "tensorheap/tfjs";

const PACKAGES = "/examples/tfjs/node_modules/@tensorflow";

function load(src) {
  return new Promise((onload, onerror) => {
    document.head.append(Object.assign(document.createElement("script"), { src, onload, onerror }));
  });
}

export default async function report() {
  await load(`${PACKAGES}/tfjs-core/dist/tf-core.min.js`);
  await load(`${PACKAGES}/tfjs-backend-wasm/dist/tf-backend-wasm.min.js`);
  const { tf } = globalThis;
  tf.wasm.setWasmPaths(`${PACKAGES}/tfjs-backend-wasm/dist/`);
  await tf.setBackend("wasm");

  const pool = attach(tf, { maxBytes: 32 * 2 ** 20 });
  const weights = tf.ones([128, 128]);
  const request = (side, value) =>
    pool.run(async (session) => {
      const input = track(session, () => tf.fill([side, 128], value));
      await new Promise((resolve) => setTimeout(resolve, 10 - 3 * value));
      return track(session, () => tf.sum(tf.matMul(input, weights))).array();
    });
  const refused = request(40_000, 1).catch(({ code }) => code);
  const sums = await Promise.all([0, 1, 2].map((value) => request(128, value)));
  const refusal = await refused;
  const { liveCount } = pool.stats();
  detach();
  const afterDetach = await tf.sum(weights).array();
  return { threads: "PThread" in tf.backend().wasm, sums, refusal, liveCount, afterDetach };
}
