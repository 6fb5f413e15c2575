// The planner has a module of its own in the main entry, and shares one in tensorheap/slim.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { runInNewContext } from "node:vm";
import { gzipSync } from "node:zlib";
import { buildSync } from "esbuild";
import { rollup } from "rollup";
import { ROOT } from "../../scripts/setup/commands.mjs";

const [MAIN, SLIM] = ["index", "slim"].map((name) => JSON.stringify(`${ROOT}/pkg/esm/${name}.js`));
const WASM = readFileSync(`${ROOT}/pkg/tensorheap.wasm`);
const PLAN = readFileSync(`${ROOT}/tests/samples/plan-v2.json`, "utf8");
const ONE = "[{ lower: 0, upper: 1, size: 100 }]";

function withEsbuild(contents) {
  const stdin = { contents, resolveDir: ROOT };
  return buildSync({ stdin, bundle: true, minify: true, write: false }).outputFiles[0].text;
}

async function withRollup(contents) {
  const app = {
    resolveId: (id) => (id === "app" ? id : null),
    load: (id) => (id === "app" ? contents : null),
  };
  const bundle = await rollup({ input: "app", plugins: [app] });
  return (await bundle.generate({ format: "iife" })).output[0].code;
}

const INLINED_MODULE = /"[(-~]{50000,}"/g;
const modulesIn = (code) => code.match(INLINED_MODULE)?.length ?? 0;

function resultOf(code) {
  const globals = { wasm: WASM };
  runInNewContext(code, globals);
  return globals.result;
}

test("an app that binds plans but makes none is bundled without the planner", async (t) => {
  const apps = [
    ["createPool", `createPool().root.bind(${PLAN}).byteLength`, 768, 1],
    ["createPool, plan", `createPool().root.bind(plan(${ONE})).byteLength`, 128, 2],
  ];
  for (const [names, expression, result, modules] of apps) {
    const source = `import { ${names} } from ${MAIN}; globalThis.result = ${expression};`;
    const small = withEsbuild(source);
    t.diagnostic(`${names}: ${gzipSync(small).length} bytes, minified and gzipped`);
    for (const code of [small, await withRollup(source)]) {
      assert.deepEqual([resultOf(code), modulesIn(code)], [result, modules]);
    }
  }
});

test("createPool, bundled and gzipped, is at most 125 KiB", () => {
  const code = withEsbuild(`import { createPool } from ${MAIN}; globalThis.pool = createPool();`);
  assert.ok(gzipSync(code).length <= 125 * 1024, `${gzipSync(code).length} bytes`);
});

test("the entries mix: whichever started, init's module serves the planner", () => {
  const imports = `import * as main from ${MAIN}; import * as slim from ${SLIM};`;
  const run = (steps) => resultOf(withEsbuild(`${imports} ${steps}`));
  const planWith = (entry) => `globalThis.result = ${entry}.plan(${ONE}).size;`;
  assert.equal(run(`main.createPool(); slim.init(wasm); ${planWith("slim")}`), 128);
  assert.equal(run(`main.createPool(); slim.init("ignored"); ${planWith("main")}`), 128);
  assert.equal(run(`globalThis.result = main.plan === slim.plan;`), true);
  assert.throws(() => run(planWith("slim")), { code: "UNSUPPORTED" });
  // The inlined bytes are spoilt, so only the caller's module can serve.
  const spoilt = withEsbuild(`${imports} slim.init(wasm); ${planWith("main")}`);
  assert.equal(resultOf(spoilt.replaceAll(INLINED_MODULE, '"spoilt"')), 128);
});
