import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, truncateSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { createPool } from "tensorheap";
import { ROOT } from "../support/toolchain.mjs";

const scratch = mkdtempSync(join(tmpdir(), "tensorheap-replay-"));
after(() => rmSync(scratch, { recursive: true }));

function saved(content) {
  const path = join(scratch, "saved.trace");
  writeFileSync(path, content);
  return path;
}

const replay = (...args) =>
  spawnSync(process.execPath, ["pkg/cli.js", "replay", ...args], { cwd: ROOT, encoding: "utf8" });

function figures(...args) {
  const { status, stdout, stderr } = replay(...args);
  assert.equal(status, 0, stderr);
  const rows = stdout.matchAll(/^(\D+?) +(\d+) bytes/gm);
  return Object.fromEntries(Array.from(rows, ([, name, bytes]) => [name, Number(bytes)]));
}

function refusal(...args) {
  const { status, stdout, stderr } = replay(...args);
  assert.notEqual(status, 0);
  assert.equal(stdout, "");
  assert.doesNotMatch(stderr, /^\s+at /m);
  return stderr;
}

/** Plays a trace with a parser of its own, as a user's program would make the calls. */
function play(path, options) {
  const pool = createPool(options);
  const live = new Map();
  for (const line of readFileSync(join(ROOT, path), "utf8").split("\n")) {
    const [op, id, bytes] = line.split(" ");
    if (op === "a") live.set(id, pool.root.empty("uint8", [Number(bytes)]));
    if (op === "f") live.get(id).release();
  }
  const stats = pool.stats();
  pool.dispose();
  return stats;
}

const MIB = 2 ** 20;
const HOLE = `a 0 ${MIB} 0\na 1 ${MIB} 0\nf 0\na 2 ${2 * MIB} 0\n`;

test("it reports a hole as waste, and compaction closes it", () => {
  assert.deepEqual(figures(saved(HOLE)), {
    "Peak live": 3 * MIB,
    "High-water mark": 4 * MIB,
    Waste: MIB,
    "Live at the end": 3 * MIB,
    "Enough maxBytes": 4 * MIB,
  });
  const compacted = figures(saved(HOLE), "--compact");
  assert.deepEqual([compacted.Waste, compacted.Moved], [0, MIB]);
});

test("compaction leaves alone what a pool never moves", () => {
  const fixed = HOLE.replace("a 1", '# rental 1: {"kind":"malloc"}\na 1');
  assert.equal(figures(saved(fixed), "--compact").Moved, 0);
});

for (const compact of [false, true]) {
  const [path, flags] = ["traces/minilm.trace", compact ? ["--compact"] : []];

  test(`its maxBytes is enough for a real trace (compact: ${compact})`, () => {
    const report = figures(path, ...flags);
    assert.equal(report["Peak live"], 186183536);
    const stats = play(path, { compact, maxBytes: report["Enough maxBytes"] });
    assert.equal(stats.peakLiveBytes, report["Peak live"]);
    assert.ok(report["Enough maxBytes"] <= report["High-water mark"] * 1.01);
  });

  test(`--json prints stats() (compact: ${compact})`, () => {
    assert.deepEqual(JSON.parse(replay(path, "--json", ...flags).stdout), play(path, { compact }));
  });
}

test("a recording replays to the figures of the pool that made it", () => {
  const pool = createPool();
  const recording = pool.record();
  pool.root.empty("float32", [5000], { label: "weights", alignment: 4096 });
  for (let request = 1; request < 20; request++) {
    pool.run((session) => {
      session.empty("uint8", [request * 777], { guard: true }).moveTo(pool.root);
      session.workspace(request * 5000);
      session.malloc(request * 13);
      session.region(request * 1024);
    });
  }
  const replayed = JSON.parse(replay(saved(recording.stop()), "--json").stdout);
  for (const name of ["peakLiveBytes", "liveBytes", "usedBytes", "highWaterBytes"]) {
    assert.equal(replayed[name], pool.stats()[name], name);
  }
});

test("- is standard input", () => {
  const options = { cwd: ROOT, encoding: "utf8", input: HOLE };
  const { stdout } = spawnSync(process.execPath, ["pkg/cli.js", "replay", "-", "--json"], options);
  assert.equal(JSON.parse(stdout).peakLiveBytes, 3 * MIB);
});

test("a recording that was cut short, or is empty, still replays", () => {
  assert.match(replay("tests/samples/trace-v1.trace").stderr, /later events are missing/);
  assert.match(replay(saved("# tensorheap-trace: 1\na 0 64 1")).stderr, /cut off/);
  assert.equal(figures(saved("# tensorheap-trace: 1\n"))["Peak live"], 0);
});

test("a trace past 4 GiB uses a 64-bit memory, or says that the engine has none", () => {
  const path = saved(`a 0 ${3 * 2 ** 30} 0\na 1 ${2 * 2 ** 30} 0\n`);
  try {
    createPool({ memory64: true }).dispose();
  } catch {
    return assert.match(refusal(path), /no 64-bit memory/);
  }
  assert.match(replay(path).stdout, /Enough maxBytes +5368709120 bytes.*memory64: true/);
  assert.match(refusal(saved(`a 0 ${2 ** 50} 0\n`)), /does not fit even a 64-bit memory/);
});

test("a wrong file is refused with its name and the cause", () => {
  assert.match(refusal(saved("a 0 64 0\nf 1\n")), /saved\.trace: line 2: id 1 is freed/);
  assert.match(refusal(saved(Buffer.from("\ufeffs\n", "utf16le"))), /not UTF-8/);
  assert.match(refusal("docs/images/viewer.png"), /a binary file, not a trace/);
  assert.match(refusal(saved("<svg>\n<text font-size='1'/></svg>")), /This is not a trace/);
  assert.match(refusal(saved('{"format":')), /starts like JSON but is not/);
  assert.match(refusal("package.json"), /neither a snapshot .* nor a plan/);
  assert.match(refusal("tests/samples/graph.json"), /a graph.*`tensorheap plan`/);
  assert.match(refusal("tests/samples/snapshot-v1.json"), /is a snapshot, not a trace/);
  assert.match(refusal("missing.trace"), /missing\.trace: .*no such file/);
  assert.match(refusal("traces"), /traces: .*directory/);
  const huge = saved("");
  truncateSync(huge, 64 * MIB + 1);
  assert.match(refusal(huge), /larger than the limit of 64.0 MiB/);
});
