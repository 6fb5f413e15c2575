import assert from "node:assert/strict";
import { once } from "node:events";
import * as fs from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { setImmediate } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import { gzipSync } from "node:zlib";
import { createPool, TensorHeapError } from "tensorheap";
import { loadSafetensors } from "tensorheap/safetensors";
import "../support/own-cache.mjs";
import { bytesIn, fileOf, never, pattern, save, streamOf } from "../support/safetensors.mjs";

const MIB = 2 ** 20;
const TENSORS = [
  ["odd", "U8", [3], pattern(3, 1)],
  ["layer.weight", "F32", [300, 100], pattern(120_000, 2)],
  ["empty", "F16", [0, 5], pattern(0)],
  ["__proto__", "I64", [], pattern(8, 3)],
];
const FILE = save(TENSORS);

const folder = fs.mkdtempSync(join(tmpdir(), "tensorheap-safetensors-"));
function write(name, bytes) {
  fs.writeFileSync(join(folder, name), bytes);
  return join(folder, name);
}
const PATH = write("model.safetensors", FILE);

const server = createServer(({ url }, response) => {
  const path = join(folder, decodeURIComponent(url.split("?")[0]));
  if (url === "/gzip") {
    const body = gzipSync(FILE);
    response
      .writeHead(200, { "Content-Encoding": "gzip", "Content-Length": body.length })
      .end(body);
  } else if (url === "/dropped") {
    response.writeHead(200, { "Content-Length": FILE.length });
    response.write(FILE.subarray(0, 1000), () => response.socket.end());
  } else if (url === "/silent") server.emit("asked");
  else if (fs.existsSync(path)) response.end(fs.readFileSync(path));
  else response.writeHead(404).end();
});
await once(server.listen(0, "127.0.0.1"), "listening");
const HOST = `http://127.0.0.1:${server.address().port}`;
after(() => {
  server.close().closeAllConnections();
  fs.rmSync(folder, { recursive: true });
});

function assertLoaded(tensors, expected = TENSORS) {
  assert.deepEqual(
    [...tensors.keys()],
    expected.map(([name]) => name),
  );
  for (const [name, , shape, bytes] of expected) {
    const tensor = tensors.get(name);
    assert.deepEqual([tensor.label, tensor.shape, tensor.ptr % 64], [name, shape, 0]);
    assert.deepEqual(bytesIn(tensor), bytes);
  }
}

/** Returns the pool's figures. */
async function assertRefused(source, message, code = "INVALID_ARGUMENT", pool = createPool()) {
  await assert.rejects(loadSafetensors(pool.root, source), (error) => {
    assert.ok(error instanceof TensorHeapError, error);
    assert.match(error.message, message);
    return error.code === code;
  });
  assert.equal(pool.stats().liveCount, 0);
  return pool.stats();
}

const SOURCES = {
  "a path": () => PATH,
  "a file: URL": () => pathToFileURL(PATH),
  "a file: string": () => pathToFileURL(PATH).href,
  "an http URL": () => new URL(`${HOST}/model.safetensors`),
  "an http string": () => `${HOST}/model.safetensors?download=true`,
  "a compressed response": () => fetch(`${HOST}/gzip`),
  "a made-up response": () => new Response(FILE),
  "a blob": () => new Blob([FILE]),
  "a web stream": () => streamOf(FILE, 7),
  "a Node stream": () => fs.createReadStream(PATH, { highWaterMark: 999 }),
  bytes: () => FILE,
};
for (const [name, source] of Object.entries(SOURCES)) {
  test(`tensors load from ${name}`, async () => {
    assertLoaded(await loadSafetensors(createPool({ debug: true }).root, await source()));
  });
}

test("a file that the reference library wrote loads with its dtypes and values", async () => {
  const path = new URL("../samples/dtypes.safetensors", import.meta.url);
  const tensors = await loadSafetensors(createPool().root, path);
  // Each tensor is [[1, 0]], under the name of its dtype in PyTorch.
  const bitsOfOne = { float16: 0x3c00, bfloat16: 0x3f80, float8_e4m3fn: 0x38, float8_e5m2: 0x3c };
  assert.equal(tensors.size, 15);
  for (const [name, { dtype, shape, data }] of tensors) {
    assert.deepEqual([dtype, shape], [name.replace("_", ""), [1, 2]]);
    assert.deepEqual([...data].map(Number), [bitsOfOne[name] ?? 1, 0]);
  }
});

