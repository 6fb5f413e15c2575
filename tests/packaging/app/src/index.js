import * as tensorheap from "tensorheap";
// Were only a worker to import this, Vite's dev server would find it late, and reload the page.
import * as slim from "tensorheap/slim";
import * as tfjs from "tensorheap/tfjs";
import { exercise, isOneCopy, replyOf } from "./exercise.js";

globalThis.report = Promise.all([
  exercise(tensorheap),
  replyOf(new Worker(new URL("./worker.js", import.meta.url), { type: "module" })),
  replyOf(new Worker(new URL("./slim-worker.js", import.meta.url), { type: "module" })),
  slim.createPool === tensorheap.createPool && isOneCopy(tensorheap, tfjs),
]);
