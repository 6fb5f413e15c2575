// For a long run: FUZZ_RUNS=1000000 FUZZ_SEED=2 node --test tests/js/safetensors-fuzz.test.mjs
import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { createPool, TensorHeapError } from "tensorheap";
import { loadSafetensors } from "tensorheap/safetensors";
import { bytesIn, fileOf, pattern, save, streamOf } from "../support/safetensors.mjs";

const SEEDED = {
  seed: Number(process.env.FUZZ_SEED ?? 1),
  numRuns: Number(process.env.FUZZ_RUNS ?? 600),
};
const WIDTHS = {
  BOOL: 1,
  U8: 1,
  I8: 1,
  F8_E5M2: 1,
  BF16: 2,
  F16: 2,
  I16: 2,
  U16: 2,
  F32: 4,
  I32: 4,
  U32: 4,
  F64: 8,
  I64: 8,
  U64: 8,
};

const tensorLists = fc
  .uniqueArray(
    fc.tuple(
      fc.string({ unit: "binary", maxLength: 6 }),
      fc.constantFrom(...Object.keys(WIDTHS)),
      fc.array(fc.nat(4), { maxLength: 3 }),
    ),
    { selector: ([name]) => name, minLength: 1, maxLength: 5 },
  )
  .map((list) =>
    list.map(([name, dtype, shape], index) => {
      const length = shape.reduce((a, b) => a * b, WIDTHS[dtype]);
      return [name, dtype, shape, pattern(length, index)];
    }),
  );
/** 0 stands for the whole file at once, whose size is then known. */
const chunkSizes = fc.oneof(fc.constant(0), fc.integer({ min: 5, max: 300 }));

function split(file) {
  const dataStart = 8 + Number(file.readBigUInt64LE());
  return [JSON.parse(file.subarray(8, dataStart)), file.subarray(dataStart)];
}

const pool = createPool({ maxBytes: 2 ** 20, debug: true });

/** Whether the file loads. If it does, each of its data bytes must be in exactly one tensor. */
function loads(file, chunkBytes) {
  return pool.run(async (session) => {
    let tensors;
    try {
      tensors = await loadSafetensors(session, chunkBytes ? streamOf(file, chunkBytes) : file);
    } catch (error) {
      assert.ok(error instanceof TensorHeapError, error);
      assert.doesNotMatch(error.message.split("\n")[0], /\p{Cc}/u);
      assert.equal(pool.stats().liveCount, 0);
      return false;
    }
    const [{ __metadata__, ...header }, data] = split(file);
    assert.deepEqual([...tensors.keys()].sort(), Object.keys(header).sort());
    for (const [name, tensor] of tensors) {
      assert.deepEqual(tensor.shape, header[name].shape);
      assert.deepEqual(
        bytesIn(tensor),
        new Uint8Array(data.subarray(...header[name].data_offsets)),
      );
    }
    assert.deepEqual(Buffer.concat([...tensors.values()].map(bytesIn)), data);
    return true;
  });
}

test("any well-formed file loads, and none that is cut off", async () => {
  const property = fc.asyncProperty(
    tensorLists,
    chunkSizes,
    fc.nat(),
    async (list, chunkBytes, cut) => {
      const file = save(list);
      assert.equal(await loads(file, chunkBytes), true);
      assert.equal(await loads(file.subarray(0, cut % file.length), chunkBytes), false);
    },
  );
  await fc.assert(property, SEEDED);
});

async function fuzz(changes, damage) {
  const outcomes = new Set();
  const property = fc.asyncProperty(
    tensorLists,
    chunkSizes,
    changes,
    async (list, chunkBytes, change) => {
      outcomes.add(await loads(damage(save(list), change), chunkBytes));
    },
  );
  await fc.assert(property, SEEDED);
  assert.equal(outcomes.size, 2);
}

test("a file with changed bytes loads exactly, or is refused", async () => {
  const bytes = fc.oneof(fc.nat(255), fc.constantFrom(...Buffer.from('{}[]",:-.e019\\ ')));
  await fuzz(
    fc.array(fc.tuple(fc.nat(), bytes), { minLength: 1, maxLength: 3 }),
    (file, changes) => {
      for (const [at, byte] of changes) file[at % file.length] = byte;
      return file;
    },
  );
});

test("a header with any value in any field loads exactly, or is refused", async () => {
  const numbers = fc.oneof(fc.nat(16), fc.constantFrom(-1, 0.5, 2 ** 31, 2 ** 32, 2 ** 53, 1e308));
  const values = fc.oneof(
    fc.jsonValue(),
    fc.array(numbers, { maxLength: 3 }),
    fc.constantFrom("F4", "U8"),
  );
  const fields = fc.constantFrom("dtype", "shape", "data_offsets", "other");
  await fuzz(fc.tuple(fc.nat(), fields, values), (file, [index, field, value]) => {
    const [header, data] = split(file);
    const entries = Object.values(header);
    entries[index % entries.length][field] = value;
    return fileOf(header, data);
  });
});
