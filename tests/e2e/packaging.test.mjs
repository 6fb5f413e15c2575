// The packed tarball, installed outside the checkout, in each setting that users have.
import assert from "node:assert/strict";
import * as fs from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { after, describe, test } from "node:test";
import { promisify } from "node:util";
import { gzipSync } from "node:zlib";
import * as vite from "vite";
import { EXERCISED, project, run } from "../packaging/project.mjs";
import { browserMissing, launchChromium } from "../support/browsers.mjs";
import { serve } from "../support/server.mjs";
import { currentNode, installExample, ROOT } from "../support/toolchain.mjs";

const app = project("app", "types");
const [packed] = JSON.parse(run(ROOT, "npm", ["pack", "--json", `--pack-destination=${app}`]));
const tarball = join(app, packed.filename);
run(app, "npm", ["install", "--offline", "--no-audit", "--no-fund", tarball]);

const installed = (path) => fs.readFileSync(join(app, "node_modules/tensorheap", path));
const tool = (name) => join(ROOT, "node_modules/.bin", name);

describe("the tarball", () => {
  test("holds the built package, its manual and its licences, and brings no other package", () => {
    const paths = packed.files.map(({ path }) => path);
    assert.ok(paths.includes("docs/javascript.md"));
    const outside = paths.filter((path) => !/^(pkg|docs)\//.test(path));
    assert.deepEqual(outside.sort(), [
      "LICENSE-APACHE",
      "LICENSE-MIT",
      "README.md",
      "package.json",
    ]);
    const packages = fs.readdirSync(join(app, "node_modules")).filter((name) => name[0] !== ".");
    assert.deepEqual(packages, ["tensorheap"]);
    assert.ok(installed("pkg/viewer/index.html").length > 0);
  });

  test("has at most 80 KiB of gzipped wasm", (t) => {
    const wasm = installed("pkg/tensorheap.wasm");
    const { length } = gzipSync(wasm);
    t.diagnostic(`${wasm.length} bytes, ${length} gzipped`);
    assert.ok(length <= 80 * 1024, `${length} bytes`);
  });

  test("passes publint", () => run(ROOT, tool("publint"), ["run", "--strict", tarball]));

  test("passes are-the-types-wrong", () => run(ROOT, tool("attw"), [tarball]));

  test("installs the command", () => {
    fs.writeFileSync(join(app, "buffers.csv"), "id,lower,upper,size\na,0,2,8\nb,2,4,8\n");
    const command = join(app, "node_modules/.bin/tensorheap");
    assert.equal(run(app, command, ["--version"]).trim(), packed.version);
    assert.match(run(app, command, ["plan", "buffers.csv"]), /^a,0,2,8,0\r?\nb,2,4,8,0\s*$/m);
  });
});

for (const [name, node] of [
  ["this Node", process.execPath],
  ["a current Node", currentNode()],
]) {
  describe(name, { skip: !node && "install micromamba or pixi, to have it fetched" }, () => {
    for (const script of fs.readdirSync(app).filter((file) => file.startsWith("node-"))) {
      test(script, () => assert.deepEqual(JSON.parse(run(app, node, [script])), EXERCISED));
    }
  });
}

describe("the types", () => {
  for (const copy of ["use.mts", "use.cts"]) fs.copyFileSync(join(app, "use.ts"), join(app, copy));
  const STRICT = {
    strict: true,
    exactOptionalPropertyTypes: true,
    noUncheckedIndexedAccess: true,
    skipDefaultLibCheck: true,
    noEmit: true,
    target: "es2022",
    types: [],
  };
  const nodeTypes = { types: ["node"], typeRoots: [join(ROOT, "node_modules/@types")] };
  const SETTINGS = {
    "for a bundler": [["use.ts"], { module: "preserve", lib: ["es2022", "dom"] }],
    "for Node": [["use.mts", "use.cts"], { module: "node16", lib: ["es2022"], ...nodeTypes }],
    "with `using`": [["using.mts"], { module: "nodenext", lib: ["esnext", "webworker"] }],
  };
  for (const [name, [files, options]] of Object.entries(SETTINGS)) {
    test(`compile ${name}`, (t) => {
      const config = join(app, "tsconfig.json");
      fs.writeFileSync(
        config,
        JSON.stringify({ files, compilerOptions: { ...STRICT, ...options } }),
      );
      t.after(() => fs.rmSync(config));
      run(app, tool("tsc"), []);
    });
  }
});

describe("Chromium", { skip: browserMissing("chromium") }, () => {
  let launched;
  after(async () => (await launched)?.close());

  async function reportAt(url) {
    const page = await (await (launched ??= launchChromium())).newPage();
    const errors = [];
    page.on("pageerror", (error) => errors.push(error));
    await page.goto(url);
    const report = await page.evaluate(() => globalThis.report);
    await page.close();
    assert.deepEqual(errors, []);
    return report;
  }

  async function reportFrom(folder, page) {
    const server = await serve({ folder });
    return reportAt(`${server.url}/${page}`).finally(server.close);
  }

  /** The page, a worker, a worker on tensorheap/slim, and whether the entries share classes. */
  const BUNDLED = [EXERCISED, EXERCISED, EXERCISED, true];

  test("a plain module script and its worker", async () => {
    assert.deepEqual(await reportFrom(app, "plain.html"), [EXERCISED, EXERCISED]);
  });

  test("Vite's dev server", async (t) => {
    const server = { host: "127.0.0.1", port: 0 };
    const dev = await vite.createServer({ root: app, logLevel: "error", server });
    t.after(() => dev.close());
    await dev.listen();
    assert.deepEqual(await reportAt(dev.resolvedUrls.local[0]), BUNDLED);
  });

  test("Vite's build", async () => {
    await vite.build({ root: app, logLevel: "error" });
    assert.deepEqual(await reportFrom(join(app, "dist"), "index.html"), BUNDLED);
  });

  test("webpack", async () => {
    const require = createRequire(join(installExample("tests/packaging"), "package.json"));
    const output = { path: join(app, "dist"), clean: true };
    const stats = await promisify(require("webpack"))({ mode: "production", context: app, output });
    const { errors, warnings } = stats.compilation;
    const isAdvice = ({ message }) => /size limit|performance recommendations/.test(message);
    assert.deepEqual([...errors, ...warnings.filter((w) => !isAdvice(w))].map(String), []);
    assert.deepEqual(await reportFrom(app, "webpack.html"), BUNDLED);
  });
});
