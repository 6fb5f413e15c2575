// Several models in one page, beside a session of the page's own.
import { createSession, openModel } from "/pkg/esm/onnxruntime.js";
import * as ort from "/packages/onnxruntime-web/dist/ort.wasm.min.mjs";
import { outputsOf } from "./feeds.js";

const URL = "/models/external.onnx";
const open = () => openModel(URL, { ortUrl: "/tests/onnxruntime/spying-ort.js" });

export default async function run() {
  let compilations = 0;
  const channel = new BroadcastChannel("compiling");
  channel.onmessage = () => compilations++;
  const first = await open();
  const byFirst = compilations;
  let second;
  // On a busy machine, a borrower may tire of waiting.
  for (let tries = 0; tries < 4 && compilations > 0; tries++) {
    await second?.release();
    compilations = 0;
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
  return { outputs, compilations: [byFirst, compilations] };
}
