import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { createPool, instantiate } from "tensorheap";
import { ROOT, rustEnv } from "../support/toolchain.mjs";

const [PAGE, MIB] = [2 ** 16, 2 ** 20];

function compileRust(linkerFlags) {
  const folder = mkdtempSync(join(tmpdir(), "tensorheap-kernel-"));
  const flags = ["--edition=2024", "--crate-type=cdylib", "--target=wasm32-unknown-unknown", "-O"];
  flags.push(...linkerFlags.map((flag) => `-Clink-arg=${flag}`), `--out-dir=${folder}`);
  try {
    execFileSync("rustc", [...flags, "tests/kernels/allocating.rs"], { cwd: ROOT, env: rustEnv() });
    return readFileSync(join(folder, "allocating.wasm"));
  } finally {
    rmSync(folder, { recursive: true });
  }
}

const LINKINGS = {
  exports: [],
  imports: ["--import-memory", "-zstack-size=65536"],
  "imports a shared": [
    "--import-memory",
    "--shared-memory",
    "--max-memory=1073741824",
    "--no-check-features",
  ],
};
for (const [kind, flags] of Object.entries(LINKINGS)) {
  test(`a Rust kernel that allocates and ${kind} memory never meets a tensor`, async () => {
    const bytes = compileRust(flags);
    const isShared = flags.includes("--shared-memory");
    for (const options of [{ maxBytes: 8 * MIB, initialBytes: PAGE }, { compact: !isShared }]) {
      const { pool, exports } = await instantiate(new Response(bytes), options);
      const [tensors, kept] = [new Set(), []];
      for (let round = 0; round < 24; round++) {
        const length = 1 + ((round * 77_777) % 400_000);
        const pair = [0, 1].map(() => pool.root.empty("uint8", [length]));
        for (const tensor of pair) tensor.data.fill(255);
        pair[0].release();
        tensors.add(pair[1]);
        kept.push([exports.keep(length, round), length]);
        assert.equal(exports.table_sum(), 7 * 4096);
      }
      if (options.compact) pool.compact();
      pool.clearIdle();
      for (const { data } of tensors) assert.ok(data.every((byte) => byte === 255));
      kept.forEach(([ptr, length], round) => {
        assert.ok(new Uint8Array(pool.memory.buffer, ptr, length).every((byte) => byte === round));
      });
      assert.equal(pool.stats().movedBytes > 0, options.compact === true);
      assert.equal(pool.memory.buffer instanceof SharedArrayBuffer, isShared);
    }
  });
}

test("a kernel that imports the memory of a plain pool stays clear of its tensors", () => {
  const pool = createPool();
  const tensor = pool.root.zeros("uint8", [4 * MIB]);
  const module = new WebAssembly.Module(compileRust(["--import-memory"]));
  const { exports } = new WebAssembly.Instance(module, { env: { memory: pool.memory } });
  assert.ok(tensor.data.every((byte) => byte === 0));
  tensor.data.fill(255);
  assert.equal(exports.table_sum(), 7 * 4096);
  pool.session().zeros("uint8", [1]);
});

test("one whose data reaches into the heap is noticed", () => {
  const pool = createPool();
  pool.root.zeros("uint8", [MIB]);
  const flags = ["--import-memory", `-zstack-size=${8 * MIB - 2048}`];
  new WebAssembly.Instance(new WebAssembly.Module(compileRust(flags)), {
    env: { memory: pool.memory },
  });
  for (const call of [() => pool.session(), () => pool.root.zeros("uint8", [1])]) {
    assert.throws(call, { code: "GUARD_CORRUPTED", message: /instantiate/ });
  }
  pool.dispose();
});

// Modules by hand, for what a compiler does not readily give.
const sized = (bytes) => [bytes.length, ...bytes];
const name = (text) => sized([...Buffer.from(text)]);
const section = (id, ...items) => [id, ...sized([items.length, ...items.flat()])];
const moduleOf = (...sections) =>
  Uint8Array.from([0, 97, 115, 109, 1, 0, 0, 0, ...sections.flat()]);
