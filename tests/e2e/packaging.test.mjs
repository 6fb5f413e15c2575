// The packed tarball, installed outside the checkout, in each setting that users have.
import assert from "node:assert/strict";
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { describe, test } from "node:test";
import { BUNDLERS, reportFrom } from "../packaging/bundlers.mjs";
import { EXERCISED, installTarball, project, run } from "../packaging/project.mjs";
import { browserMissing } from "../support/browsers.mjs";
import { currentNode, otherRuntime, ROOT } from "../support/toolchain.mjs";

const app = project("app", "types");
const packed = installTarball(app);
const tarball = join(app, packed.filename);

const installed = (path) => fs.readFileSync(join(app, "node_modules/tensorheap", path));
const tool = (name) => join(ROOT, "node_modules/.bin", name);

describe("the tarball", () => {
  test("holds the built package, its manual and its licences, and brings no other package", () => {
    const paths = packed.files.map(({ path }) => path);
    assert.ok(paths.includes("docs/guide.md"));
    const outside = paths.filter((path) => !/^(pkg|docs)\//.test(path));
    assert.deepEqual(outside.sort(), [
      "CHANGELOG.md",
      "LICENSE-APACHE",
      "LICENSE-MIT",
      "README.md",
      "package.json",
    ]);
    const packages = fs.readdirSync(join(app, "node_modules")).filter((name) => name[0] !== ".");
    assert.deepEqual(packages, ["tensorheap"]);
    assert.ok(installed("pkg/viewer/index.html").length > 0);
  });

  test("has the notices of the crates and the libraries inside it", () => {
    const notices = (name) => installed(`pkg/${name}.licenses.txt`).toString();
    assert.match(notices("wasm"), /== talc [^=]+==\s+[^=]*Copyright/);
    assert.match(notices("cli"), /== commander [^=]+==\s+[^=]*Copyright/);
    assert.match(notices("viewer"), /== buffer-es6 [^]*== csv-parse /);
  });

  test("has no script that npm would warn of at install", () => {
    const { scripts } = JSON.parse(installed("package.json"));
    for (const name of ["preinstall", "install", "postinstall", "prepare"]) {
      assert.equal(scripts[name], undefined);
    }
  });

  test("holds every file that its manual links to", () => {
    const pages = packed.files.map(({ path }) => path).filter((path) => path.endsWith(".md"));
    const broken = pages.flatMap((page) =>
      [...`${installed(page)}`.matchAll(/\]\((?!https?:)([^)#\s]+)[^)\s]*\)/g)]
        .map(([, link]) => join(dirname(page), link))
        .filter((path) => !packed.files.some((file) => file.path === path))
        .map((path) => `${page}: ${path}`),
    );
    assert.deepEqual(broken, []);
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

process.env.DENO_NO_UPDATE_CHECK = "1";
const SCRIPTS = fs.readdirSync(app).filter((file) => file.startsWith("node-"));
// The others test Node's own loader and threads. Bun 1.3 sometimes crashes as a worker ends.
const BASICS = SCRIPTS.filter((file) => /import|slim/.test(file));
for (const [name, program, scripts, ...flags] of [
  ["this Node", process.execPath, SCRIPTS],
  ["a current Node", currentNode(), SCRIPTS],
  ["Bun", otherRuntime("bun"), BASICS, "--no-install"],
  ["Deno", otherRuntime("deno"), BASICS, "run", "--allow-read", "--cached-only"],
]) {
  describe(name, { skip: !program && "install micromamba or pixi, to have it fetched" }, () => {
    for (const script of scripts) {
      test(script, () =>
        assert.deepEqual(JSON.parse(run(app, program, [...flags, script])), EXERCISED),
      );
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
  /** The page, a worker, a worker on tensorheap/slim, and whether the entries share classes. */
  const BUNDLED = [EXERCISED, EXERCISED, EXERCISED, true];

  test("a plain module script and its worker", async () => {
    assert.deepEqual(await reportFrom(app, "plain.html"), [EXERCISED, EXERCISED]);
  });

  for (const [name, reportOf] of Object.entries(BUNDLERS)) {
    test(name, async () => assert.deepEqual(await reportOf(app), BUNDLED));
  }
});
