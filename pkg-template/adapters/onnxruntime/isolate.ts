/** Starts a model's worker. Node's build has `isolate.node.ts` in this one's place. */
import { TensorHeapError } from "../../base/errors.js";
import type { Handle } from "../../io/open-file.js";
import { absoluteUrl } from "../../io/locations.js";
import type { Greeting, Isolate, Listener, Reply } from "./protocol.js";

/** Firefox sends no event when a worker's script has an import that cannot be resolved. */
const START_TIMEOUT_MS = 60_000;

const SETUP_ADVICE =
  '. Without a bundler, pass ortUrl. Before Vite 8, add "tensorheap" to optimizeDeps.exclude';

/** Undefined stands for the copy that the app's bundler has put in the worker. */
export function locateOrt(url: string | URL | undefined): string | undefined {
  return url && absoluteUrl(url);
}

export function startIsolate(
  ortUrl: string | undefined,
  handles: Handle[],
  { onReply, onDeath }: Listener,
): Isolate {
  if (typeof Worker !== "function") {
    throw new TensorHeapError(
      "UNSUPPORTED",
      "openModel needs workers, which cannot be started here",
    );
  }
  // Bundlers look for exactly this form.
  const worker = ortUrl
    ? new Worker(new URL("./onnxruntime-worker.js", import.meta.url), { type: "module" })
    : new Worker(new URL("./onnxruntime-bundled-worker.js", import.meta.url), { type: "module" });
  const notLoaded = `its script did not load${ortUrl ? "" : SETUP_ADVICE}`;
  const timer = setTimeout(onDeath, START_TIMEOUT_MS, notLoaded);
  worker.onmessage = ({ data }: MessageEvent<Greeting | Reply>) => {
    if (!("lock" in data)) return onReply(data);
    clearTimeout(timer);
    if (data.lock) void navigator.locks.request(data.lock, () => onDeath("it was ended"));
  };
  worker.onmessageerror = () => onDeath("its reply could not be read");
  worker.onerror = (event) => {
    event.preventDefault();
    onDeath(event.message ?? notLoaded);
  };
  return {
    handles,
    send: (command, transfer) => worker.postMessage(command, transfer),
    async stop() {
      clearTimeout(timer);
      worker.terminate();
    },
  };
}
