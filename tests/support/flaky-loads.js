// The client of the cache's model test, in Node or in a page. The server decides each round.
import { createPool, TensorHeapError } from "tensorheap";
import { loadSafetensors, mapSafetensors } from "tensorheap/safetensors";
import { inAHurry } from "./hurry.js";

async function versionsIn(session, { url, isMapped, wanted, cache }) {
  const options = { cache, filter: wanted && ((name) => wanted.includes(name)) };
  const tensors = await (isMapped ? mapSafetensors : loadSafetensors)(session, url, options);
  const versions = new Set();
  for (const tensor of tensors.values()) {
    for (const byte of (isMapped ? await tensor.load() : tensor).data) versions.add(byte);
  }
  return { versions: [...versions], tensorCount: tensors.size };
}

export default async function runRounds(origin, roundCount) {
  const outcomes = [];
  for (let count = 0; count < roundCount; count++) {
    const round = await (await fetch(`${origin}/next`, { cache: "no-store" })).json();
    const pool = createPool();
    const load = () => versionsIn(pool.root, round);
    const failure = (error) =>
      error instanceof TensorHeapError
        ? { code: error.code, message: error.message, liveBytes: pool.stats().liveBytes }
        : { untyped: String(error?.stack) };
    outcomes.push(await (round.fails ? inAHurry(load) : load()).catch(failure));
    pool.dispose();
  }
  return outcomes;
}
