import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { ROOT } from "../support/toolchain.mjs";

const FOLDER = `${ROOT}/examples/planned-minilm`;
const outputOf = (script) =>
  execFileSync(process.execPath, ["--import", "tsx", `${FOLDER}/${script}`], {
    cwd: ROOT,
    encoding: "utf8",
  });

test("the stored graph of MiniLM is what the script makes of the real model", () => {
  assert.equal(outputOf("describe.ts"), readFileSync(`${FOLDER}/minilm.json`, "utf8"));
});

test("the example plans it for every length", () => {
  assert.match(outputOf("main.ts"), /optimal at 512 of 512 lengths[^]*512 tokens: 14\.25 MiB/);
});
