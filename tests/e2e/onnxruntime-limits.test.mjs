// Files that are small but hold very much, each in a process whose JavaScript heap is capped.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { test } from "node:test";
import { model, onnx, TYPE, value, weight } from "../onnxruntime/onnx.mjs";
import { writeFiles } from "../onnxruntime/samples.mjs";
import { temporaryFolder } from "../packaging/project.mjs";

const MIB = 2 ** 20;
const folder = temporaryFolder();
const field = (number, bytes) =>
  onnx.ModelProto.encode({})
    .uint32(8 * number + 2)
    .bytes(bytes)
    .finish();
const withGraph = (...parts) =>
  Buffer.concat([field(7, Buffer.concat(parts)), model(undefined, { graph: undefined })]);

/** An ORT that only reports how far the load got. */
const LOAD = `
  import { createSession } from "tensorheap/onnxruntime";
  const baseBytes = process.memoryUsage.rss();
  const ort = { Tensor() {}, InferenceSession: { create: async () => { throw new Error("reached ORT"); } } };
  const { code, message } = await createSession(ort, process.argv[1]).catch((error) => error);
  console.log(JSON.stringify({ code, message, addedBytes: 1024 * process.resourceUsage().maxRSS - baseBytes }));
`;

function load(bytes) {
  const path = join(writeFiles(folder, { "model.onnx": bytes }), "model.onnx");
  const args = ["--max-old-space-size=64", "--input-type=module", "--eval", LOAD, path];
  // A child's peak starts at that of the process that it was forked from, so a small one is put between.
  return JSON.parse(
    execFileSync("sh", ["-c", '"$@"; exit', "sh", process.execPath, ...args], { encoding: "utf8" }),
  );
}

const REFUSED = {
  "one node of 20 million inputs": [
    () => withGraph(field(1, Buffer.alloc(40e6, "\x0a\x00"))),
    /more than 4000000 inputs/,
  ],
  "20 million declared values": [
    () => withGraph(Buffer.alloc(40e6, "\x6a\x00")),
    /more than 4000000 inputs/,
  ],
  "1,000,001 messages": [() => withGraph(Buffer.alloc(2e6, "\x0a\x00")), /more than 1000000 nodes/],
};
for (const [name, [bytes, expected]] of Object.entries(REFUSED)) {
  test(`${name} is refused`, () => {
    const { code, message, addedBytes } = load(bytes());
    assert.equal(code, "INVALID_ARGUMENT");
    assert.match(message, expected);
    assert.ok(addedBytes < 100 * MIB, `${addedBytes / MIB} MiB`);
  });
}

test("a graph of 499,000 nodes takes a small multiple of its size, with a table to rewrite too", () => {
  const name = (at) => `/layers/value_${at}`;
  const nodes = Array.from({ length: 499_000 }, (_, at) => {
    const [from, to] = [name(at), name(at + 1)].map(
      (text) => String.fromCharCode(text.length) + text,
    );
    const body = `\x0a${from}\x12${to}\x22\x08Identity`;
    return `\x0a${String.fromCharCode(body.length)}${body}`;
  });
  const ends = { input: [value("ids", [1], TYPE.int64)], output: [value(name(nodes.length))] };
  const table = {
    initializer: [weight("table", [1024, 256], 1)],
    node: [{ opType: "Gather", input: ["table", "ids"], output: [name(0)] }],
  };
  const plain = { node: [{ opType: "Identity", input: ["ids"], output: [name(0)] }] };
  for (const [first, multiple] of [
    [plain, 8],
    [table, 14],
  ]) {
    const bytes = withGraph(
      onnx.GraphProto.encode({ ...ends, ...first }).finish(),
      Buffer.from(nodes.join(""), "latin1"),
    );
    const { message, addedBytes } = load(bytes);
    assert.equal(message, "reached ORT");
    assert.ok(
      addedBytes < multiple * bytes.length,
      `${addedBytes / bytes.length} times ${bytes.length}`,
    );
  }
});
