// openModel in a page, and createSession in the same page and in a worker.
import { openModel } from "/pkg/esm/onnxruntime.js";
import { hungryFeeds, outputsOf } from "./feeds.js";
import { failureOf, inWorker } from "./page-tools.js";
import sessions from "./session.page.js";

async function models(ortUrl) {
  const ort = await import(ortUrl);
  const expected = await outputsOf(ort.InferenceSession.create("/models/raw.onnx"), ort);
  const isSame =
    String(await outputsOf(openModel("/models/external.onnx", { ortUrl }))) === String(expected);

  let worker;
  globalThis.Worker = class extends Worker {
    constructor(...args) {
      worker = super(...args);
    }
  };
  const bytes = await (await fetch("/models/hungry.onnx")).arrayBuffer();
  const hungry = await openModel(bytes, { ortUrl, maxBytes: 48 * 2 ** 20, logSeverityLevel: 4 });
  const tooLarge = await failureOf(hungry.run(hungryFeeds(4096)));
  const { y } = await hungry.run(hungryFeeds(9));
  const { memoryBytes } = hungry.stats();
  worker.terminate();
  const afterDeath = await failureOf(hungry.run(hungryFeeds(9)));
  await hungry.release();
  const withoutBundler = await failureOf(openModel(bytes));
  return { isSame, tooLarge, next: y.type, memoryBytes, afterDeath, withoutBundler };
}

export default async (ortUrl, names) => ({
  page: await sessions(ortUrl, names),
  worker: await inWorker("/tests/onnxruntime/session.page.js", ortUrl, names),
  model: await models(ortUrl),
});
