// A machine that has only built uses scripts/glue, and one that has run the wasm tests the real command.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { test } from "node:test";
import { which } from "../../scripts/setup/commands.mjs";
import { glueDriver, WASM_TARGET, wasmTestEnv } from "../../scripts/setup/toolchain.mjs";
import { ROOT } from "../support/toolchain.mjs";

test("the small driver writes the same files as wasm-bindgen's own command", (t) => {
  const target = resolve(ROOT, process.env.CARGO_TARGET_DIR ?? "target");
  const compiled = join(target, WASM_TARGET, "release/tensorheap.wasm");
  const flags = ["--target=web", "--omit-default-module-path", "--remove-producers-section"];
  const [ours, theirs] = [glueDriver(), which("wasm-bindgen", wasmTestEnv())].map((program) => {
    const folder = mkdtempSync(join(tmpdir(), "tensorheap-glue-"));
    t.after(() => rmSync(folder, { recursive: true }));
    execFileSync(program, [...flags, `--out-dir=${folder}`, compiled]);
    return new Map(readdirSync(folder).map((name) => [name, readFileSync(join(folder, name))]));
  });
  assert.ok(theirs.has("tensorheap_bg.wasm"));
  assert.deepEqual([...ours.keys()], [...theirs.keys()]);
  for (const [name, bytes] of theirs) assert.ok(bytes.equals(ours.get(name)), name);
});
