import { reportMapped } from "./mapped.js";
import { report } from "./work.js";

report()
  .then(async (first) => postMessage([first, await reportMapped()]))
  .catch(reportError);
