// With `proxy`, ORT loads in a worker of its own, which nothing can be read from on demand.
import { createSession } from "/pkg/esm/onnxruntime.js";
import { FEEDS, outputsOf } from "./feeds.js";

export default async function (ortUrl) {
  const ort = await import(ortUrl);
  ort.env.wasm.proxy = true;
  // ORT takes the feeds' buffers away.
  const outputs = (opening) =>
    outputsOf(
      opening,
      ort,
      FEEDS.map((feeds) => structuredClone(feeds)),
    );
  return [
    await outputs(createSession(ort, "/models/loop.onnx")),
    await outputs(ort.InferenceSession.create("/models/loop.onnx")),
  ];
}