test("what the format allows: padding, metadata, any order, long names, no tensors", async () => {
  const long = "n".repeat(2000);
  const header = {
    [long]: { dtype: "U8", shape: [1], data_offsets: [1, 2], note: { 'a":': ["{"] } },
    __metadata__: { format: "pt" },
    first: { dtype: "U8", shape: [1], data_offsets: [0, 1] },
  };
  const { root } = createPool();
  const tensors = await loadSafetensors(root, fileOf(`${JSON.stringify(header)}   `, [5, 6]));
  assert.deepEqual(
    [...tensors].map(([name, { data }]) => [name, ...data]),
    [
      ["first", 5],
      [long, 6],
    ],
  );
  assert.equal((await loadSafetensors(root, fileOf({}))).size, 0);
  // This header's length begins with the byte of "{", as an index does.
  assert.equal((await loadSafetensors(root, fileOf("{}".padEnd(123)))).size, 0);
});

test("a filter's tensors alone are rented, and progress counts their bytes", async () => {
  for (const source of [PATH, streamOf(FILE, 1000)]) {
    const pool = createPool({ maxBytes: 4096 });
    const seen = [];
    const filter = (name) => name !== "layer.weight";
    const tensors = await loadSafetensors(pool.root, source, {
      filter,
      onProgress: (p) => seen.push(p),
    });
    assertLoaded(
      tensors,
      TENSORS.filter(([name]) => filter(name)),
    );
    assert.deepEqual(
      seen,
      [3, 11].map((loadedBytes) => ({ loadedBytes, totalBytes: 11 })),
    );
  }
});

const entry = (start, end, more) => ({
  dtype: "U8",
  shape: [end - start],
  data_offsets: [start, end],
  ...more,
});
const withLength = (length) => Buffer.from(new BigUint64Array([length, 0n]).buffer);
const twice = JSON.stringify(entry(0, 4));
const BAD_HEADERS = [
  [Buffer.alloc(0), /not a safetensors file: it is empty/],
  [FILE.subarray(0, 5), /cut off after 5 bytes/],
  [FILE.subarray(0, 50), /cut off: it ends at byte 50/],
  [withLength(100_000_000n), /cut off/],
  [withLength(100_000_001n), /the limit is 100000000/],
  [withLength(2n ** 64n - 1n), /the limit is 100000000/],
  [withLength(0n), /does not begin with "{"/],
  [Buffer.from("version https://git-lfs.github.com/spec/v1"), /Git LFS pointer/],
  [Buffer.from("<!DOCTYPE html><html>"), /web page/],
  [Buffer.from("PK\x03\x04\0\0\x08\x08"), /zip archive/],
  [gzipSync(FILE), /gzip file/],
  [Buffer.from('{"n_layer": 6}'), /JSON without a weight_map/],
  [fileOf("[]"), /does not begin with "{"/],
  [fileOf(`{"${"a".repeat(1e6)}"${"{:}".repeat(1e6)}`), /not JSON/],
  [fileOf("{oops}"), /not JSON/],
  [fileOf(Uint8Array.of(123, 34, 255, 34, 58, 49, 125)), /not UTF-8/],
  [fileOf(`{"a":${"[".repeat(1e5)}`), /nests/],
  [fileOf(`{"a":${twice},"\\u0061":${twice}}`, pattern(4)), /duplicate key, "a"/],
  [fileOf({ __metadata__: { step: 1 } }), /__metadata__/],
  [fileOf({ a: null }), /"a" must be an object/],
  [fileOf({ a: entry(0, 4, { dtype: "f32" }) }, pattern(4)), /unknown dtype, "f32"/],
  [fileOf({ a: entry(0, 4, { shape: [-2, -2] }) }, pattern(4)), /shape of whole numbers/],
  [fileOf({ a: entry(0, 1, { shape: Array(65).fill(1) }) }, pattern(1)), /65 dimensions/],
  [fileOf({ a: entry(0, 4, { data_offsets: [4, 0] }) }, pattern(4)), /rising order/],
  [fileOf({ a: entry(0, 4, { dtype: "F32" }) }, pattern(4)), /span 4 bytes, but F32 .* takes 16/],
  [fileOf({ a: entry(0, 0, { shape: [2 ** 32, 2 ** 32] }) }), /span 0 bytes/],
  [fileOf({ a: entry(0, 4), b: entry(2, 6) }, pattern(6)), /"a" and "b" overlap/],
  [
    fileOf({ a: entry(0, 4), "b\n": entry(6, 8) }, pattern(8)),
    /gap of 2 bytes before tensor "b\\n"/,
  ],
];

test("a bad header is refused by its cause, before anything is rented", async () => {
  for (const [bytes, message] of BAD_HEADERS) {
    for (const source of [write("bad", bytes), streamOf(bytes, 4096)]) {
      assert.equal((await assertRefused(source, message)).highWaterBytes, 0);
    }
  }
});

