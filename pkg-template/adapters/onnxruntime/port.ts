/** A worker's end of the line to its model. Node's build has `port.node.ts` in this one's place. */
import { shareCompiledCode, type Loan } from "./compiled.js";
import type { Greeting, Reply, Command } from "./protocol.js";

export type Send = (reply: Reply, transfer: ArrayBuffer[]) => void;

/** Takes a lock for the worker's whole life. Only secure contexts have them. */
function takeLock(): Promise<Greeting> {
  const lock = `tensorheap-${Math.random()}`;
  return new Promise<Greeting>((resolve, reject) => {
    navigator.locks.request(lock, () => new Promise(() => resolve({ lock }))).catch(reject);
  }).catch(() => ({ lock: undefined }));
}

export function openPort(onCommand: (command: Command) => void): Send {
  // Once ORT is bundled into this script, it starts its threads from this script too.
  if (self.name.startsWith("em-pthread")) return () => {};
  const greeted = takeLock().then((greeting) => self.postMessage(greeting));
  const onLoan = shareCompiledCode();
  self.addEventListener("message", ({ data }: MessageEvent<Command | Loan>) => {
    if (!("kind" in data)) return onLoan(data);
    // A load keeps the thread busy, which must not hold up the greeting.
    void greeted.then(() => onCommand(data));
  });
  return (reply, transfer) => self.postMessage(reply, { transfer });
}
