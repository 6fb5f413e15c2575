// The packed tarball beside onnxruntime-web, with no set-up but the import.
import assert from "node:assert/strict";
import { cpSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { PACKAGES } from "../onnxruntime/onnx.mjs";
import { SAMPLES, writeFiles } from "../onnxruntime/samples.mjs";
import { BUNDLERS } from "../packaging/bundlers.mjs";
import { installTarball, project, run } from "../packaging/project.mjs";
import { browserMissing } from "../support/browsers.mjs";
import { currentNode, ROOT } from "../support/toolchain.mjs";

const app = project("onnxruntime");
installTarball(app);
const filter = (path) => !/\.map$|asyncify|jspi/.test(path);
cpSync(join(PACKAGES, "onnxruntime-web"), join(app, "node_modules/onnxruntime-web"), {
  recursive: true,
  filter,
});
cpSync(join(ROOT, "tests/onnxruntime/feeds.js"), join(app, "src/feeds.js"));
writeFiles(app, { "model.onnx": SAMPLES.loop, "public/model.onnx": SAMPLES.loop });

for (const [name, node] of [
  ["this Node", process.execPath],
  ["a current Node", currentNode()],
]) {
  test(name, { skip: !node && "install micromamba or pixi, to have it fetched" }, () => {
    assert.deepEqual(JSON.parse(run(app, node, ["node.mjs"])), [true, true]);
  });
}

for (const [name, reportOf] of Object.entries(BUNDLERS)) {
  test(name, { skip: browserMissing("chromium") }, async () => {
    // Minifying ORT a second time would be most of this test's time.
    assert.deepEqual(await reportOf(app, { isolated: true, minimize: false }), [true, true]);
  });
}
