// The crate as `cargo package` makes it, under a crate of a user's outside the checkout.
import assert from "node:assert/strict";
import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { run, temporaryFolder } from "../packaging/project.mjs";
import { ROOT, rustEnv } from "../support/toolchain.mjs";

const TARGET = "wasm32-unknown-unknown";
const folder = temporaryFolder();
const consumer = join(folder, "consumer");
const env = { ...rustEnv(), CARGO_TARGET_DIR: join(folder, "target") };
const cargo = (cwd, ...args) => run(cwd, "cargo", args, env);

test("cargo package succeeds", () => {
  cargo(ROOT, "package", "--allow-dirty");
  const { packages } = JSON.parse(cargo(ROOT, "metadata", "--no-deps", "--format-version=1"));
  const { version } = packages.find(({ name }) => name === "tensorheap");
  const unpacked = `../target/package/tensorheap-${version}`;
  cpSync(join(ROOT, "tests/packaging/crate/src"), join(consumer, "src"), { recursive: true });
  const manifest = readFileSync(join(ROOT, "tests/packaging/crate/Cargo.toml"), "utf8");
  writeFileSync(join(consumer, "Cargo.toml"), manifest.replace("../../..", unpacked));
});

for (const features of ["", "global"]) {
  test(`a dependent crate exports only its own functions (features: ${features || "none"})`, () => {
    const options = [`--target=${TARGET}`, `--features=${features}`];
    assert.doesNotMatch(cargo(consumer, "tree", ...options), /wasm-bindgen|js-sys|serde/);
    cargo(consumer, "build", ...options);
    const path = join(env.CARGO_TARGET_DIR, TARGET, "debug/consumer.wasm");
    const module = new WebAssembly.Module(readFileSync(path));
    const functions = WebAssembly.Module.exports(module).filter(({ kind }) => kind === "function");
    assert.deepEqual(functions, [{ name: "run", kind: "function" }]);
    assert.deepEqual(WebAssembly.Module.imports(module), []);
    assert.equal(new WebAssembly.Instance(module).exports.run(100_000), 300_000);
  });
}
