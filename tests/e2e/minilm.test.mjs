// The examples, run as a user runs them, on the real model.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { modelFolder, ROOT } from "../support/toolchain.mjs";

const cwd = mkdtempSync(join(tmpdir(), "tensorheap-start-"));
after(() => rmSync(cwd, { recursive: true }));

const npm = (script, ...args) =>
  spawnSync("npm", ["run", "-s", "--prefix", ROOT, script, "--", ...args], {
    cwd,
    encoding: "utf8",
  });

test("npm start ranks the user's sentences, with the same bits on less memory", async () => {
  const lines = [
    "Interest rates rose again this spring, and the banks expect one more rise before winter.",
    "",
    "A puppy is chasing a ball in the park.",
    "Red \x1b[31m text.",
    "A dog plays outside.",
  ];
  writeFileSync(join(cwd, "lines.txt"), `\ufeff${lines.join("\r\n")}\r\n`);
  const args = ["--model", await modelFolder(), "--file", "lines.txt", "--query", lines[4]];
  const { status, stdout, stderr } = npm("start", ...args, "Boil the pasta.");
  assert.equal(status, 0, stderr);

  const ranking = [...stdout.matchAll(/^ +(-?\d\.\d{3}) +\d+ {2}(.*)$/gm)];
  assert.equal(ranking.length, 5);
  // The query ran alone and its twin ran padded in a batch, so this also checks the mask.
  assert.deepEqual(ranking[0].slice(1), ["1.000", lines[4]]);
  assert.equal(ranking[1][2], lines[2]);
  assert.ok(!stdout.includes("\x1b"));
  assert.match(stdout, /bit-identical/);

  const mib = (pattern) =>
    new RegExp(pattern.replaceAll("#", " +([\\d.]+) MiB")).exec(stdout).slice(1).map(Number);
  const rows = ["Loading# of weights", "alone##", "tensorheap##", "of 16 MiB##"];
  const [[weights], alone, pooled, budgeted] = rows.map(mib);
  assert.ok(budgeted[0] <= 16 && pooled[0] < 0.6 * weights && weights < alone[0], stdout);
  assert.ok(budgeted[0] < budgeted[1] && budgeted[1] < alone[1] && pooled[1] < alone[1], stdout);
});

test("npm start names what is wrong with its input", () => {
  writeFileSync(join(cwd, "utf16.txt"), Buffer.from("\ufeffHello", "utf16le"));
  for (const [args, message] of [
    [["--model", "nowhere"], /nowhere is not a copy of .*tokenizer\.json/],
    [["--file", "utf16.txt"], /utf16\.txt is not UTF-8/],
    [[" "], /no sentences/],
    [["--max-mib", "0"], /whole number from 1/],
  ]) {
    const { status, stderr } = npm("start", ...args);
    assert.equal(status, 1);
    assert.match(stderr, message);
    assert.doesNotMatch(stderr, /^ +at /m);
  }
});

test("the Rust kernel computes attention in a pool's memory", () => {
  const { status, stdout, stderr } = npm("example:kernel");
  assert.equal(status, 0, stderr);
  assert.equal(stdout.match(/agrees/g).length, 5);
  assert.match(stdout, /live now 0 B/);
});
