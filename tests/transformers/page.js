// transformers.js with and without `lean`. This is bundled, and runs in a page or a worker.
import { inWorker } from "../onnxruntime/page-tools.js";
import loads from "./loads.js";
import runs from "./runs.js";
import { workers } from "./tools.js";

/** Gives what each of the named scenarios gave, or the error that it threw. */
export default async function run(where, names) {
  if (where === "worker") return inWorker(import.meta.url, "page", names);
  const report = {};
  for (const [name, scenario] of Object.entries({ ...loads, ...runs })) {
    if (names && !names.includes(name)) continue;
    report[name] = await scenario().catch((error) => ({ thrown: `${error}\n${error?.stack}` }));
  }
  return { ...report, workersLeft: workers.size };
}
