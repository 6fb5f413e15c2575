import { clearCache, openFile } from "tensorheap/files";
import { inAHurry } from "../support/hurry.js";

async function firstBytesAt(url, offset, options) {
  const [file, target] = [await openFile(url, options), new Uint8Array(100_000)];
  await file.read(target, offset);
  await file.close();
  return [...target.subarray(0, 2)];
}

async function storedNames() {
  const names = [];
  for (const name of await caches.keys()) {
    names.push(...(await (await caches.open(name)).keys()).map(({ url }) => url));
  }
  const root = await navigator.storage?.getDirectory?.().catch(() => undefined);
  for await (const folder of root?.values() ?? [])
    for await (const name of folder.keys()) names.push(name);
  return names;
}

export default async function (origin, offset) {
  const url = `${origin}/m`;
  const tell = async (what) => (await fetch(`${origin}/control/${what}`)).json();
  await (await caches.open("tensorheap-models")).put("/old", new Response("an earlier version's"));

  const seen = { first: await firstBytesAt(url, offset), firstBytes: await tell("sent") };
  const worker = new Worker("/tests/browser/files.worker.js", { type: "module" });
  worker.postMessage({ url, offset });
  seen.inWorker = await new Promise((resolve) => (worker.onmessage = ({ data }) => resolve(data)));
  seen.laterBytes = await tell("sent");
  seen.gated = await firstBytesAt(`${origin}/gated`, offset, { headers: { "X-Key": "secret" } });
  await tell("down");
  seen.offline = await inAHurry(() => firstBytesAt(url, offset));
  await clearCache();
  return { ...seen, left: await storedNames() };
}
