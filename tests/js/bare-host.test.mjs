// A `vm` context has the language and `WebAssembly`, and not even `Symbol.dispose` in Node 20.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { runInNewContext } from "node:vm";
import { buildSync } from "esbuild";
import { ROOT } from "../../scripts/setup/commands.mjs";
import { EXPECTED } from "../support/bare-host.js";

const WASM = readFileSync(`${ROOT}/pkg/tensorheap.wasm`);

async function tourOf(entry, options) {
  const contents = `import * as api from "./pkg/${entry}";
    import { tour } from "./tests/support/bare-host.js";
    api.init?.(wasm);
    globalThis.seen = tour(api);`;
  const stdin = { contents, resolveDir: ROOT };
  const bundled = buildSync({ stdin, bundle: true, write: false, logLevel: "error" });
  const globals = { wasm: WASM };
  runInNewContext(`delete globalThis.console; ${bundled.outputFiles[0].text}`, globals, options);
  return { ...(await globals.seen) };
}

for (const entry of ["esm/index.js", "esm/slim.js", "node/index.cjs"]) {
  test(`${entry} needs no global beyond the language`, async () => {
    assert.deepEqual(await tourOf(entry), EXPECTED);
  });

  test(`${entry} says what to do where WebAssembly may not be compiled`, async () => {
    const message = /'wasm-unsafe-eval'.*precompiled/;
    const forbidden = { contextCodeGeneration: { wasm: false } };
    await assert.rejects(tourOf(entry, forbidden), { code: "UNSUPPORTED", message });
  });
}
