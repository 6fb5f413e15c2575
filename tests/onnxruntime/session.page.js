// createSession in a page or a worker.
import { clearCache } from "/pkg/esm/files.js";
import { createSession } from "/pkg/esm/onnxruntime.js";
import { intercepted, outputsOf, readingTwice } from "./feeds.js";
import { countDownloads, failureOf } from "./page-tools.js";

export default async function (ortUrl, names) {
  const ort = await import(ortUrl);
  const bytesAt = async (url) => new Uint8Array(await (await fetch(url)).arrayBuffer());
  let loads = 0;
  const counted = (use = (data) => data) =>
    intercepted(ort, (_, { externalData: [{ path, data }] }) => {
      loads++;
      return { externalData: [{ path, data: use(data) }] };
    });
  const differing = [];
  async function compare(label, source, url, runtime = counted(), mostLoads = 1) {
    const expected = await outputsOf(ort.InferenceSession.create(await bytesAt(url)), ort);
    loads = 0;
    const outputs = await outputsOf(createSession(runtime, source), ort);
    if (String(outputs) !== String(expected) || loads > mostLoads) differing.push(label);
  }
  for (const name of names)
    await compare(name, await fetch(`/models/${name}.onnx`), `/models/${name}.onnx`);
  const raw = "/models/raw.onnx";
  await compare("blob", new Blob([await bytesAt(raw)]), raw);
  await compare("bytes", await bytesAt(raw), raw);
  await compare(
    "read twice",
    await fetch(raw),
    raw,
    counted(readingTwice),
    // A page cannot read a tensor again without waiting, so it loads once more with all of them.
    globalThis.document ? 2 : 1,
  );

  await clearCache();
  const downloads = countDownloads(globalThis);
  const progress = [];
  const onProgress = (event) => progress.push(event);
  for (const _ of ["first visit", "second"]) {
    await (await createSession(ort, "/models/external.onnx", { onProgress })).release();
  }
  const firstDownloads = [...downloads];
  await compare("external", "/models/external.onnx", raw);

  const failures = [];
  for (const name of ["cut", "absent"])
    failures.push(await failureOf(createSession(ort, `/models/${name}.onnx`)));
  const controller = new AbortController();
  const aborting = { signal: controller.signal, onProgress: () => controller.abort() };
  failures.push(await failureOf(createSession(ort, "/models/fusable.onnx", aborting)));
  return {
    differing,
    downloads: firstDownloads,
    progress: progress.at(-1),
    failures,
  };
}
