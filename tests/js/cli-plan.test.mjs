import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { chmodSync, linkSync, mkdtempSync, openSync, readdirSync } from "node:fs";
import { readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { parse } from "csv-parse/sync";
import { createPool, planGraph } from "tensorheap";
import { large } from "../support/plan-instances.mjs";
import { ROOT } from "../support/toolchain.mjs";

const SAMPLE = join(ROOT, "tests/samples/plan-buffers.csv");
const HEADER = "id,lower,upper,size";

function command(args, input) {
  const options = { input, encoding: "utf8", maxBuffer: 2 ** 26 };
  return spawnSync(process.execPath, [join(ROOT, "pkg/cli.js"), "plan", ...args], options);
}

function planned(input, ...args) {
  const { status, stdout, stderr } = command(["-", ...args], input);
  assert.equal(status, 0, stderr);
  return { stdout, stderr, rows: parse(stdout, { columns: true }) };
}

function assertFails(args, input, message) {
  const { status, stdout, stderr } = command(args, input);
  assert.deepEqual([status, stdout], [1, ""], stderr);
  assert.match(stderr, message);
  assert.doesNotMatch(stderr, /\n\s+at /);
}

function scratch(t) {
  const folder = mkdtempSync(join(tmpdir(), "tensorheap-plan-"));
  t.after(() => rmSync(folder, { recursive: true }));
  return folder;
}

test("it writes the rows with their offsets, and reads its own output as fixed", () => {
  const { stdout, stderr } = command([SAMPLE]);
  assert.equal(stderr, "6 buffers: size 155648, lower bound 155648, ratio 1.000000, optimal\n");
  assert.equal(stdout.replace(/,\w+$/gm, ""), readFileSync(SAMPLE, "utf8"));
  assert.equal(planned(stdout).stdout, stdout);
});

test("it takes minimalloc's flags, and leaves the output alone when it fails", (t) => {
  const folder = scratch(t);
  const output = join(folder, "out.csv");
  const flags = [`--input=${SAMPLE}`, `--output=${output}`, "--timeout=1m30s"];
  writeFileSync(output, "earlier");
  assertFails([...flags, "--capacity=155647"], "", /no plan fits in 155647 bytes/);
  assert.equal(readFileSync(output, "utf8"), "earlier");
  for (const validate of ["--validate", "--validate=true"]) {
    const { status, stdout, stderr } = command([...flags, "--capacity=155648", validate]);
    assert.deepEqual([status, stdout], [0, ""]);
    assert.match(stderr, /\nPASS\n$/);
  }
  assert.equal(readFileSync(output, "utf8"), command([SAMPLE]).stdout);
  assertFails(
    [SAMPLE, "--output", join(folder, "absent/out.csv")],
    "",
    /no such file or directory/,
  );
  assert.deepEqual(readdirSync(folder), ["out.csv"]);
});

test("old column names, with an inclusive end, and the optional columns", () => {
  const input =
    "size,end,begin,buffer_id,other,hint,gaps,alignment\n3,9,0,a,x,7,2-3@0:1,1\n4,9,9,b,y,-1,,8\n";
  const { stdout, stderr } = planned(input);
  assert.equal(
    stdout,
    `${HEADER},alignment,hint,gaps,offset\na,0,10,3,1,7,2-4@0:1,4\nb,9,10,4,8,-1,,0\n`,
  );
  assert.match(stderr, /planned whole/);
  assert.doesNotMatch(stderr, /optimal/);
  assert.match(planned(`${HEADER}\na,0,1,3\nb,0,1,3`, "--alignment", "16").stderr, /size 32,/);
});

test("a file as spreadsheets save it reads like a clean one", () => {
  const clean = readFileSync(SAMPLE, "utf8");
  const { stdout } = planned(clean);
  const semicolons = clean.replaceAll(",", ";").replaceAll("\n", ";\r\n;;;;\r\n");
  for (const variant of [
    `\ufeffBuffers, by size\r\n\r\n${semicolons.replace("lower", " Lower ")}`,
    clean.replace(/[^,\n]+/g, '"$&"').replaceAll(",", "\t"),
    clean.replace(/\d+$/gm, (size) => Number(size).toExponential(6)),
    clean.replace(/\d$/gm, "$&.0").replaceAll("\n", "\n\n"),
  ]) {
    assert.equal(planned(variant).stdout, stdout);
  }
});

test("ids come back as they were, except that a formula is made text", () => {
  const ids = ["007", "a,b", 'say "x"', "two\nlines", " pad ", "-1", "@main.0", "", "007", "=1+1"];
  const input = ids.map((id) => `"${id.replaceAll('"', '""')}",0,1,1`).join("\n");
  const { rows, stderr } = planned(`${HEADER}\n${input}`);
  assert.deepEqual(
    rows.map(({ id }) => id),
    ids.with(-1, "'=1+1"),
  );
  assert.match(stderr, /formulas \(1\)/);
});

test("a bad row is reported by line and column", () => {
  const cases = [
    [`Title\n${HEADER}\na,0,1,1\n\nb,0,1,1.024`, /line 5, column 4 \(size\): .* found "1.024"/],
    [`${HEADER}\na,0,1,1.23E+11`, /line 2, column 4 \(size\): .* all its digits/],
    [`${HEADER}\na,0,1,4\nb,0,1,3\nTotal,0,2,7`, /line 4: this looks like a row of totals/],
    [`${HEADER}\na,0,1,-4`, /line 2, column 4 \(size\): expected 0 or more/],
    [`${HEADER}\na,0,1,9007199254740993`, /line 2, column 4 \(size\): expected within/],
    [`${HEADER}\na,5,1,4`, /line 2, column 3 \(upper\): the buffer ends before it starts/],
    [`${HEADER}\na,0,1`, /line 2, column 4 \(size\): the header has 4 fields, but this row has 3/],
    [`${HEADER}\na,0,1,1,024`, /line 2, column 5: the header has 4 fields/],
    [`${HEADER}\n"a,0,1,1\nb,0,1,1`, /line 2, column 1: a quote is never closed/],
    [`${HEADER},offset\na,0,1,1,`, /line 2, column 5 \(offset\): .* an empty cell/],
    [`${HEADER},gaps\na,0,9,1,3`, /line 2, column 5 \(gaps\)/],
    [`${HEADER},end\n`, /line 1, column 5 \(end\): column 3 already gives upper/],
    ["id,lower,size\n", /line 1: there is no column upper/],
    [
      `${HEADER},offset\n\x1b[2J,0,2,4,0\nb,1,3,4,3`,
      /"line 2: \\u001b\[2J" and "line 3: b" overlap/,
    ],
    ["", /the file is empty/],
    [Buffer.from(`\ufeff${HEADER}`, "utf16le"), /not UTF-8/],
    [`${HEADER}\n${"a,0,1,1\n".repeat(1_100_000)}`, /limit of 1048576 buffers/],
  ];
  for (const [input, message] of cases) assertFails(["-"], input, message);
});

test("bad arguments are explained, and --help lists the good ones", () => {
  assertFails([], "", /name the file/);
  assertFails(["absent.csv"], "", /absent\.csv: no such file/);
  assertFails([SAMPLE, "--timeout=30"], "", /with its unit/);
  assertFails([SAMPLE, "--capacity=1e6"], "", /plain digits/);
  assert.match(command(["--help"]).stdout, /--capacity <bytes>[^]*lower, upper and size/);
});

test("the output never replaces what it does not hold, nor a read-only file", (t) => {
  const folder = scratch(t);
  const [input, symbolic, hard] = ["in", "symbolic", "hard"].map((name) => join(folder, name));
  writeFileSync(input, "");
  symlinkSync(input, symbolic);
  linkSync(input, hard);
  for (const [text, lost] of [
    ["a 0 100 0\n", /would lose the trace/],
    [`${HEADER},Owner\na,0,1,4,me\n`, /would lose its column "Owner"/],
    [`My buffers\n${HEADER}\na,0,1,4\n`, /would lose the lines above its header/],
  ]) {
    writeFileSync(input, text);
    for (const output of [input, symbolic, hard])
      assertFails([input, "--output", output], "", lost);
    const args = [join(ROOT, "pkg/cli.js"), "plan", "-", "--output", input];
    assert.match(`${spawnSync(process.execPath, args, { stdio: [openSync(input)] }).stderr}`, lost);
    assert.equal(readFileSync(input, "utf8"), text);
  }
  writeFileSync(input, `${HEADER}\na,0,1,4\n`);
  assert.equal(command([input, "--output", input]).status, 0);
  chmodSync(input, 0o444);
  assertFails([SAMPLE, "--output", input], "", /read-only/);
  assert.equal(readFileSync(input, "utf8"), `${HEADER},offset\na,0,1,4,0\n`);
});

test("a file of another kind is told what it is not, and what is read", () => {
  for (const [input, message] of [
    [readFileSync(join(ROOT, "docs/images/viewer.png")), /a binary file, not a CSV .* or a trace/],
    ['<svg id="size">\n</svg>', /found "<svg .* not a CSV .* or a trace/],
    [readFileSync(join(ROOT, "tests/samples/snapshot-v1.json")), /is JSON, not a CSV/],
  ]) {
    assertFails(["-"], input, message);
  }
  assert.equal(planned(`[Draft]\na 1 st try\n${HEADER}\na,0,1,4`).rows.length, 1);
});

test("it plans a graph as planGraph does, and the output binds", (t) => {
  const text = readFileSync(join(ROOT, "tests/samples/graph.json"), "utf8");
  const path = join(scratch(t), "graph.json");
  writeFileSync(path, `\ufeff${text}`);
  const { stdout, stderr } = command([path, "--dims", "batch=1, other=2", "--dims=seq=8"]);
  assert.deepEqual(JSON.parse(stdout), planGraph(JSON.parse(text), { dims: { seq: 8 } }));
  assert.equal(stderr, "8 buffers: size 768, lower bound 768, ratio 1.000000, optimal\n");
  assert.equal(createPool().root.bind(JSON.parse(stdout)).get("key").byteLength, 256);

  assertFails([path], "", /graph\.json: .*the dimension "seq" has no value/);
  assertFails([path, "--dims", "seq"], "", /as in batch=1,seq=512/);
  assertFails([path, "--dims", "seq=1,seq=2"], "", /"seq" is given twice/);
  assertFails([path, "--dims", "seq=8", "--capacity", "512"], "", /no plan fits/);
  assertFails([path, "--dims", "seq=8", "--output", path], "", /would lose the graph/);
  assertFails([SAMPLE, "--dims", "seq=8"], "", /--dims is for a graph/);
});

test("it plans a trace, under any name and from standard input", (t) => {
  const path = join(scratch(t), "run.trace.txt");
  writeFileSync(path, "a 0 100 0\na 1 50 0\nf 0\ns\na 2 100 0\n");
  const { stdout, stderr } = command([path]);
  assert.equal(stdout.replace(/,\w+$/gm, ""), `${HEADER}\n0,0,2,100\n1,1,5,50\n2,4,5,100\n`);
  assert.match(stderr, /size 150,/);
  assert.equal(planned(readFileSync(path)).stdout, stdout);
});

test("a long search shows its progress, and ends with its best plan", () => {
  const lines = large("dense", 2000).map(({ lower, upper, size }) => `x,${lower},${upper},${size}`);
  const { rows, stderr } = planned([HEADER, ...lines].join("\n"), "--timeout=1.5s");
  assert.equal(rows.length, 2000);
  assert.match(stderr, /^searching for \d+ s, /);
});
