import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { createRequire } from "node:module";
import { test } from "node:test";
import "tensorheap";

const FOLDER = new URL("../../pkg/node/", import.meta.url);

test("Node's shared chunks export plain properties, since getters slow every rental", () => {
  const require = createRequire(FOLDER);
  const loaded = readdirSync(FOLDER)
    .filter((file) => file.startsWith("shared-"))
    .flatMap((file) => require.cache[require.resolve(`./${file}`)] ?? []);
  const exported = loaded.flatMap(({ exports }) =>
    Object.entries(Object.getOwnPropertyDescriptors(exports)),
  );
  assert.ok(exported.some(([name]) => name === "createPool"));
  assert.deepEqual(
    exported.filter(([, { get }]) => get).map(([name]) => name),
    [],
  );
});
