import assert from "node:assert/strict";
import { once } from "node:events";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { request } from "node:http";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { ROOT } from "../support/toolchain.mjs";
import { startView } from "../support/view-command.mjs";

const TRACE = "tests/samples/trace-v1.trace";

/** Unlike `fetch`, this sends the path and the Host header as they are given. */
async function ask({ hostname, port }, path, options) {
  const [response] = await once(request({ hostname, port, path, ...options }).end(), "response");
  return { status: response.statusCode, headers: response.headers, body: await text(response) };
}

test("it serves the viewer and the one file, on loopback", async (t) => {
  const url = await startView(t, TRACE);
  assert.equal(url.hostname, "127.0.0.1");
  const page = await ask(url, "/");
  assert.match(page.body, /<canvas/);
  assert.match(page.headers["content-security-policy"], /default-src 'self'/);
  const file = await ask(url, "/file");
  assert.equal(file.body, readFileSync(join(ROOT, TRACE), "utf8"));
  assert.equal(file.headers["x-file-name"], "trace-v1.trace");

  for (const path of ["/../cli.js", "/%2e%2e/cli.js", "/package.json", "/trace-v0.trace", "/%"]) {
    assert.equal((await ask(url, path)).status, 404, path);
  }
  assert.equal((await ask(url, "/file", { method: "PUT" })).status, 405);
});

test("it answers only to a loopback name", async (t) => {
  const url = await startView(t, TRACE);
  const statusFor = async (host) => (await ask(url, "/file", { headers: { host } })).status;
  assert.equal(await statusFor(`localhost:${url.port}`), 200);
  assert.equal(await statusFor(`example.test:${url.port}`), 403);
  assert.equal(await statusFor(`localhost.example.test:${url.port}`), 403);
});

test("--port is obeyed, and a taken or malformed one is refused", async (t) => {
  const { port } = await startView(t, TRACE);
  await assert.rejects(startView(t, TRACE, "--port", port), new RegExp(`cannot use port ${port}`));
  await assert.rejects(startView(t, TRACE, "--port", "80a"), /whole number from 0 to 65535/);
});

test("it checks the file before it listens", async (t) => {
  await assert.rejects(startView(t, "LICENSE-MIT"), /LICENSE-MIT: line 1: expected/);
});

test("the packaged viewer holds neither samples nor the demo", () => {
  const folder = join(ROOT, "pkg/viewer");
  const names = readdirSync(folder, { recursive: true });
  assert.doesNotMatch(names.join(), /\.trace|demo/);
  assert.ok(names.reduce((bytes, name) => bytes + statSync(join(folder, name)).size, 0) < 2 ** 20);
});
