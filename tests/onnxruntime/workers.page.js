// Several models in one page, beside a session of the page's own.
import { createSession, openModel } from "/pkg/esm/onnxruntime.js";
import * as ort from "/packages/onnxruntime-web/dist/ort.wasm.min.mjs";
import { outputsOf } from "./feeds.js";

const URL = "/models/external.onnx";
const open = () => openModel(URL, { ortUrl: "/tests/onnxruntime/spying-ort.js" });

export default async function run() {
  let wasLent = false;
  const channel = new BroadcastChannel("lent");
  channel.onmessage = () => (wasLent = true);
  const first = await open();
  const wasFirstLent = wasLent;
  let second;
  // On a busy machine, a borrower may tire of waiting.
  for (let tries = 0; tries < 4 && !wasLent; tries++) {
    await second?.release();
    second = await open();
  }
  const outputs = [
    await outputsOf(ort.InferenceSession.create("/models/raw.onnx"), ort),
    await outputsOf(createSession(ort, URL), ort),
    // The borrower outlives its lender.
    await outputsOf(first),
    await outputsOf(second),
  ];
  channel.close();
  return { outputs, wasFirstLent, wasLent };
}
