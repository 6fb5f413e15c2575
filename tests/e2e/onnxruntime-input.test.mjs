// Downloads and bad input, which createSession and openModel handle with the same code.
import assert from "node:assert/strict";
import { once } from "node:events";
import * as fs from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { after, afterEach, beforeEach, describe, test } from "node:test";
import { gzipSync } from "node:zlib";
import { createSession, openModel } from "tensorheap/onnxruntime";
import { outputsOf } from "../onnxruntime/feeds.js";
import {
  external,
  floats,
  loadOrt,
  model,
  node,
  onnx,
  ortPath,
  value,
  VERSIONS,
} from "../onnxruntime/onnx.mjs";
import {
  EXTERNAL_FILES,
  SAMPLES,
  SQUARE,
  top,
  withExternal,
  writeFiles,
} from "../onnxruntime/samples.mjs";
import { temporaryFolder } from "../packaging/project.mjs";
import { startHost } from "../support/model-host.mjs";

const ort = loadOrt();
const expected = await outputsOf(ort.InferenceSession.create(SAMPLES.raw), ort);
const load = (source, options) => outputsOf(createSession(ort, source, options), ort);

const home = temporaryFolder();
const shelf = join(home, "cache/tensorheap/downloads");
const kept = () => (fs.existsSync(shelf) ? fs.readdirSync(shelf) : []);

/** By path: a body, or a function that answers. */
let routes;
let requests;
const server = createServer((request, response) => {
  requests.push(`${request.method} ${request.url}`);
  const route = routes[decodeURIComponent(request.url.slice(1))];
  if (typeof route === "function") return route(response, request);
  response.writeHead(route ? 200 : 404, route && { "content-length": route.length }).end(route);
});
await once(server.listen(0, "127.0.0.1"), "listening");
after(() => server.close().closeAllConnections());
const url = `http://127.0.0.1:${server.address().port}/model.onnx`;

/** Linux lists a process's open files. */
function openFiles() {
  if (!fs.existsSync("/proc/self/fd")) return [];
  const links = fs.readdirSync("/proc/self/fd").map((name) => `/proc/self/fd/${name}`);
  return links
    .filter(fs.existsSync)
    .map((link) => fs.readlinkSync(link))
    .filter((path) => path.includes("/tensorheap-"));
}

beforeEach(() => {
  [routes, requests] = [{}, []];
  process.env.XDG_CACHE_HOME = join(home, "cache");
  fs.rmSync(shelf, { recursive: true, force: true });
});
afterEach(() => assert.deepEqual(openFiles(), []));

