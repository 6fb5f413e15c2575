// The model download of `npm start`, against a server of our own.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { ROOT } from "../support/toolchain.mjs";

const WEIGHTS = Buffer.alloc(3 << 20, "weights");
const HALF = WEIGHTS.subarray(0, WEIGHTS.length / 2);

/** A hub whose answer for the weights is `hub.sendWeights`, and an empty cache. */
async function setUp(t) {
  const cache = fs.mkdtempSync(join(tmpdir(), "tensorheap-download-"));
  const server = createServer((request, response) => {
    hub.requests.push(request.url);
    if (!request.url.endsWith(".onnx")) return response.end("{}");
    hub.sendWeights(response.setHeader("Content-Length", WEIGHTS.length));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => {
    server.close().closeAllConnections();
    fs.rmSync(cache, { recursive: true });
  });
  const folder = join(cache, "tensorheap/models/Xenova/all-MiniLM-L6-v2/onnx");
  const hub = {
    requests: [],
    sendWeights: (response) => response.end(WEIGHTS),
    files: () => (fs.existsSync(folder) ? fs.readdirSync(folder) : []),
    weights: () => fs.readFileSync(join(folder, "model.onnx")),
    fetchModel() {
      const code = 'import("./examples/minilm/model-files.ts").then((m) => m.fetchModel())';
      const HF_ENDPOINT = `http://127.0.0.1:${server.address().port}`;
      const env = { ...process.env, XDG_CACHE_HOME: cache, HF_ENDPOINT };
      const child = spawn(process.execPath, ["--import=tsx", "-e", code], { cwd: ROOT, env });
      const done = Promise.all([once(child, "close"), text(child.stderr)]);
      return Object.assign(
        done.then(([[status], stderr]) => ({ status, stderr })),
        { child },
      );
    },
  };
  return hub;
}

test("the model is downloaded once, with a progress bar", async (t) => {
  const hub = await setUp(t);
  assert.match((await hub.fetchModel()).stderr, /model\.onnx \[=+\] 100%/);
  assert.ok(hub.weights().equals(WEIGHTS));
  assert.deepEqual(await hub.fetchModel(), { status: 0, stderr: "" });
  assert.equal(hub.requests.length, 3);
});

test("a refusal or a broken connection is named, and leaves no file", async (t) => {
  const hub = await setUp(t);
  for (const [sendWeights, reason] of [
    [(response) => response.writeHead(404).end(WEIGHTS), /model\.onnx: HTTP 404/],
    [(response) => response.write(HALF, () => response.destroy()), /Could not download .*\.onnx/],
  ]) {
    hub.sendWeights = sendWeights;
    const { status, stderr } = await hub.fetchModel();
    assert.equal(status, 1);
    assert.match(stderr, reason);
    assert.deepEqual(hub.files(), []);
  }
});

test("a killed download is not taken for the model, and the next run clears it", async (t) => {
  const hub = await setUp(t);
  hub.sendWeights = (response) => response.write(HALF);
  const first = hub.fetchModel();
  while (hub.files().length === 0 && first.child.exitCode === null) await setTimeout(20);
  first.child.kill("SIGKILL");
  await first;
  assert.match(hub.files().join(), /^model\.onnx\.\d+\.partial$/);

  hub.sendWeights = (response) => response.end(WEIGHTS);
  assert.equal((await hub.fetchModel()).status, 0);
  assert.deepEqual(hub.files(), ["model.onnx"]);
  assert.ok(hub.weights().equals(WEIGHTS));
});
