// The main entry inlines two modules, so that a bundler can leave out the planner's. Both are cut
// from the whole one, which `tensorheap/slim` takes, so one glue fits all three.
import { readFileSync, writeFileSync } from "node:fs";
import binaryen from "binaryen";
import { writeGlueFactory } from "./glue-factory.js";
import { at } from "./layout.js";

const PLANNING = ["planBuffers", "planGraph"];
const PLANNER_CALLS = [...PLANNING, "reserveStack"];

const WHOLE = at("build/wasm/tensorheap_bg.wasm");
/** They never return, and nothing prints the message that they would format. */
const PANICS =
  /^core(\[\w+\])?::(panicking::|slice::index::slice_index_fail|result::unwrap_failed)/;

/** Binaryen's type declarations lack this part of its API. */
const { Function: functions } = binaryen as unknown as {
  Function: {
    getName(one: binaryen.FunctionRef): string;
    setBody(one: binaryen.FunctionRef, body: binaryen.ExpressionRef): void;
  };
};

/**
 * The idle `grow` keeps this from being inlined. A quick call must still have its calls of a panic,
 * since V8 checks the stack at entry only in a function that has a call.
 */
function trap(module: binaryen.Module): binaryen.ExpressionRef {
  const grow = module.drop(module.memory.grow(module.i32.const(0)));
  return module.block(null, [grow, module.unreachable()]);
}

/** Makes the module smaller, and drops its names. */
function shrink(): void {
  const module = binaryen.readBinary(readFileSync(WHOLE));
  for (let index = 0; index < module.getNumFunctions(); index++) {
    const one = module.getFunctionByIndex(index);
    if (PANICS.test(functions.getName(one))) functions.setBody(one, trap(module));
  }
  // src/bindings/stack.rs and the quick calls rely on which functions have frames of their own.
  binaryen.setAlwaysInlineMaxSize(0);
  binaryen.setFlexibleInlineMaxSize(0);
  binaryen.setOneCallerInlineMaxSize(0);
  binaryen.setOptimizeLevel(2);
  binaryen.setShrinkLevel(1);
  module.optimize();
  writeFileSync(WHOLE, module.emitBinary());
  module.dispose();
}

/** Keeps some exports, and what they reach. No function is rewritten. */
function cut(name: string, isKept: (exportName: string) => boolean): void {
  const whole = readFileSync(WHOLE);
  const module = binaryen.readBinary(whole);
  for (const { name } of WebAssembly.Module.exports(new WebAssembly.Module(whole))) {
    if (!isKept(name)) module.removeExport(name);
  }
  module.runPasses(["remove-unused-module-elements"]);
  writeFileSync(at(`build/wasm/${name}.wasm`), module.emitBinary());
  module.dispose();
}

export function splitWasm(): void {
  shrink();
  cut("pool", (name) => !PLANNING.includes(name));
  cut("planner", (name) => PLANNER_CALLS.includes(name) || /^(memory$|__(?!wbg_))/.test(name));
  writeGlueFactory("build/wasm/tensorheap.js", PLANNER_CALLS, "build/wasm/planner.js");
}
