import { exercise } from "./exercise.js";

exercise().catch(String).then(postMessage);