describe("a download", () => {
  async function hosting(t, files) {
    const host = await startHost();
    t.after(host.close);
    const deploy = (all) =>
      host.deploy(Object.fromEntries(Object.entries(all).map(([n, b]) => [encodeURI(`/${n}`), b])));
    deploy(files);
    return { host, deploy, url: `${host.url}/model.onnx` };
  }

  test("happens once, for the model and its external files", async (t) => {
    const { host, url } = await hosting(t, { "model.onnx": withExternal(), ...EXTERNAL_FILES });
    assert.deepEqual(await load(url), expected);
    assert.ok(host.takeSentBytes() > 0);
    assert.deepEqual(await load(new URL(url)), expected);
    assert.deepEqual(await outputsOf(openModel(url, { ortUrl: ortPath(VERSIONS[0]) })), expected);
    assert.equal(host.takeSentBytes(), 0);
  });

  test("never runs a new graph on the old weights", async (t) => {
    const old = { "model.onnx": withExternal(), ...EXTERNAL_FILES };
    const { host, deploy, url } = await hosting(t, old);
    await load(url);
    // The same graph with a field added, and other weights.
    const graph = Buffer.concat([old["model.onnx"], Buffer.of(0x32, 1, 0x21)]);
    deploy({ "model.onnx": graph, "a.bin": Buffer.alloc(old["a.bin"].length) });
    host.fault = ({ path }) => (path === "/a.bin" ? 429 : undefined);
    assert.deepEqual(await load(url), expected);
    host.fault = undefined;
    assert.notDeepEqual(await load(url), expected);
  });

  for (const [name, open] of Object.entries({
    createSession: load,
    openModel: (url) => outputsOf(openModel(url, { ortUrl: ortPath(VERSIONS[0]) })),
  })) {
    test(`that ORT refuses in ${name} is not kept, and spares the working copy`, async (t) => {
      const { host, deploy, url } = await hosting(t, { "model.onnx": SAMPLES.raw });
      await open(url);
      const flipped = Buffer.from(SAMPLES.raw);
      flipped[flipped.indexOf("MatMul")] ^= 1;
      deploy({ "model.onnx": flipped });
      await assert.rejects(open(url), /LatMul/);
      assert.equal(kept().length, 2);
      host.fault = () => 503;
      assert.deepEqual(await open(url), expected);
    });
  }

  test("of 1,200 external files reaches a child process", async (t) => {
    const names = Array.from({ length: 1200 }, (_, index) => `w${index}`);
    const weights = names.map((name) => external(name, [1, 1024], { location: name }));
    const files = Object.fromEntries(names.map((name) => [name, floats(1024, 1)]));
    files["model.onnx"] = model({
      node: [node("Sum", names, "y")],
      initializer: weights,
      output: [value("y", [1, 1024])],
    });
    const bytes = Object.entries(files).map(([name, view]) => [
      name,
      Buffer.from(view.buffer, view.byteOffset, view.byteLength),
    ]);
    const path = join(writeFiles(join(home, "many"), Object.fromEntries(bytes)), "model.onnx");
    const { url } = await hosting(t, Object.fromEntries(bytes));
    for (const source of [path, url]) {
      const opened = await openModel(source, { ortUrl: ortPath(VERSIONS[0]) });
      assert.ok(openFiles().length <= 64);
      const { y } = await opened.run({}).finally(() => opened.release());
      assert.ok(Math.abs(y.data[5] / files.w0[5] - 1200) < 0.1);
    }
  });

  test("is not kept with cache: false, from a Response, or where nothing can be stored", async () => {
    routes = { "model.onnx": withExternal(), ...EXTERNAL_FILES };
    assert.deepEqual(await load(url, { cache: false }), expected);
    assert.deepEqual(await load(await fetch(url), { cache: false }), expected);
    process.env.XDG_CACHE_HOME = join(writeFiles(home, { file: "" }), "file");
    assert.deepEqual(await load(url), expected);
    assert.deepEqual(kept(), []);
  });

  test("may run twice at once", async () => {
    routes["model.onnx"] = SAMPLES.raw;
    assert.deepEqual(await Promise.all([load(url), load(url)]), [expected, expected]);
    assert.equal(kept().length, 2);
  });

  test("reports progress that rises to the whole size, compressed or not", async () => {
    const packed = (response) =>
      response.writeHead(200, { "content-encoding": "gzip" }).end(gzipSync(SAMPLES.raw));
    for (const route of [SAMPLES.raw, packed]) {
      routes["model.onnx"] = route;
      const events = [];
      await load(url, { cache: false, onProgress: (event) => events.push(event) });
      const { length } = SAMPLES.raw;
      assert.deepEqual(events.at(-1), { loadedBytes: length, totalBytes: length });
      assert.ok(
        events.length > 1 &&
          events.every(
            (event, index) => event.loadedBytes >= (events[index - 1]?.loadedBytes ?? 0),
          ),
      );
    }
  });

  test("that stalls can be aborted", async () => {
    routes["model.onnx"] = (response) => response.write(SAMPLES.raw.subarray(0, 5000));
    const controller = new AbortController();
    const options = {
      signal: controller.signal,
      onProgress: () => setImmediate(() => controller.abort()),
    };
    await assert.rejects(load(url, options), { name: "AbortError" });
    await assert.rejects(load(url, options), { name: "AbortError" });
    assert.equal(requests.length, 1);
  });

  test("that keeps breaking off says so", async (t) => {
    const { host, url } = await hosting(t, { "model.onnx": SAMPLES.raw });
    host.fault = () => ({ cutAt: host.log.length === 1 ? 5000 : 0 });
    const failure = { code: "READ_FAILED", message: /model\.onnx.*cut off at byte 5000/ };
    await assert.rejects(load(url), failure);
  });
});

const POINTER = `version https://git-lfs.github.com/spec/v1\noid sha256:${"0".repeat(64)}\nsize 9\n`;
const { "a.bin": data, ...otherFiles } = EXTERNAL_FILES;
const withData = (bytes) => ({ "model.onnx": withExternal(), ...otherFiles, "a.bin": bytes });
const withEntries = (entries) =>
  top([], [external("w", SQUARE, { location: "a.bin", ...entries })]);

function nested(depth) {
  let graph = { node: [] };
  for (let level = 1; level < depth; level++)
    graph = { node: [node("If", ["c"], "y", { then_branch: graph })] };
  return model(graph);
}

