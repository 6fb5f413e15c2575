// Files that need no server, and mapping a safetensors model from them.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Readable } from "node:stream";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";
import { createPool } from "tensorheap";
import { openFile } from "tensorheap/files";
import { loadSafetensors, mapSafetensors } from "tensorheap/safetensors";
import { shardedModel } from "../support/model-host.mjs";
import { fileOf, pattern, save, streamOf } from "../support/safetensors.mjs";

const BYTES = pattern(3 * 2 ** 20 + 5);
const folder = fs.mkdtempSync(join(tmpdir(), "tensorheap-files-"));
after(() => fs.rmSync(folder, { recursive: true }));

function write(name, bytes) {
  fs.writeFileSync(join(folder, name), bytes);
  return join(folder, name);
}

const openCount = () => fs.readdirSync("/dev/fd").length;

/** Runs `code` in a process of its own, after the shell's `prelude`. */
function inProcess(code, { prelude = "", flags = "", env } = {}) {
  const command = `${prelude} exec "$0" ${flags} --input-type=module -e "$1"`;
  const imports = `import { createPool } from "tensorheap"; import { openFile } from "tensorheap/files";
    import { loadSafetensors, mapSafetensors } from "tensorheap/safetensors";`;
  const options = { encoding: "utf8", env: { ...process.env, ...env } };
  const { stdout, stderr } = spawnSync(
    "sh",
    ["-c", command, process.execPath, imports + code],
    options,
  );
  return stdout.trim() + stderr;
}

const SOURCES = {
  "a path": () => write("plain", BYTES),
  "a file: URL": () => pathToFileURL(write("plain", BYTES)),
  "a data: URL": () => `data:;base64,${Buffer.from(BYTES).toString("base64")}`,
  bytes: () => BYTES,
  "a blob": () => new Blob([BYTES]),
  "a response": () => new Response(BYTES),
  "a web stream": () => streamOf(BYTES, 70_001),
  "a Node stream": () => Readable.from([BYTES.subarray(0, 9), BYTES.subarray(9)]),
};

for (const [name, source] of Object.entries(SOURCES)) {
  test(`${name} can be read at any place until it is closed`, async () => {
    const [before, progress] = [openCount(), []];
    const file = await openFile(source(), { onProgress: (event) => progress.push(event) });
    assert.equal(file.sizeBytes, BYTES.length);
    assert.deepEqual(progress.at(-1), { loadedBytes: BYTES.length, totalBytes: BYTES.length });
    for (const [offset, length] of [
      [2 ** 21, 2 ** 20 + 5],
      [3, 2 ** 21],
      [BYTES.length, 0],
    ]) {
      const [first, second] = [Buffer.alloc(length), Buffer.alloc(length)];
      await file.read(first, offset);
      file.readSync(second, offset);
      assert.ok(first.equals(BYTES.subarray(offset, offset + length)) && first.equals(second));
    }
    const target = new Uint8Array(2);
    await assert.rejects(file.read(target, BYTES.length - 1), { code: "READ_FAILED" });
    assert.throws(() => file.readSync(target, -1), { code: "INVALID_ARGUMENT" });
    assert.throws(() => file.readSync(new Float32Array(1), 0), { code: "INVALID_ARGUMENT" });
    await Promise.all([file.close(), file.close()]);
    assert.throws(() => file.readSync(target, 0), { code: "READ_FAILED", message: /closed/ });
    assert.equal(openCount(), before);
  });
}

test("bad sources and options are named", async () => {
  for (const [args, code, message] of [
    [[join(folder, "absent")], "READ_FAILED", /absent.*ENOENT/],
    [[folder], "READ_FAILED", /a folder/],
    [[42], "INVALID_ARGUMENT", /source must be/],
    [[BYTES, { cach: false }], "INVALID_ARGUMENT", /"cach" is not an option/],
    [[BYTES, { cache: "no" }], "INVALID_ARGUMENT", /cache must be/],
    [[BYTES, { integrity: "sha256-abc" }], "INVALID_ARGUMENT", /integrity must be/],
    [[BYTES, { integrity: `sha256-${"0".repeat(64)}` }], "READ_FAILED", /integrity check/],
  ]) {
    await assert.rejects(openFile(...args), { code, message });
  }
});

test("a file that is written to while it is open fails, even with its size and mtime kept", async () => {
  for (let round = 0; round < 5; round++) {
    const path = write("changing", "before");
    fs.utimesSync(path, 1e9, 1e9);
    const file = await openFile(path);
    fs.writeFileSync(path, "after!", { flag: "r+" });
    fs.utimesSync(path, 1e9, 1e9);
    const failure = { code: "READ_FAILED", message: /has changed/ };
    assert.throws(() => file.readSync(new Uint8Array(6), 0), failure);
    await file.close();
  }
});

test("a file that is replaced gives its old bytes, or fails, but never the new ones", async () => {
  const [file, target] = [await openFile(write("replaced", "before")), Buffer.alloc(6)];
  fs.renameSync(write("new", "after!"), join(folder, "replaced"));
  file.readSync(target, 0);
  assert.equal(String(target), "before");
  // So many that the first has to give up its descriptor.
  const others = [];
  for (let count = 0; count < 100; count++) others.push(await openFile(join(folder, "replaced")));
  assert.throws(() => file.readSync(target, 0), { code: "READ_FAILED" });
  await Promise.all([file, ...others].map((one) => one.close()));
});