test("a wrong length is found before renting if the size is known, and else at the end", async () => {
  const cases = [
    [FILE.subarray(0, -1), /cut off/],
    [Buffer.concat([FILE, pattern(1)]), /extra bytes/],
  ];
  for (const [bytes, message] of cases) {
    for (const source of [write("bad", bytes), new Blob([bytes]), `${HOST}/bad`]) {
      assert.equal((await assertRefused(source, message)).highWaterBytes, 0);
    }
    await assertRefused(streamOf(bytes, 4096), message);
    const filter = (name) => name === "odd";
    await assert.rejects(
      loadSafetensors(createPool().root, streamOf(bytes, 4096), { filter }),
      message,
    );
  }
});

test("weights that do not fit are refused before any is rented, and those that just fit load", async () => {
  const file = save(
    [0, 1, 2].map((index) => [`w${index}`, "U8", [MIB - 1], Buffer.alloc(MIB - 1)]),
  );
  const fits = [
    (maxBytes) => [createPool({ maxBytes })].flatMap((pool) => [pool, pool.root]),
    (maxBytes) => [createPool()].flatMap((pool) => [pool, pool.session({ maxBytes })]),
  ];
  for (const within of fits) {
    const [pool, session] = within(3 * MIB - 1);
    const expected = { code: "OUT_OF_MEMORY", requestedBytes: 3 * MIB - 3, message: /do not fit/ };
    await assert.rejects(loadSafetensors(session, file), expected);
    assert.equal(pool.stats().highWaterBytes, 0);
    assert.equal((await loadSafetensors(within(3 * MIB)[1], file)).size, 3);
  }
  const huge = streamOf(fileOf({ a: entry(0, 2 ** 50) }), 4096);
  await assertRefused(huge, /do not fit/, "OUT_OF_MEMORY");
});

test("the memory grows once, and not at all for weights that others' reservations shut out", async () => {
  const file = save(
    [1, 2, 3].map((size) => [`w${size}`, "U8", [size * MIB], Buffer.alloc(size * MIB)]),
  );
  const pool = createPool({ maxBytes: 8 * MIB });
  const other = await pool.admit({ reserveBytes: 3 * MIB });
  const before = pool.stats();
  assert.deepEqual(
    await assertRefused(file, /do not fit.*reserved/, "OUT_OF_MEMORY", pool),
    before,
  );
  other.close();
  await loadSafetensors(pool.root, file);
  assert.equal(pool.stats().growCount, before.growCount + 1);
});

