import * as tensorheap from "tensorheap";
import { runWorkers } from "../support/threads.mjs";

function start(onMessage, onError) {
  const worker = new Worker(new URL("workers.worker.js", import.meta.url), { type: "module" });
  worker.onmessage = ({ data }) => onMessage(data);
  worker.onerror = ({ message }) => onError(new Error(message));
  return worker;
}

export default () => runWorkers(tensorheap, start);
