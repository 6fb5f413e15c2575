import assert from "node:assert/strict";
import { cpSync, existsSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { globbySync } from "globby";
import { EXERCISED, project, run, temporaryFolder } from "../packaging/project.mjs";
import { ROOT } from "../support/toolchain.mjs";

const [repository, app] = [temporaryFolder(), project("app")];

test("npm install from a git URL builds the package", () => {
  // A repository of the files as they are now, committed or not.
  const ignore = [".git", "**/node_modules", "**/target"];
  for (const file of globbySync("**", { cwd: ROOT, dot: true, gitignore: true, ignore })) {
    cpSync(join(ROOT, file), join(repository, file));
  }
  assert.ok(!existsSync(join(repository, "pkg")));
  // Inside a git hook, these name the checkout.
  const env = Object.fromEntries(Object.entries(process.env).filter(([n]) => !/^GIT_/.test(n)));
  const settings = ["user.name=test", "user.email=", "commit.gpgsign=false"];
  for (const args of [["init"], ["add", "."], ["commit", "--message=test"]]) {
    run(repository, "git", [...settings.flatMap((setting) => ["-c", setting]), ...args], env);
  }

  // Only the crate itself is compiled again in each run.
  env.CARGO_TARGET_DIR = join(ROOT, "target/git-install");
  const url = `git+${pathToFileURL(repository)}`;
  run(app, "npm", ["install", "--prefer-offline", "--no-audit", "--no-fund", url], env);
  assert.deepEqual(JSON.parse(run(app, process.execPath, ["node-require.cjs"])), EXERCISED);
  assert.match(run(app, join(app, "node_modules/.bin/tensorheap"), ["--help"]), /replay/);
  assert.ok(existsSync(join(app, "node_modules/tensorheap/pkg/types/index.d.mts")));
});
