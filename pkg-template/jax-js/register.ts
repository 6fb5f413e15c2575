// node --import tensorheap/jax-js/register app.mjs
import { writeSync } from "node:fs";
import Module, { type LoadFnOutput } from "node:module";
import { pathToFileURL } from "node:url";
import { isMainThread } from "node:worker_threads";
import { TensorHeapError } from "../errors.js";
import { isConnected } from "./backend.js";
import { patchLoaded } from "./hooks.js";
import "./index.js";
import { needsPatch, patch, SUPPORTED } from "./patch.js";

type SyncLoadHook = (
  url: string,
  context: object,
  next: (url: string, context: object) => LoadFnOutput,
) => LoadFnOutput;

/** The parts of `node:module` that Node 20's types lack. */
const loader = Module as unknown as {
  registerHooks?(hooks: { load: SyncLoadHook }): void;
  prototype: { _compile(source: string, file: string, ...rest: unknown[]): unknown };
};

/**
 * A module's static imports are all compiled before any of them runs, so importing this file above
 * jax-js is already too late. Only the inspector can list the ES modules that are compiled.
 */
function findCompiledJax(): string | undefined {
  if (!process.features.inspector || process.permission) return undefined;
  const inspector: typeof import("node:inspector") = Module.createRequire(__filename)("inspector");
  const session = new inspector.Session();
  const urls: string[] = [];
  session.connect();
  session.on("Debugger.scriptParsed", ({ params }) => urls.push(params.url));
  session.post("Debugger.enable");
  session.disconnect();
  return urls.find(needsPatch);
}

function installHooks(): void {
  if (loader.registerHooks) {
    loader.registerHooks({ load: (url, context, next) => patchLoaded(url, next(url, context)) });
    return;
  }
  if (!Module.register) {
    throw new TensorHeapError("UNSUPPORTED", "tensorheap/jax-js/register needs Node 20.6 or later");
  }
  // The package's Node build is CommonJS, so it has `__filename`.
  Module.register("./jax-js-hooks.mjs", pathToFileURL(__filename));
  // Those hooks do not see `require`.
  const compile = loader.prototype._compile;
  loader.prototype._compile = function (source, file, ...rest) {
    return compile.call(this, needsPatch(file) ? patch(file, source) : source, file, ...rest);
  };
}

/** An app may have jax-js bundled into it, where no hook can see it. */
function warnIfNeverUsed(): void {
  let startedWorker = false;
  // A tick later, the hooks' own thread has been announced.
  process.nextTick(() => process.once("worker", () => (startedWorker = true)));
  process.on("exit", (status) => {
    if (status !== 0 || startedWorker || isConnected()) return;
    const warning =
      "tensorheap/jax-js/register: this process never loaded @jax-js/jax, so nothing was pooled. " +
      `A bundled copy needs tensorheap/jax-js/plugin. The adapter supports ${SUPPORTED}.\n`;
    writeSync(process.stderr.fd, warning);
  });
}

const compiled = findCompiledJax();
if (compiled !== undefined) {
  throw new TensorHeapError(
    "UNSUPPORTED",
    `jax-js was loaded before tensorheap/jax-js/register (${compiled}), and cannot be put on a ` +
      "pool any more. Start Node with `--import tensorheap/jax-js/register`, or load jax-js " +
      "afterwards with `await import()`",
  );
}
installHooks();
if (isMainThread) warnIfNeverUsed();
