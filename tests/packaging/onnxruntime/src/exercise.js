import * as ort from "onnxruntime-web";
import { createSession, openModel } from "tensorheap/onnxruntime";
import { FEEDS, outputsOf } from "./feeds.js";

/** Whether both ways give what ORT itself does. */
export async function exercise(source) {
  const expected = await outputsOf(ort.InferenceSession.create(source), ort);
  const session = await outputsOf(createSession(ort, source), ort);
  // Threads are ORT's default on most machines, and it starts them from the worker's own script.
  const model = await outputsOf(openModel(source, { wasm: { numThreads: 2 } }));
  return [session, model].map(
    (outputs) => outputs.length === FEEDS.length && `${outputs}` === `${expected}`,
  );
}