const NO_ARGUMENTS = section(1, [0x60, 0, 0]);
const imported = (field, ...type) => [...name("env"), ...name(field), ...type];
/** Limits are flags (1: has a maximum, 2: shared, 4: 64-bit), the least pages, and the most. */
const importing = (...limits) => moduleOf(section(2, imported("memory", 2, ...limits)));
const exporting = (...limits) => moduleOf(section(5, limits), section(7, [...name("heap"), 2, 0]));

const firstPtr = ({ pool }) => pool.root.empty("uint8", [1]).ptr;
const refuses = (promise, message, code = "INVALID_ARGUMENT") =>
  assert.rejects(promise, { name: "TensorHeapError", code, message });

test("the pool starts past the declared pages, however the module comes", async () => {
  for (const bytes of [importing(0, 0x81, 1), exporting(0, 0x81, 1)]) {
    const offset = Uint8Array.of(9, ...bytes).subarray(1);
    for (const source of [
      bytes.buffer,
      offset,
      new Blob([bytes]),
      Promise.resolve(new Response(bytes)),
    ]) {
      assert.equal(firstPtr(await instantiate(source)), 129 * PAGE);
    }
  }
  assert.equal(firstPtr(await instantiate(new WebAssembly.Module(exporting(0, 2)))), 2 * PAGE);
  assert.ok(firstPtr(await instantiate(importing(0, 0))) > 0);
});