describe("bad input names its cause, and keeps nothing", () => {
  const outside = [
    "../a.bin",
    "data/../../a.bin",
    "..\\a.bin",
    "/a.bin",
    "C:\\a.bin",
    "file:a.bin",
  ];
  const CASES = [
    ["an empty file", Buffer.alloc(0), /is empty/],
    ["a file cut off in a tensor", SAMPLES.raw.subarray(0, 70_000), /cut off.*ends at byte 70000/],
    ["a file cut off after its graph", SAMPLES.raw.subarray(0, -4), /cut off.*no operator set/],
    ["a web page", Buffer.from("\n<!DOCTYPE html><title>Sign in</title>"), /web page/],
    ["a web page with a byte order mark", Buffer.from("\ufeff<html>"), /web page/],
    ["a Git LFS pointer", Buffer.from(POINTER), /Git LFS pointer/],
    ["JSON", Buffer.from('{"error": "no such model"}'), /not an ONNX model/],
    ["graphs nested too deep", nested(33), /nested more than 32 deep/],
    ["a missing model", {}, /could not read.*model\.onnx.*(404|ENOENT)/],
    [
      "a missing external file",
      { "model.onnx": withExternal() },
      /external file "a\.bin".*missing/,
    ],
    ["an external file that is cut off", withData(data.subarray(0, -1)), /a\.bin" is cut off/],
    ["a pointer as external file", withData(Buffer.from(POINTER)), /a\.bin.*Git LFS pointer/],
    ["a negative offset", withEntries({ offset: -8 }), /"-8" as the offset/],
    [
      "a wrong length",
      withEntries({ length: 12 }),
      /12 bytes of external data, but its shape needs/,
    ],
    ...outside.map((path) => [
      `the path ${path}`,
      withExternal(path),
      /outside the model's folder/,
    ]),
  ];
  for (const [index, [name, given, message]] of CASES.entries()) {
    test(name, async () => {
      routes = given instanceof Uint8Array ? { "model.onnx": given } : given;
      const path = join(writeFiles(join(home, `case-${index}`), routes), "model.onnx");
      for (const source of [path, url]) {
        await assert.rejects(load(source), { name: "TensorHeapError", message });
        await assert.rejects(openModel(source, { ortUrl: ortPath(VERSIONS[0]) }), { message });
      }
      assert.deepEqual(kept(), []);
    });
  }

  test("a link may lead to the model's real folder, and to no other", async () => {
    const store = writeFiles(join(home, "links/store"), { model: withExternal(), a: data });
    const folder = writeFiles(join(home, "links/view"), otherFiles);
    const link = (target, name) => fs.symlinkSync(join(store, target), join(folder, name));
    [link("model", "model.onnx"), link("a", "a.bin")];
    assert.deepEqual(await load(join(folder, "model.onnx")), expected);
    writeFiles(folder, { "copy.onnx": withExternal() });
    await assert.rejects(load(join(folder, "copy.onnx")), /outside the model's folder/);
  });

  test("bytes have no folder for external files", () =>
    assert.rejects(load(withExternal()), /"a\.bin".*externalData/));

  test("too many nodes, or too much that is not weights", async () => {
    const field = (number, bytes) =>
      onnx.ModelProto.encode({})
        .uint32(8 * number + 2)
        .bytes(bytes)
        .finish();
    await assert.rejects(
      load(field(7, Buffer.alloc(2_000_002, "\x0a\x00"))),
      /more than 1000000 nodes/,
    );
    // A description of 1 GiB, in a file that takes no room.
    const head = onnx.ModelProto.encode({})
      .uint32(8 * 6 + 2)
      .uint32(2 ** 30)
      .finish();
    const path = join(writeFiles(home, { "long.onnx": head }), "long.onnx");
    fs.truncateSync(path, head.length + 2 ** 30);
    await assert.rejects(load(path), /more than 256.0 MiB of structure/);
  });

  test("weights past 4 GiB", async () => {
    const huge = (name) => external(name, [2 ** 29], { location: "huge.bin" });
    const files = {
      "huge.onnx": model({ initializer: [huge("a"), huge("b")], output: [value("a")] }),
      "huge.bin": "",
    };
    fs.truncateSync(join(writeFiles(home, files), "huge.bin"), 2 ** 31);
    await assert.rejects(load(join(home, "huge.onnx")), /limit of 4.00 GiB/);
  });

  test("wrong arguments", async () => {
    const calls = [
      () => createSession(SAMPLES.raw),
      ...[undefined, 3, {}, Promise.resolve()].map((source) => () => createSession(ort, source)),
      ...[
        3,
        { signal: {} },
        { onProgress: 1 },
        { cache: "no" },
        { externalData: [{}] },
        { maxBytes: 1 },
      ].map((options) => () => createSession(ort, SAMPLES.raw, options)),
      ...[
        { maxbytes: 1 },
        { maxMemory: 1 },
        { on_progress() {} },
        { ortURL: "" },
        { maxBytes: -1 },
        { maxBytes: "1" },
        { wasm: 1 },
        { ortUrl: 1 },
      ].map((options) => () => openModel(SAMPLES.raw, options)),
    ];
    for (const call of calls)
      await assert.rejects(call, { code: "INVALID_ARGUMENT" }, String(call));
  });
});
