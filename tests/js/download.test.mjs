// The model download of `npm start`, against a server of our own.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import * as fs from "node:fs";
import { createServer } from "node:http";
import { connect } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pipeline } from "node:stream";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { ROOT } from "../support/toolchain.mjs";

const WEIGHTS = Buffer.alloc(3 << 20, "weights");
const HALF = WEIGHTS.subarray(0, WEIGHTS.length / 2);
const SIGN_IN = "\n<!DOCTYPE html><title>Sign in</title>";

const sending = (body) => (response) => response.setHeader("Content-Length", body.length).end(body);

/** As the hub sends a large file: a redirect that has the digest, to a store with its own ETag. */
const redirectingTo = (body) => (response, request) => {
  if (request.url === "/store.onnx") return response.setHeader("ETag", "0".repeat(64)).end(body);
  const digest = createHash("sha256").update(WEIGHTS).digest("hex");
  const headers = { Location: "/store.onnx", "X-Repo-Commit": "1", "X-Linked-Etag": `"${digest}"` };
  sending("")(Object.assign(response.setHeaders(new Headers(headers)), { statusCode: 302 }));
};

/** A hub whose answer for the weights is `hub.sendWeights`, and an empty cache. */
async function setUp(t) {
  const cache = fs.mkdtempSync(join(tmpdir(), "tensorheap-download-"));
  const server = createServer((request, response) => {
    hub.requests.push(request.url);
    if (!request.url.endsWith(".onnx")) return response.end("{}");
    hub.sendWeights(response.setHeader("Content-Length", WEIGHTS.length), request);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => {
    server.close().closeAllConnections();
    fs.rmSync(cache, { recursive: true });
  });
  const folder = join(cache, "tensorheap/models/Xenova/all-MiniLM-L6-v2/onnx");
  const hub = {
    server,
    requests: [],
    path: join(folder, "model.onnx"),
    url: `http://127.0.0.1:${server.address().port}`,
    sendWeights: (response) => response.end(WEIGHTS),
    files: () => (fs.existsSync(folder) ? fs.readdirSync(folder) : []),
    weights: () => fs.readFileSync(hub.path),
    fetchModel(settings) {
      const code = 'import("./examples/minilm/model-files.ts").then((m) => m.fetchModel())';
      const direct = Object.entries(process.env).filter(([name]) => !/_proxy$/i.test(name));
      const own = { XDG_CACHE_HOME: cache, HF_ENDPOINT: hub.url, ...settings };
      const env = { ...Object.fromEntries(direct), ...own };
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

test("a refusal, a broken connection or a wrong file is named, and leaves no file", async (t) => {
  const hub = await setUp(t);
  for (const [sendWeights, reason] of [
    [(response) => response.writeHead(404).end(WEIGHTS), /model\.onnx": HTTP 404/],
    [
      (response) => response.write(HALF, () => response.destroy()),
      /could not read .*\.onnx.* cut off/,
    ],
    [sending(SIGN_IN), /model\.onnx": the server sent a web page/],
    [sending("version https://git-lfs.github.com/spec/v1\n"), /a Git LFS pointer/],
    [redirectingTo(Buffer.alloc(WEIGHTS.length, "damage")), /the file is damaged/],
  ]) {
    hub.sendWeights = sendWeights;
    const { status, stderr } = await hub.fetchModel();
    assert.equal(status, 1);
    assert.match(stderr, reason);
    assert.deepEqual(hub.files(), []);
  }
});

test("a killed download is not taken for the model", async (t) => {
  const hub = await setUp(t);
  hub.sendWeights = (response) => response.write(HALF);
  const first = hub.fetchModel();
  while (hub.requests.length < 3 && first.child.exitCode === null) await setTimeout(20);
  first.child.kill("SIGKILL");
  await first;
  assert.deepEqual(hub.files(), []);

  hub.sendWeights = (response) => response.end(WEIGHTS);
  assert.equal((await hub.fetchModel()).status, 0);
  assert.deepEqual(hub.files(), ["model.onnx"]);
  assert.ok(hub.weights().equals(WEIGHTS));
});

test("a file that the hub redirects to is checked against the digest in the redirect", async (t) => {
  const hub = await setUp(t);
  hub.sendWeights = redirectingTo(WEIGHTS);
  assert.equal((await hub.fetchModel()).status, 0);
  assert.ok(hub.weights().equals(WEIGHTS));
});

test("the proxy variables are obeyed, and HF_ENDPOINT may end in a slash", async (t) => {
  const hub = await setUp(t);
  let tunnels = 0;
  hub.server.on("connect", (_, client) => {
    tunnels++;
    const upstream = connect(hub.server.address().port, "127.0.0.1");
    client.write("HTTP/1.1 200 OK\r\n\r\n");
    pipeline(client, upstream, client, () => {});
  });
  const { status } = await hub.fetchModel({ HTTP_PROXY: hub.url, HF_ENDPOINT: `${hub.url}/` });
  assert.equal(status, 0);
  assert.equal(tunnels, 3);
  assert.equal(hub.requests[0], "/Xenova/all-MiniLM-L6-v2/resolve/main/tokenizer.json");
});
