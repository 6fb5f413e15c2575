import { reportMapped } from "./mapped.js";
import { report } from "./work.js";

const worker = new Worker(new URL("./worker.js", import.meta.url), { type: "module" });
const fromWorker = new Promise((resolve, reject) => {
  worker.onmessage = ({ data }) => resolve(data);
  worker.onerror = ({ message }) => reject(new Error(`worker: ${message}`));
});
const own = report().then(async (first) => [first, await reportMapped()]);
const both = Promise.all([own, fromWorker]);
globalThis.reports = both.then((pairs) => pairs.map(([first]) => first));
globalThis.mappedReports = both.then((pairs) => pairs.map(([, second]) => second));