test("pages that the start function grows are the module's", async () => {
  const grows = section(10, sized([0, 0x41, 3, 0x40, 0, 0x1a, 0x0b]));
  const imports = section(2, imported("memory", 2, 0, 1));
  const bytes = moduleOf(NO_ARGUMENTS, imports, section(3, [0]), [8, 1, 0], grows);
  assert.equal(firstPtr(await instantiate(bytes)), 4 * PAGE);
  await refuses(instantiate(bytes, { heapBase: 2 * PAGE }), /module's own 262144 bytes/);
});

test("an allocator that takes all memory at its first call has that call before the pool's", async () => {
  const types = section(1, [0x60, 1, 0x7f, 1, 0x7f], [0x60, 1, 0x7f, 0]);
  const exported = section(7, [...name("malloc"), 0, 0], [...name("free"), 0, 1]);
  // malloc: if (!pages) pages = memory.size; return pages;
  const malloc = sized([0, 0x23, 0, 0x45, 0x04, 0x40, 0x3f, 0, 0x24, 0, 0x0b, 0x23, 0, 0x0b]);
  const pages = section(6, [0x7f, 1, 0x41, 0, 0x0b]);
  const imports = section(2, imported("memory", 2, 0, 2));
  const code = section(10, malloc, sized([0, 0x0b]));
  const started = await instantiate(
    moduleOf(types, imports, section(3, [0], [1]), pages, exported, code),
  );
  assert.deepEqual([firstPtr(started), started.exports.malloc(1)], [2 * PAGE, 2]);
});

test("the memory is found among other imports, and the caller's object stays as it was", async () => {
  const imports = section(
    2,
    imported("log", 0, 0),
    imported("table", 1, 0x70, 1, 1, 0x80, 1),
    imported("scale", 3, 0x7c, 0),
    imported("fault", 4, 0, 0),
    imported("bytes", 2, 1, 3, 9),
  );
  const table = new WebAssembly.Table({ element: "anyfunc", initial: 1, maximum: 1 });
  const env = Object.freeze({
    log() {},
    table,
    scale: 1,
    fault: new WebAssembly.Tag({ parameters: [] }),
  });
  const bytes = moduleOf([0, ...sized(name("custom"))], NO_ARGUMENTS, imports);
  assert.equal(firstPtr(await instantiate(bytes, { imports: Object.freeze({ env }) })), 3 * PAGE);
  await refuses(instantiate(bytes), /could not instantiate.*log/);
});

test("the module's maximum limits the pool", async () => {
  for (const bytes of [importing(1, 1, 3), importing(3, 1, 3), exporting(1, 1, 3)]) {
    const { pool } = await instantiate(bytes, { maxBytes: MIB });
    assert.throws(() => pool.root.malloc(2 * PAGE + 1), {
      code: "OUT_OF_MEMORY",
      maxBytes: 2 * PAGE,
    });
    assert.equal(pool.root.malloc(2 * PAGE), PAGE);
  }
  await refuses(instantiate(exporting(1, 2, 2)), /cannot grow.*--max-memory/);
});

test("a 64-bit module gets a 64-bit pool, where the engine has them", async () => {
  const bytes = importing(4, 1);
  if (!WebAssembly.validate(bytes)) return refuses(instantiate(bytes), /could not compile/);
  const { pool } = await instantiate(bytes);
  pool.root.malloc(2 ** 32);
  assert.ok(pool.root.empty("uint8", [1]).ptr > 2 ** 32);
});

test("a memory of the caller's is used, and its present bytes are left alone", async () => {
  const memory = new WebAssembly.Memory({ initial: 5 });
  const { pool } = await instantiate(importing(0, 1), { imports: { env: { memory } } });
  assert.ok(pool.memory === memory && firstPtr({ pool }) === 5 * PAGE);
  const endByte = memory.buffer.byteLength;
  assert.equal(
    firstPtr(await instantiate(new WebAssembly.Module(importing(0, 1)), { memory })),
    endByte,
  );
});

test("heapBase and heapEnd may lie above the module's bytes, and never in them", async () => {
  for (const bytes of [importing(0, 2), exporting(0, 2)]) {
    assert.equal(firstPtr(await instantiate(bytes, { heapBase: MIB })), MIB);
    const { pool } = await instantiate(bytes, { heapBase: 2 * PAGE, heapEnd: MIB });
    assert.equal(pool.stats().capacityBytes, MIB - 2 * PAGE);
    await refuses(instantiate(bytes, { heapBase: 64 }), /module's own/);
  }
  await refuses(instantiate(importing(1, 1, 2), { heapBase: MIB }), /grow/, "OUT_OF_MEMORY");
});

test("what cannot be made safe is refused with the remedy", async () => {
  const memory = new WebAssembly.Memory({ initial: 1 });
  await refuses(instantiate(moduleOf()), /neither imports nor exports/);
  await refuses(instantiate(moduleOf(section(5, [0, 1]))), /neither imports nor exports/);
  await refuses(instantiate(exporting(0, 1), { memory }), /imports none/);
  await refuses(instantiate(new WebAssembly.Module(importing(0, 1))), /Pass its bytes/);
  await refuses(instantiate(importing(0, 1), { shared: true }), /other kind/);
  await refuses(instantiate(importing(0, 1), { memory64: true }), /other kind/);
  await refuses(instantiate(importing(3, 1, 9), { compact: true }), /compact/);
  await refuses(instantiate(importing(0, 1), { import: {} }), /not an option.*imports/);
  await refuses(
    instantiate(importing(0, 1), { imports: { env: 3 } }),
    /imports\.env must be an object/,
  );
  await refuses(instantiate(importing(0, 1).subarray(0, -1)), /could not compile/);
  await refuses(instantiate("kernel.wasm"), /a module's bytes/);
  await refuses(instantiate(new Response("", { status: 404 })), /HTTP 404/, "READ_FAILED");
  const emscripten = moduleOf(NO_ARGUMENTS, section(2, imported("emscripten_resize_heap", 0, 0)));
  await refuses(instantiate(emscripten), /heapBase and heapEnd/, "UNSUPPORTED");
  const relocatable = moduleOf(section(2, imported("__memory_base", 3, 0x7f, 0)));
  await refuses(instantiate(relocatable), /position-independent/, "UNSUPPORTED");
});
