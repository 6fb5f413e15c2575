// The life of openModel's process in Node: a start that fails, an app that ends, and --watch.
import assert from "node:assert/strict";
import childProcess, { spawn } from "node:child_process";
import { EventEmitter, once } from "node:events";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { createSession, openModel } from "tensorheap/onnxruntime";
import { loadOrt, model, node, ortPath, TYPE, value, VERSIONS } from "../onnxruntime/onnx.mjs";
import { HUNGRY, writeFiles } from "../onnxruntime/samples.mjs";
import { temporaryFolder } from "../packaging/project.mjs";

const OPTIONS = { ortUrl: ortPath(VERSIONS[0]), wasm: { numThreads: 1 } };

/** A loop of `n` turns. */
const SPINNER = model({
  input: [value("n", [], TYPE.int64), value("go", [], TYPE.bool), value("x", [1])],
  output: [value("y", [1])],
  node: [
    node("Loop", ["n", "go", "x"], "y", {
      body: {
        input: [value("i", [], TYPE.int64), value("c", [], TYPE.bool), value("a", [1])],
        output: [value("d", [], TYPE.bool), value("b", [1])],
        node: [node("Identity", ["c"], "d"), node("Sin", ["a"], "b")],
      },
    }),
  ],
});

/** Prints its child's id once that is in a run of `argv[2]` turns, and exits at a line of input. */
const APP = `
  import childProcess from "node:child_process";
  import { openModel } from "${import.meta.resolve("tensorheap/onnxruntime")}";
  const { fork } = childProcess;
  let child;
  childProcess.fork = (...args) => (child = fork(...args));
  const model = await openModel(new URL("spinner.onnx", import.meta.url), ${JSON.stringify(OPTIONS)});
  const run = (turns) => model.run({
    n: { type: "int64", dims: [], data: BigInt64Array.of(turns) },
    go: { type: "bool", dims: [], data: Uint8Array.of(1) },
    x: { type: "float32", dims: [1], data: Float32Array.of(0) },
  });
  await run(1n);
  run(BigInt(process.argv[2]));
  setTimeout(() => console.log(child.pid), 300);
  process.stdin.on("data", () => process.exit());`;

const folder = writeFiles(temporaryFolder(), {
  "spinner.onnx": SPINNER,
  "app.mjs": APP,
  "old-ort.mjs": 'export const env = { wasm: {}, versions: { web: "1.18.0" } };',
});

async function startApp(t, flags, turns) {
  const args = [...flags, join(folder, "app.mjs"), String(turns)];
  const app = spawn(process.execPath, args, { stdio: ["pipe", "pipe", "inherit"] });
  t.after(() => app.kill());
  const [line] = await once(createInterface(app.stdout), "line");
  assert.match(line, /^[1-9]\d*$/);
  return { app, childPid: Number(line) };
}

for (const [how, end] of Object.entries({
  "process.exit()": (app) => app.stdin.write("\n"),
  SIGINT: (app) => app.kill("SIGINT"),
  SIGKILL: (app) => app.kill("SIGKILL"),
})) {
  test(`a child in an endless run ends with its app, at ${how}`, async (t) => {
    const { app, childPid } = await startApp(t, [], 2n ** 60n);
    // The child shares the app's output, which therefore closes only when both have ended.
    const closed = once(app, "close").then(() => true);
    end(app);
    const hasEnded = await Promise.race([closed, setTimeout(20_000, false, { ref: false })]);
    if (!hasEnded) process.kill(childPid, "SIGKILL");
    assert.ok(hasEnded);
  });
}

test("a model loads and runs under --watch", async (t) => {
  await startApp(t, ["--watch"], 1);
});

test("a fork that fails is WORKER_FAILED, and sends no signal", async (t) => {
  const kill = t.mock.fn();
  const fork = t.mock.method(childProcess, "fork", () => {
    // As Node leaves it when descriptors have run out: with no id, and no `send`.
    const child = Object.assign(new EventEmitter(), { kill, ref() {}, unref() {} });
    process.nextTick(() => child.emit("error", new Error("spawn node EMFILE")));
    return child;
  });
  await assert.rejects(openModel(HUNGRY, OPTIONS), { code: "WORKER_FAILED", message: /EMFILE/ });
  assert.equal(kill.mock.callCount(), 0);

  fork.mock.mockImplementation(() => assert.fail("spawn ENOMEM"));
  await assert.rejects(openModel(HUNGRY, OPTIONS), { code: "WORKER_FAILED", message: /ENOMEM/ });
});

test("openModel(ort, path) says what to call", async () => {
  await assert.rejects(openModel(loadOrt(), "model.onnx"), {
    code: "INVALID_ARGUMENT",
    message: /openModel\(source, options\)/,
  });
});

test("an ORT before 1.22 is UNSUPPORTED", async () => {
  const { InferenceSession } = loadOrt();
  const refusal = { code: "UNSUPPORTED", message: /onnxruntime-web 1\.22 or newer/ };
  for (const env of [{}, { versions: { web: "1.9.0" } }, { versions: { web: "1.21.1" } }]) {
    await assert.rejects(createSession({ InferenceSession, env }, HUNGRY), refusal);
  }
  await assert.rejects(openModel(HUNGRY, { ortUrl: join(folder, "old-ort.mjs") }), refusal);
  for (const web of ["1.22.0-dev.20250409", "1.100.0", "2.0.0"]) {
    await (await createSession({ InferenceSession, env: { versions: { web } } }, HUNGRY)).release();
  }
});
