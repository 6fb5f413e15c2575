/** Starts a model's process. A worker thread would leave most of its memory in ours. */
import { fork, type ChildProcess } from "node:child_process";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { TensorHeapError } from "../../base/errors.js";
import { pathOf } from "../../io/locations.js";
import type { Isolate, Listener, Reply } from "./protocol.js";

/** `sendFiles` counts on inherited files coming right after these four. */
const STDIO = ["ignore", "inherit", "inherit", "ipc"] as const;

export function locateOrt(url: string | URL | undefined): string | undefined {
  if (url !== undefined) {
    const path = pathOf(url);
    return path === undefined ? String(url) : pathToFileURL(path).href;
  }
  // The package's Node build is CommonJS. If it is linked into the app, its peers are not beside it.
  const paths = [__dirname, dirname(process.argv[1] ?? "."), process.cwd()];
  try {
    return pathToFileURL(createRequire(__filename).resolve("onnxruntime-web", { paths })).href;
  } catch (cause) {
    throw new TensorHeapError(
      "UNSUPPORTED",
      "openModel needs the package onnxruntime-web; install it",
      { cause },
    );
  }
}

function startProcess(descriptors: number[]): ChildProcess {
  try {
    return fork(join(__dirname, "onnxruntime-worker.cjs"), [String(process.pid)], {
      // The app's own flags, such as --inspect or --eval, are not meant for it.
      execArgv: [],
      serialization: "advanced",
      stdio: [...STDIO, ...descriptors],
    });
  } catch (cause) {
    const message = `the model's process could not be started: ${(cause as Error).message}`;
    throw new TensorHeapError("WORKER_FAILED", message, { cause });
  }
}

export function startIsolate(
  _ortUrl: string | undefined,
  descriptors: number[],
  { onReply, onDeath }: Listener,
): Isolate {
  const child = startProcess(descriptors);
  // Node reports some failures of a fork by an event, and leaves a child that has no id.
  const hasStarted = child.pid !== undefined;
  /** Only while an answer is due does it keep our process alive. */
  const setAwaited = (isAwaited: boolean): void => {
    for (const handle of [child, child.channel]) handle?.[isAwaited ? "ref" : "unref"]();
  };
  child.on("message", (message: { tensorheap?: Reply } | null) => {
    // Others write to this line too, such as Node itself under --watch.
    if (!message?.tensorheap) return;
    setAwaited(false);
    onReply(message.tensorheap);
  });
  const gone = new Promise<string>((resolve) => {
    child.on("error", ({ message }) => resolve(message));
    child.on("exit", (status, signal) =>
      resolve(`its process ended with ${signal ?? `status ${status}`}`),
    );
  }).then(onDeath);
  return {
    send(command) {
      if (!hasStarted) return;
      // If the line is broken, the process has ended, and its exit says why.
      child.send(command, () => {});
      setAwaited(true);
    },
    stop() {
      // Without an id, the signal would go to the app's whole process group.
      if (!hasStarted) return gone;
      child.ref();
      child.removeAllListeners("message").kill("SIGKILL");
      return gone;
    },
  };
}
