// The bundler plugin, on the app in jax-js-app/, installed as a user's project would be.
import assert from "node:assert/strict";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { nodeResolve } from "@rollup/plugin-node-resolve";
import { rollup } from "rollup";
import { tensorheapJax } from "tensorheap/jax-js/plugin";
import * as vite from "vite";
import { browserMissing, launchChromium, runInPage } from "../support/browsers.mjs";
import { modelFiles } from "../support/jax-js-model.mjs";
import { ISOLATION_HEADERS, serve } from "../support/server.mjs";
import { ROOT } from "../support/toolchain.mjs";

const skip = browserMissing("chromium");
const MODEL_FILES = Object.entries({
  ...modelFiles({ external: true }),
  "whole.onnx": modelFiles()["model.onnx"],
});

/** Packages are copied, not linked: Vite pre-bundles only what lies in node_modules. */
function project(t) {
  const root = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), "tensorheap-vite-")));
  t.after(() => fs.rmSync(root, { recursive: true, maxRetries: 3 }));
  const copy = (from, to) => fs.cpSync(join(ROOT, from), join(root, to), { recursive: true });
  copy("tests/browser/jax-js-app", ".");
  for (const name of ["@jax-js", "@bufbuild/protobuf", "onnx-buf"]) {
    copy(`node_modules/${name}`, `node_modules/${name}`);
  }
  fs.mkdirSync(join(root, "public"));
  for (const [name, bytes] of MODEL_FILES) fs.writeFileSync(join(root, "public", name), bytes);
  for (const part of ["package.json", "pkg"]) copy(part, `node_modules/tensorheap/${part}`);
  fs.writeFileSync(join(root, "package.json"), '{ "type": "module" }');
  return root;
}

const expected = (isolated) => ({
  oneCopy: true,
  shared: isolated,
  chainBuffers: 2,
  products: [[512], [1024], [1536]],
  heldByWorkers: isolated,
  bystanderIntact: true,
  pooled: true,
  liveBytes: 0,
});

async function assertPooled(url, isolated) {
  const browser = await launchChromium();
  try {
    const page = await browser.newPage();
    const errors = [];
    page.on("pageerror", (error) => errors.push(error));
    await page.goto(url);
    const reports = await page.evaluate(() => globalThis.reports);
    const mapped = await page.evaluate(() => globalThis.mappedReports);
    assert.deepEqual(errors, []);
    const right = { isRight: true, readsRows: true, evicts: true, leftBytes: 0 };
    // Only a worker can read a stored file synchronously.
    assert.deepEqual(mapped, [
      { ...right, synchronously: "UNSUPPORTED" },
      { ...right, synchronously: "right" },
    ]);
    assert.deepEqual(reports, [expected(isolated), expected(isolated)]);
  } finally {
    await browser.close();
  }
}

async function assertPooledInDev(root, isolated, config) {
  const server = { host: "127.0.0.1", port: 0, headers: isolated ? ISOLATION_HEADERS : {} };
  const dev = await vite.createServer({ root, logLevel: "error", server, ...config });
  try {
    await dev.listen();
    await assertPooled(dev.resolvedUrls.local[0], isolated);
  } finally {
    await dev.close();
  }
}

for (const isolated of [false, true]) {
  const setting = `${isolated ? "with" : "without"} cross-origin isolation`;

  test(`Vite's dev server pools a page and its worker, ${setting}`, { skip }, (t) =>
    assertPooledInDev(project(t), isolated),
  );

  test(`Vite's build pools a page and its worker, ${setting}`, { skip }, async (t) => {
    const root = project(t);
    await vite.build({ root, logLevel: "error" });
    const server = await serve({ folder: join(root, "dist"), isolated });
    t.after(server.close);
    await assertPooled(server.url, isolated);
  });
}

for (const format of ["module", "commonjs"]) {
  test(`a pre-bundled ${format} dependency gets the pooled jax-js`, { skip }, async (t) => {
    const root = project(t);
    const library = join(root, "node_modules/library");
    const source = {
      module: 'export { numpy } from "@jax-js/jax";',
      commonjs: 'exports.numpy = require("@jax-js/jax").numpy;',
    };
    fs.mkdirSync(library);
    fs.writeFileSync(join(library, "package.json"), JSON.stringify({ type: format }));
    fs.writeFileSync(join(library, "index.js"), source[format]);
    const work = join(root, "work.js");
    fs.writeFileSync(work, fs.readFileSync(work, "utf8").replace("@jax-js/jax", "library"));

    const include = ["library", "@jax-js/jax", "library > @jax-js/jax"];
    await assertPooledInDev(root, false, { optimizeDeps: { include } });
    assert.ok(fs.existsSync(join(root, "node_modules/.vite/deps/library.js")));

    await vite.build({ root, logLevel: "error" });
    const server = await serve({ folder: join(root, "dist") });
    t.after(server.close);
    await assertPooled(server.url, false);
  });
}

/** Bundles a module with Rollup, and returns what its default export gives in a page. */
async function runRolledUp(t, source, isolated) {
  const root = project(t);
  const input = join(root, "entry.js");
  fs.writeFileSync(input, source);
  const plugins = [tensorheapJax(), nodeResolve({ browser: true, rootDir: root })];
  const bundle = await rollup({ input, plugins });
  await bundle.write({ dir: join(root, "dist") });
  return runInPage("/entry.js", { folder: join(root, "dist"), isolated });
}

test("Rollup pools jax-js", { skip }, async (t) => {
  const source = 'export { report as default } from "./work.js";';
  assert.deepEqual(await runRolledUp(t, source, false), expected(false));
});

test("on workers, whichever placement fails, reads are right or fail", { skip }, async (t) => {
  const source = `import { failEachPlacement } from "./failures.js";
    export default async () => ({ crossOriginIsolated, ...(await failEachPlacement((a) => a.data())) });`;
  const { crossOriginIsolated, placementCount, faults } = await runRolledUp(t, source, true);
  assert.deepEqual(faults, []);
  assert.ok(crossOriginIsolated && placementCount > 10);
});

test("a build with an unknown jax-js fails, and names the supported version", async (t) => {
  const root = project(t);
  const dist = join(root, "node_modules/@jax-js/jax/dist");
  for (const path of fs.readdirSync(dist).map((name) => join(dist, name))) {
    fs.writeFileSync(path, fs.readFileSync(path, "utf8").replaceAll("WasmAllocator", "Arena"));
  }
  await assert.rejects(vite.build({ root, logLevel: "silent" }), /supports @jax-js\/jax 0\.1\.25/);
});

test("a build that leaves jax-js out gets a warning", async (t) => {
  const warnings = [];
  await rollup({
    input: join(project(t), "work.js"),
    external: [/jax/, "tensorheap"],
    plugins: [tensorheapJax()],
    onwarn: ({ message }) => warnings.push(message),
  }).then((bundle) => bundle.generate({}));
  assert.match(warnings.join(), /nothing is pooled/);
});
