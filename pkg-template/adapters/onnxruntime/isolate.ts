/** Starts a model's worker. Node's build has `isolate.node.ts` in this one's place. */
import { TensorHeapError } from "../../base/errors.js";
import { absoluteUrl } from "../../io/locations.js";
import type { Loan } from "./compiled.js";
import type { Greeting, Isolate, Listener, Reply } from "./protocol.js";

/** Firefox sends no event when a worker's script has an import that cannot be resolved. */
const START_TIMEOUT_MS = 60_000;

/**
 * Bundlers look for exactly this form. Each name is both a relative path and an export of the
 * package: the dev servers of Vite 6 and 7 move this code to a folder where only the second holds.
 */
const startBundled = (hasOwnOrt: boolean): Worker =>
  hasOwnOrt
    ? new Worker(new URL("tensorheap/onnxruntime-worker.js", import.meta.url), { type: "module" })
    : new Worker(new URL("tensorheap/onnxruntime-bundled-worker.js", import.meta.url), {
        type: "module",
      });

/** A bundler that has built the workers has replaced their names. */
const isBundled = (): boolean => !/["'`]tensorheap\//.test(String(startBundled));

function startUnbundled(): Worker {
  const [script, here] = ["tensorheap/onnxruntime-worker.js", import.meta.url];
  const url = new URL(script, here);
  if (url.origin === location.origin) return new Worker(url, { type: "module" });
  // A worker's own script must be of the page's origin, but it may import one from a CDN.
  const shim = URL.createObjectURL(new Blob([`import "${url}";`], { type: "text/javascript" }));
  try {
    return new Worker(shim, { type: "module" });
  } finally {
    URL.revokeObjectURL(shim);
  }
}

/** Undefined stands for the copy that the app's bundler has put in the worker. */
export function locateOrt(url: string | URL | undefined): string | undefined {
  if (url) return absoluteUrl(url);
  if (isBundled()) return undefined;
  throw new TensorHeapError(
    "WORKER_FAILED",
    "neither Vite nor webpack has put ORT in the model's worker; pass ortUrl",
  );
}

/** The workers that have not been stopped, each with the ORT that it runs. */
const running = new Map<Worker, string | undefined>();

function arrangeLoan(borrower: Worker, ortUrl: string | undefined): void {
  const [lender] = [...running].find(([, url]) => url === ortUrl) ?? [];
  running.set(borrower, ortUrl);
  if (!lender) return;
  const { port1, port2 } = new MessageChannel();
  lender.postMessage({ lendTo: port1 } satisfies Loan, [port1]);
  borrower.postMessage({ borrowFrom: port2 } satisfies Loan, [port2]);
}

export function startIsolate(
  ortUrl: string | undefined,
  _descriptors: number[],
  { onReply, onDeath }: Listener,
): Isolate {
  if (typeof Worker !== "function") {
    throw new TensorHeapError(
      "UNSUPPORTED",
      "openModel needs workers, which cannot be started here",
    );
  }
  const worker = isBundled() ? startBundled(ortUrl !== undefined) : startUnbundled();
  arrangeLoan(worker, ortUrl);
  const notLoaded = "its script did not load";
  const timer = setTimeout(onDeath, START_TIMEOUT_MS, notLoaded);
  worker.onmessage = ({ data }: MessageEvent<Greeting | Reply>) => {
    if (!("lock" in data)) return onReply(data);
    clearTimeout(timer);
    if (data.lock) void navigator.locks.request(data.lock, () => onDeath("it was ended"));
  };
  worker.onmessageerror = () => onDeath("its reply could not be read");
  worker.onerror = (event) => {
    event.preventDefault();
    onDeath(event.message || notLoaded);
  };
  return {
    send: (command, transfer) => worker.postMessage(command, transfer),
    async stop() {
      clearTimeout(timer);
      running.delete(worker);
      worker.terminate();
    },
  };
}
