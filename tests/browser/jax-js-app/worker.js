import { report } from "./work.js";

report().then(postMessage, reportError);
