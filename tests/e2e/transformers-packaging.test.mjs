// The packed tarball beside transformers.js, in a page and in its worker, with no configuration.
import assert from "node:assert/strict";
import { cpSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { PACKAGES } from "../onnxruntime/onnx.mjs";
import { writeFiles } from "../onnxruntime/samples.mjs";
import { BUNDLERS, OLDER_VITES } from "../packaging/bundlers.mjs";
import { installTarball, project } from "../packaging/project.mjs";
import { browserMissing } from "../support/browsers.mjs";
import { HUB } from "../transformers/repositories.mjs";
import { APP_PACKAGES } from "../transformers/vite-site.mjs";

const app = project("transformers");
installTarball(app);
const { tensorheap: _, ...packages } = APP_PACKAGES;
packages["onnxruntime-common"] = join(PACKAGES, "onnxruntime-common");
for (const [name, folder] of Object.entries(packages)) {
  const filter = (path) => !/node_modules|types|\.map$|jsep|jspi/.test(path.slice(folder.length));
  cpSync(folder, join(app, "node_modules", name), { recursive: true, filter });
}
for (const folder of [app, join(app, "public")]) writeFiles(folder, HUB);

for (const [name, reportOf] of Object.entries({ ...OLDER_VITES, ...BUNDLERS })) {
  test(name, { skip: browserMissing("chromium") }, async () => {
    const expected = { applied: true, dims: [1, 3, 32] };
    assert.deepEqual(await reportOf(app, { minimize: false }), [expected, expected]);
  });
}
