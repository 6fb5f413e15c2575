// A user's project in a temporary folder, from where nothing of the checkout can be resolved.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { cpSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after } from "node:test";
import { ROOT } from "../support/toolchain.mjs";

/** A new folder, removed when the file's tests have ended. Call it outside any test. */
export function temporaryFolder() {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), "tensorheap-")));
  after(() => rmSync(folder, { recursive: true, maxRetries: 3 }));
  return folder;
}

/** An npm project that holds the files of the named folders beside this one. */
export function project(...parts) {
  const folder = temporaryFolder();
  for (const part of parts)
    cpSync(join(ROOT, "tests/packaging", part), folder, { recursive: true });
  writeFileSync(join(folder, "package.json"), '{ "private": true, "type": "module" }');
  return folder;
}

/** Runs a program that must succeed, and returns what it printed. */
export function run(cwd, program, args, env = process.env) {
  // An npm that runs the tests passes down its project's folder, among other things.
  const own = Object.entries(env).filter(([name]) => !/^npm_config_(local_)?prefix$/i.test(name));
  const options = { cwd, env: Object.fromEntries(own), encoding: "utf8" };
  const { status, error, stdout, stderr } = spawnSync(program, args, options);
  assert.equal(status, 0, `${program} ${args.join(" ")}\n${error ?? stdout + stderr}`);
  return stdout;
}

/** Packs the checkout into the project and installs it there. Returns what `npm pack` says. */
export function installTarball(app) {
  const [packed] = JSON.parse(run(ROOT, "npm", ["pack", "--json", `--pack-destination=${app}`]));
  run(app, "npm", ["install", "--offline", "--no-audit", "--no-fund", join(app, packed.filename)]);
  return packed;
}

/** What app/src/exercise.js gives when all is well. */
export const EXERCISED = { values: [2, 4, 6], planBytes: 128, code: "OUT_OF_MEMORY", liveBytes: 0 };
