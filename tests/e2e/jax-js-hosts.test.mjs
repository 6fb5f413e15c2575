// Turning the adapter on where module loading has its quirks: several Nodes, Bun and Vitest.
import assert from "node:assert/strict";
import * as fs from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import {
  IMPORTS,
  prints,
  project,
  REGISTER,
  REPORT,
  REQUIRES,
} from "../support/jax-js-project.mjs";
import { installExample, otherRuntime } from "../support/toolchain.mjs";

const hosts = join(installExample("tests/jax-js-hosts"), "node_modules");
const TSX = ["--import", pathToFileURL(createRequire(import.meta.url).resolve("tsx")).href];

// The oldest that we claim, two whose `registerHooks` is broken, and the first in which it is not.
for (const version of ["20.6", "22.17", "24.10", "22.22"]) {
  const node = join(hosts, `node-${version}/bin/node`);
  const skip = !fs.existsSync(node) && "these Nodes are installed on Linux x86-64 only";

  test(`Node ${version} is pooled, alone and beside other loaders`, { skip }, (t) => {
    const { folder, run } = project(t);
    const write = (file, source) => fs.writeFileSync(join(folder, file), source);
    write("cached.cjs", 'if (!require.cache) throw new Error("require.cache is lost");');
    write("hooks.mjs", "export const load = (url, context, next) => next(url, context);");
    write("loader.mjs", 'import M from "node:module"; M.register("./hooks.mjs", import.meta.url);');

    const app = `import "./cached.cjs"; ${IMPORTS} ${REPORT}`;
    for (const flags of [[], TSX, ["--import", "./loader.mjs"]]) {
      assert.deepEqual(run("app.mjs", app, [...flags, ...REGISTER], node), prints("4000"));
    }
    assert.deepEqual(
      run("app.cjs", REQUIRES + REPORT, [...TSX, ...REGISTER], node),
      prints("4000"),
    );
  });
}

const bun = otherRuntime("bun");
test("under Bun, register is UNSUPPORTED", { skip: !bun && "install micromamba or pixi" }, (t) => {
  const source = `import("${REGISTER[1]}").catch(({ code }) => process.stdout.write(code));`;
  assert.deepEqual(project(t).run("app.mjs", source, ["--no-install"], bun), prints("UNSUPPORTED"));
});

test("under Vitest, the plugin pools jax-js", (t) => {
  const { folder, run } = project(t);
  fs.copyFileSync(
    new URL("../browser/jax-js-app/vite.config.js", import.meta.url),
    join(folder, "vite.config.mjs"),
  );
  const source = `${IMPORTS} test("pooled", () => { ${REPORT} });`;
  const vitest = [join(hosts, "vitest/vitest.mjs"), "run", "--globals"];
  const { status, stdout, stderr } = run("app.test.mjs", source, vitest);
  assert.equal(status, 0, stderr);
  assert.match(stdout, /4000/);
});
