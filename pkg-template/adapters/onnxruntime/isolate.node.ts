/** Starts a model's process. A worker thread would leave most of its memory in ours. */
import { fork } from "node:child_process";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { TensorHeapError } from "../../base/errors.js";
import { pathOf } from "../../io/files.js";
import type { Handle } from "../../io/open-file.js";
import type { Isolate, Listener, Reply } from "./protocol.js";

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

export function startIsolate(
  _ortUrl: string | undefined,
  handles: Handle[],
  { onReply, onDeath }: Listener,
): Isolate {
  const files = handles as Exclude<Handle, Blob>[];
  const child = fork(join(__dirname, "onnxruntime-worker.cjs"), {
    // The app's own flags, such as --inspect or --eval, are not meant for it.
    execArgv: [],
    serialization: "advanced",
    stdio: [...STDIO, ...files.map(({ descriptor }) => descriptor)],
  });
  /** Only while an answer is due does it keep our process alive. */
  const setAwaited = (isAwaited: boolean): void => {
    for (const handle of [child, child.channel]) handle?.[isAwaited ? "ref" : "unref"]();
  };
  child.on("message", (reply: Reply) => {
    setAwaited(false);
    onReply(reply);
  });
  const gone = new Promise<string>((resolve) => {
    child.on("error", ({ message }) => resolve(message));
    child.on("exit", (status, signal) =>
      resolve(`its process ended with ${signal ?? `status ${status}`}`),
    );
  }).then(onDeath);
  return {
    handles: files.map((file, index) => ({ ...file, descriptor: STDIO.length + index })),
    send(command) {
      // If the line is broken, the process has ended, and its exit says why.
      child.send(command, () => {});
      setAwaited(true);
    },
    stop() {
      child.ref();
      child.removeAllListeners("message").kill("SIGKILL");
      return gone;
    },
  };
}
