import { parentPort } from "node:worker_threads";
import * as tensorheap from "tensorheap";
import { work } from "./threads.mjs";

parentPort.once("message", (job) =>
  work(tensorheap, job, (message) => parentPort.postMessage(message)),
);