test("a source that cannot be read says why", async () => {
  await assertRefused(join(folder, "absent"), /absent.*ENOENT/, "READ_FAILED");
  await assertRefused(folder, /a folder/, "READ_FAILED");
  await assertRefused(`${HOST}/absent?key=secret`, /absent": HTTP 404/, "READ_FAILED");
  await assertRefused(`${HOST}/dropped`, /cut off at byte 1000|terminated/, "READ_FAILED");
  const used = new Response(FILE);
  await used.arrayBuffer();
  await assertRefused(used, /read already/);
  await assertRefused(Promise.resolve(FILE), /Await it/);
  await assertRefused(fs.createReadStream(PATH, "latin1"), /must give bytes/);
  await assertRefused(undefined, /source must be/);
  for (const options of [{ filter: /a/ }, { signal: {} }, { onprogress() {} }]) {
    await assert.rejects(loadSafetensors(createPool().root, FILE, options), {
      code: "INVALID_ARGUMENT",
    });
  }
  await assert.rejects(loadSafetensors(createPool(), FILE), /expected a session/);
});

test("a stalled load ends at an abort, a close or a dispose, and cancels its stream", async () => {
  const reason = new Error("enough");
  const endings = [
    [({ abort }) => abort.abort(reason), (error) => error === reason],
    [({ session }) => session.close(), { code: "SESSION_CLOSED" }],
    [({ pool }) => pool.dispose(), { code: "POOL_DISPOSED" }],
  ];
  for (const [end, expected] of endings) {
    const [pool, abort] = [createPool(), new AbortController()];
    const session = pool.session();
    let cancelled = false;
    const stream = streamOf(FILE, 1000, {
      beforeChunk: (offset) => offset > 0 && never(),
      cancel: () => (cancelled = true),
    });
    const loading = loadSafetensors(session, stream, { signal: abort.signal });
    await setImmediate();
    assert.equal(pool.stats().liveCount, 4);
    end({ pool, session, abort });
    await assert.rejects(loading, expected);
    assert.ok(cancelled && (pool.disposed || pool.stats().liveCount === 0));
  }
  const session = createPool().session();
  const waiting = loadSafetensors(session, `${HOST}/silent`);
  await once(server, "asked");
  session.close();
  await assert.rejects(waiting, { code: "SESSION_CLOSED" });
});

test("a signal that also closes the session ends a load or a read with its reason", async () => {
  const pool = createPool();
  const [abort, reason] = [new AbortController(), new Error("enough")];
  const { signal } = abort;
  const session = pool.session({ signal });
  const stalled = () => streamOf(FILE, 1, { beforeChunk: never });
  const outcomes = Promise.allSettled([
    loadSafetensors(session, stalled(), { signal }),
    session.empty("uint8", [8]).readFrom(stalled(), { signal }),
  ]);
  await setImmediate();
  abort.abort(reason);
  for (const outcome of await outcomes) assert.equal(outcome.reason, reason);
});

test("a callback that throws ends the load, and no file stays open", async () => {
  const pool = createPool();
  const lowestFreeDescriptor = () => {
    const descriptor = fs.openSync(PATH);
    fs.closeSync(descriptor);
    return descriptor;
  };
  const before = lowestFreeDescriptor();
  for (let round = 0; round < 20; round++) {
    const callback = round % 2 ? "filter" : "onProgress";
    await assert.rejects(
      loadSafetensors(pool.root, PATH, { [callback]: () => assert.fail("mine") }),
      /mine/,
    );
  }
  assert.ok(lowestFreeDescriptor() <= before);
  assert.equal(pool.stats().liveCount, 0);
});

test("a large file leaves the event loop turns, in which the memory may grow and compact", async () => {
  const tensors = [["big", "U8", [9 * MIB], pattern(9 * MIB)]];
  const pool = createPool({ compact: true });
  const below = pool.root.empty("uint8", [MIB]);
  const loading = loadSafetensors(pool.root, write("big", save(tensors)));
  await setImmediate();
  below.release();
  pool.compact();
  pool.root.empty("uint8", [32 * MIB]);
  assert.equal(await Promise.race([loading, "unfinished"]), "unfinished");
  assertLoaded(await loading, tensors);
  assert.ok(pool.stats().movedBytes >= 9 * MIB);
});

function writeShards(files = {}) {
  write("part #1.safetensors", save(TENSORS.slice(0, 2)));
  write("part 2.safetensors", save(TENSORS.slice(2)));
  const map = TENSORS.map(([name], index) => [name, `part ${index < 2 ? "#1" : 2}.safetensors`]);
  const index = { metadata: {}, weight_map: { ...Object.fromEntries(map), ...files } };
  return write("index.json", `\uFEFF${JSON.stringify(index, null, 2).replaceAll("\n", "\r\n")}`);
}

test("an async filter is refused, since its promise would pass for a yes", async () => {
  const pool = createPool();
  const load = loadSafetensors(pool.root, PATH, { filter: async () => false });
  await assert.rejects(load, { code: "INVALID_ARGUMENT", message: /filter must answer at once/ });
  assert.equal(pool.stats().highWaterBytes, 0);
});

test("an index loads its shards, from a path, a URL or a response", async () => {
  const path = writeShards();
  const url = `${HOST}/index.json?download=true`;
  for (const source of [path, pathToFileURL(path), url, await fetch(url)]) {
    let last;
    assertLoaded(
      await loadSafetensors(createPool().root, source, { onProgress: (p) => (last = p) }),
    );
    assert.deepEqual(last, { loadedBytes: 120_011, totalBytes: 120_011 });
  }
  await assertRefused(new Blob([fs.readFileSync(path)]), /Pass its path or URL/);
});

test("all shards are checked before any rental, and unwanted ones are not opened", async () => {
  const refuse = async (...args) => assert.equal((await assertRefused(...args)).highWaterBytes, 0);
  await refuse(writeShards({ extra: "absent" }), /absent/, "READ_FAILED");
  const filter = (name) => name !== "extra";
  assertLoaded(await loadSafetensors(createPool().root, join(folder, "index.json"), { filter }));
  await refuse(writeShards({ extra: "part 2.safetensors" }), /"extra", which its shard does not/);
  await refuse(writeShards({ extra: "index.json" }), /not a safetensors file/);
  for (const file of ["../model.safetensors", PATH, `${HOST}/model.safetensors`, "..\\b", "", 7]) {
    await refuse(writeShards({ extra: file }), /outside the model's folder|no file/);
  }
  await refuse(writeShards(), /do not fit/, "OUT_OF_MEMORY", createPool({ maxBytes: 120_100 }));

  const onProgress = () => write("part 2.safetensors", FILE);
  await assert.rejects(
    loadSafetensors(createPool().root, writeShards(), { onProgress }),
    /changed/,
  );
});
