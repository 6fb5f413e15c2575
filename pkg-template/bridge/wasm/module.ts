import { initSync, reserveStack } from "#glue";
import { TensorHeapError } from "../../base/errors.js";
import { bindQuickCalls } from "./quick.js";

/** The bytes of `tensorheap.wasm`, or that file compiled. */
export type WasmSource = ArrayBuffer | ArrayBufferView | WebAssembly.Module;

const START_STACK_WORDS = 8192;
const EMPTY_MODULE = [0, 0x61, 0x73, 0x6d, 1, 0, 0, 0];

let fallback: (() => WasmSource) | undefined;
let started = false;
/** What the planner may start from, best first. */
const plannerSources: {
  compiled?: WebAssembly.Module;
  inlined?: () => WasmSource;
  givenLate?: WasmSource;
} = {};

/** Names the module to start on first use, so that importing the package costs no compilation. */
export function startLazilyWith(source: () => WasmSource): void {
  fallback = source;
}

/** The same for the planner. */
export function planLazilyWith(source: () => WasmSource): void {
  plannerSources.inlined = source;
}

/** Starts the bookkeeping module from the caller's bytes or module. Later calls do nothing. */
export function init(source: WasmSource): void {
  // If the main entry started the pools, a bundler may have left its planner out.
  if (started) plannerSources.givenLate ??= source;
  else plannerSources.compiled = start(source);
}

function start(source: WasmSource): WebAssembly.Module {
  const module = compile(source);
  starting(() => bindQuickCalls(initSync({ module })));
  started = true;
  return module;
}

function compile(source: WasmSource): WebAssembly.Module {
  if (source instanceof WebAssembly.Module) return source;
  return starting(() => new WebAssembly.Module(source as ArrayBuffer));
}

/** A module that has the planner. */
export function plannerModule(): WebAssembly.Module {
  const { compiled, inlined, givenLate } = plannerSources;
  return (plannerSources.compiled = compiled ?? compile(inlined?.() ?? givenLate ?? noModule()));
}

/** Runs a step of starting a module, and explains its failure. */
export function starting<T>(step: () => T): T {
  // The glue would stay half started after a stack overflow, so one must come here or not at all.
  Reflect.apply(Boolean, undefined, new Array(START_STACK_WORDS));
  try {
    return step();
  } catch (cause) {
    throw cannotStart(cause);
  }
}

function cannotStart(cause: unknown): TensorHeapError {
  const why = String(cause);
  if (fallback === undefined && canCompile()) {
    const message = `init() needs the bytes of tensorheap/tensorheap.wasm, or that file compiled: ${why}`;
    return new TensorHeapError("INVALID_ARGUMENT", message, { cause });
  }
  const advice = canCompile()
    ? ""
    : "\nA Content-Security-Policy must have 'wasm-unsafe-eval' in its script-src." +
      (/Content.Security.Policy|CSP/i.test(why)
        ? ""
        : " On a host that runs only precompiled modules, give one to init() of tensorheap/slim.");
  const message = `could not start the WebAssembly module: ${why}${advice}`;
  return new TensorHeapError("UNSUPPORTED", message, { cause });
}

function canCompile(): boolean {
  try {
    return Boolean(new WebAssembly.Instance(new WebAssembly.Module(new Uint8Array(EMPTY_MODULE))));
  } catch {
    return false;
  }
}

/**
 * The stack that must be left, in the 16 KiB frames of `src/bindings/stack.rs`. A call needs little
 * itself, but V8 wants 40 KiB to compile a function that has not run lately, such as one that the
 * module calls. Each level covers the one before it, so what follows a step cannot overflow either.
 */
export const FRAMES = { call: 3, change: 4, steps: 5, session: 6 };

/** Starts the module, and leaves the stack for a call. Precedes each call that has no pool. */
export function ensureStarted(): void {
  if (!started) start(fallback?.() ?? noModule());
  reserveStack(FRAMES.steps);
}

function noModule(): never {
  throw new TensorHeapError(
    "UNSUPPORTED",
    "tensorheap/slim has no module yet: call init() with the bytes of tensorheap/tensorheap.wasm first",
  );
}
