import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { tsImport } from "tsx/esm/api";
import { ROOT } from "../support/toolchain.mjs";

const { apiReports } = await tsImport("../../api/reports.ts", import.meta.url);
const reports = apiReports();
const ADVICE = "If the change is meant, run: npm run api";

test("api/ has a report for each entry of the package, and no other", () => {
  const committed = readdirSync(join(ROOT, "api")).filter((file) => file.endsWith(".api.md"));
  assert.deepEqual(committed.sort(), reports.map(({ file }) => file).sort(), ADVICE);
});

for (const { entry, file, text } of reports) {
  test(`${entry} is as api/${file} says`, (t) => {
    const committed = readFileSync(join(ROOT, "api", file), "utf8").replaceAll("\r\n", "\n");
    if (text !== committed) t.diagnostic(ADVICE);
    assert.equal(text, committed);
  });

  // Importing it would install a loader hook.
  if (entry.endsWith("/register")) continue;
  test(`${entry} exports at run time just the values that it declares`, async () => {
    const declared = text.matchAll(/^export (?:function|const|class) (\w+)/gm);
    const names = new Set([...declared].map(([, name]) => name));
    assert.deepEqual(Object.keys(await import(entry)).sort(), [...names].sort());
  });
}
