import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { tsImport } from "tsx/esm/api";
import ts from "typescript";
import { ROOT } from "../support/toolchain.mjs";

const { apiReports } = await tsImport("../../api/reports.ts", import.meta.url);
const reports = apiReports();
const ADVICE = "If the change is meant, run: npm run api";

const program = ts.createProgram(
  reports.map(({ declarations }) => declarations),
  { module: ts.ModuleKind.Preserve, noLib: true, types: [] },
);

/** The exports that the compiler lets a user call or test with `instanceof`. */
function declaredValues(declarations) {
  const checker = program.getTypeChecker();
  const module = checker.getSymbolAtLocation(program.getSourceFile(declarations));
  const values = checker.getPropertiesOfType(checker.getTypeOfSymbol(module));
  return values.map(({ name }) => name).sort();
}

test("api/ has a report for each entry of the package, and no other", () => {
  const committed = readdirSync(join(ROOT, "api")).filter((file) => file.endsWith(".api.md"));
  assert.deepEqual(committed.sort(), reports.map(({ file }) => file).sort(), ADVICE);
});

for (const { entry, declarations, file, text } of reports) {
  test(`${entry} is as api/${file} says`, (t) => {
    const committed = readFileSync(join(ROOT, "api", file), "utf8").replaceAll("\r\n", "\n");
    if (text !== committed) t.diagnostic(ADVICE);
    assert.equal(text, committed);
  });

  // Importing it would install a loader hook.
  if (entry.endsWith("/register")) continue;
  test(`${entry} exports at run time just the values that it declares`, async () => {
    assert.deepEqual(Object.keys(await import(entry)).sort(), declaredValues(declarations));
  });
}
