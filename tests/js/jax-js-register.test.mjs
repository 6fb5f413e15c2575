// However an app loads jax-js, it ends up on the pool or is told why not.
import assert from "node:assert/strict";
import * as fs from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import {
  IMPORTS,
  prints,
  project,
  REGISTER,
  RENT,
  REPORT,
  REQUIRES,
} from "../support/jax-js-project.mjs";

function assertFails({ status, stderr }, pattern) {
  assert.notEqual(status, 0);
  assert.match(stderr, pattern);
}

test("import and require are pooled, by --import or --require", (t) => {
  const { run } = project(t);
  for (const flags of [REGISTER, ["--require", REGISTER[1]]]) {
    assert.deepEqual(run("app.mjs", IMPORTS + REPORT, flags), prints("4000"));
    assert.deepEqual(run("app.cjs", REQUIRES + REPORT, flags), prints("4000"));
  }
});

test("an app that loads both builds of jax-js has one pool", (t) => {
  const source = `${REQUIRES} ${RENT} import("@jax-js/jax").then(({ numpy: np }) => { ${REPORT} });`;
  assert.deepEqual(project(t).run("app.cjs", source), prints("8000"));
});

test("a worker has a pool of its own", (t) => {
  const source = `import { isMainThread, Worker } from "node:worker_threads"; ${IMPORTS}
    if (isMainThread) { ${RENT} new Worker(new URL(import.meta.url)); } else { ${REPORT} }`;
  assert.deepEqual(project(t).run("app.mjs", source), prints("4000"));
});

test("registering too late is an error", (t) => {
  const { run } = project(t);
  const [register, jax] = [JSON.stringify(REGISTER[1]), '"@jax-js/jax"'];
  for (const [file, source] of [
    ["above.mjs", `import ${register}; import ${jax};`],
    ["below.mjs", `import ${jax}; import ${register};`],
    ["later.mjs", `await import(${jax}); await import(${register});`],
    ["later.cjs", `require(${jax}); require(${register});`],
  ]) {
    assertFails(run(file, source, []), /jax-js was loaded before tensorheap\/jax-js\/register/);
  }
});

test("without the hook, getPool says how to turn it on", (t) => {
  assertFails(project(t).run("app.mjs", IMPORTS + REPORT, []), /not on a pool.*--import/);
});

for (const text of ["new WasmAllocator(", "super(baseArrayTrace"]) {
  test(`a jax-js without \`${text}\` is refused, with the supported version`, (t) => {
    const { run, editJax } = project(t);
    editJax((source) => source.replace(text, `${text} `));
    assertFails(run("app.mjs", 'import "@jax-js/jax";'), /supports @jax-js\/jax 0\.1\.25/);
    assertFails(run("app.cjs", 'require("@jax-js/jax");'), /supports @jax-js\/jax 0\.1\.25/);
  });
}

test("a jax-js whose backend has moved to another file is refused", (t) => {
  const { run, editJax, dist } = project(t);
  editJax((source) => source.replaceAll("./backend-", "./core-"));
  for (const name of fs.readdirSync(dist)) {
    fs.renameSync(join(dist, name), join(dist, name.replace("backend-", "core-")));
  }
  assertFails(run("app.mjs", 'import "@jax-js/jax";'), /supports @jax-js\/jax 0\.1\.25/);
});

test("an app with jax-js bundled into it gets a warning", (t) => {
  const { run, dist } = project(t);
  fs.cpSync(dist, join(dist, "../../../../vendor"), { recursive: true });
  const { status, stderr } = run("app.cjs", 'require("./vendor/index.cjs");');
  assert.equal(status, 0);
  assert.match(stderr, /nothing was pooled/);
});

test("after the pool is disposed, arrays can be disposed but not made", (t) => {
  const source = `${IMPORTS} import { track } from "tensorheap/jax-js";
    const array = ${RENT}
    track(getPool().session(), () => { ${RENT} });
    getPool().dispose();
    array.dispose();
    try { ${RENT} } catch (error) { process.stdout.write(error.code); }`;
  assert.deepEqual(project(t).run("app.mjs", source), prints("POOL_DISPOSED"));
});
