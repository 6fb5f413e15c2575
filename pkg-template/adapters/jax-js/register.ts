// node --import tensorheap/jax-js/register app.mjs
import { writeSync } from "node:fs";
import Module, { type LoadFnOutput } from "node:module";
import { pathToFileURL } from "node:url";
import { isMainThread } from "node:worker_threads";
import { TensorHeapError } from "../../base/errors.js";
import { isConnected } from "./backend.js";
import { patchLoaded } from "./hooks.js";
import "./bridge.js";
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

/**
 * Before these releases, a `load` hook given to `registerHooks` kills the app if another loader is
 * registered, and takes `require.cache` from CommonJS that ESM imports (nodejs/node#57327).
 */
function hasSoundSyncHooks(): boolean {
  const [major, minor, fix] = process.versions.node.split(".").map(Number);
  const isAtLeast = (leastMinor: number, leastFix: number) =>
    minor > leastMinor || (minor === leastMinor && fix >= leastFix);
  if (major === 22) return isAtLeast(22, 3);
  if (major === 24) return isAtLeast(11, 1);
  return major === 25 ? isAtLeast(1, 0) : major > 25;
}

function installHooks(): void {
  if (loader.registerHooks && hasSoundSyncHooks()) {
    loader.registerHooks({ load: (url, context, next) => patchLoaded(url, next(url, context)) });
  } else if (Module.register) {
    // The package's Node build is CommonJS, so it has `__filename`. Node takes a URL object only
    // from 20.8.
    Module.register("./jax-js-hooks.mjs", pathToFileURL(__filename).href);
  } else {
    throw new TensorHeapError("UNSUPPORTED", "tensorheap/jax-js/register needs Node 20.6 or later");
  }
  // The hooks of `Module.register` do not see `require`, and no hook does when tsx reads the file.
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

if (process.versions.bun) {
  throw new TensorHeapError(
    "UNSUPPORTED",
    "tensorheap/jax-js/register needs Node's module hooks, which Bun lacks. Run the app with " +
      "Node, or bundle it with tensorheap/jax-js/plugin",
  );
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
