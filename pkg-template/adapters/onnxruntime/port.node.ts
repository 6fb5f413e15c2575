/** A child process's end of the line to its model. */
import { Worker } from "node:worker_threads";
import type { Send } from "./port.js";
import type { Command } from "./protocol.js";

/**
 * A run keeps the main thread from hearing that the app has gone, so another thread looks whether
 * the process has a new parent. On Windows, where it gets none, Node has the system end it.
 */
const WATCHDOG = `
  const { workerData: appPid } = require("node:worker_threads");
  setInterval(() => process.ppid === appPid || process.kill(process.pid, "SIGKILL"), 100);
`;

export function openPort(onCommand: (command: Command) => void): Send {
  // `process.exit` would wait for V8 to finish compiling ORT.
  const end = () => process.kill(process.pid, "SIGKILL");
  // The app gives its id, since it may be gone by now.
  const workerData = Number(process.argv[2]);
  // Its preloaded modules, which NODE_OPTIONS names, are not for that thread.
  new Worker(WATCHDOG, { eval: true, env: {}, execArgv: [], workerData }).unref();
  if (!process.connected) end();
  process.on("disconnect", end).on("message", onCommand);
  // These reach a whole process group, and the app may want to finish its requests first.
  for (const signal of ["SIGINT", "SIGHUP"]) process.on(signal, () => {});
  return (reply) =>
    void process.send?.({ tensorheap: reply }, undefined, undefined, (error) => error && end());
}