test("a model of 1,200 files loads and maps with 256 descriptors", () => {
  const names = Array.from({ length: 1200 }, (_, index) => `t${index}`);
  names.forEach((name, index) => write(name, save([[name, "U8", [1], Buffer.of(index % 7)]])));
  const weight_map = Object.fromEntries(names.map((name) => [name, `./${name}`]));
  const index = JSON.stringify(write("many.json", JSON.stringify({ weight_map })));
  const code = `for (const load of [loadSafetensors, mapSafetensors]) {
    const tensors = [...(await load(createPool().root, ${index})).values()];
    console.log(tensors.filter((t, index) => (t.data ?? t.pin().data)[0] === index % 7).length);
  }`;
  assert.equal(inProcess(code, { prelude: "ulimit -n 256;" }), "1200\n1200");
});

test("a missing temporary folder is a typed error, where one is needed", () => {
  const code = `await openFile(new Blob(["x"]));
    await openFile(new Response("x")).catch((e) => console.log(e.code, e.message));`;
  const env = { TMPDIR: join(folder, "absent") };
  assert.match(inProcess(code, { env }), /^READ_FAILED could not store .* temporary file: ENOENT/);
});

test("a header of junk is refused within a small heap", () => {
  const many = (count, piece) => Array.from({ length: count }, (_, index) => piece(index)).join();
  const headers = [
    `{"a":[${many(5e6, () => "[]")}]}`,
    `{"a":{${many(1.2e6, (index) => `"${index}":{}`)}}}`,
    `{${many(1.2e6, (index) => `"${index}":{}`)}}`,
    `{"__metadata__":{${many(1.2e6, (index) => `"${index}":""`)}}}`,
  ];
  const paths = headers.flatMap((header, index) => [
    write(`junk${index}`, fileOf(header)),
    write(`junk${index}.json`, header),
  ]);
  const code = `for (const path of ${JSON.stringify(paths)})
    await loadSafetensors(createPool().root, path).catch((error) => console.log(error.code));`;
  const codes = inProcess(code, { flags: "--max-old-space-size=256" }).split("\n");
  assert.deepEqual(codes, Array(paths.length).fill("INVALID_ARGUMENT"));
});

test("mapSafetensors reads only headers, and its files close with their tensors", async () => {
  for (const [path, bytes] of Object.entries(shardedModel(5, "", 2 ** 20))) write(path, bytes);
  const [pool, before] = [createPool({ maxBytes: 4 * 2 ** 20 }), openCount()];
  const session = pool.session();
  const tensors = await mapSafetensors(session, join(folder, "index.json"));
  assert.deepEqual([...tensors.keys()], ["a1", "a2", "b1", "b2", "c1", "c2"]);
  assert.deepEqual([pool.stats().readBytes, pool.stats().liveBytes], [0, 0]);
  for (const [name, tensor] of tensors) {
    const pin = tensor.pin();
    assert.deepEqual([tensor.label, pin.data.length, pin.data.at(-1)], [name, 2 ** 20, 5]);
    pin.release();
  }
  assert.equal(openCount(), before + 3);
  session.close();
  await new Promise(setImmediate);
  assert.equal(openCount(), before);
});

test("mapSafetensors takes a stream, and refuses a file that is cut off or too long", async () => {
  const file = save([["w", "F32", [2], Buffer.from(Float32Array.of(1, 2).buffer)]]);
  const map = (bytes) => mapSafetensors(createPool().root, streamOf(bytes, 5));
  assert.deepEqual([...(await map(file)).get("w").pin().data], [1, 2]);
  await assert.rejects(map(file.subarray(0, -1)), /is cut off/);
  await assert.rejects(map(Buffer.concat([file, file])), /extra bytes/);
});

test("a loader takes an open file, and leaves it open", async () => {
  const file = await openFile(write("open", save([["w", "U8", [2], Buffer.of(7, 8)]])));
  for (const load of [mapSafetensors, loadSafetensors, mapSafetensors]) {
    const session = createPool().session();
    const tensor = (await load(session, file)).get("w");
    assert.deepEqual([...(tensor.data ?? tensor.pin().data)], [7, 8]);
    session.close();
  }
  await file.close();
});

test("both loaders give the metadata, and every dtype of the format", async () => {
  const types = {
    C64: ["complex64", 32],
    F8_E4M3FNUZ: ["float8e4m3fnuz", 4],
    F8_E5M2FNUZ: ["float8e5m2fnuz", 4],
    F8_E8M0: ["float8e8m0", 4],
    F6_E2M3: ["float6e2m3", 3],
    F6_E3M2: ["float6e3m2", 3],
    F4: ["float4e2m1", 2],
  };
  for (const [stored, [dtype, bytes]] of Object.entries(types)) {
    const w = { dtype: stored, shape: [2, 2], data_offsets: [0, bytes] };
    const file = fileOf({ __metadata__: { format: "pt" }, w }, pattern(bytes));
    for (const load of [loadSafetensors, mapSafetensors]) {
      const tensors = await load(createPool().root, file);
      const tensor = tensors.get("w");
      const { buffer, byteOffset, byteLength } = tensor.data ?? tensor.pin().data;
      assert.deepEqual([tensor.dtype, tensor.shape], [dtype, [2, 2]]);
      assert.deepEqual(new Uint8Array(buffer, byteOffset, byteLength), pattern(bytes));
      assert.deepEqual(tensors.metadata, { format: "pt" });
    }
  }
});
