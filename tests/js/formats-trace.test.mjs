import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { test } from "node:test";
import fc from "fast-check";
import { tsImport } from "tsx/esm/api";

const source = (name) => tsImport(`../../pkg-template/${name}.ts`, import.meta.url);
const { RENTAL_KINDS } = await source("formats/snapshot");
const { readMemoryFile } = await source("inspect/read-file");
const { missingEvents, parseTrace, STEP, MAX_TRACE_BYTES } = await source("formats/trace");
const { TraceWriter } = await source("formats/trace-writer");

const read = (path) => readFileSync(new URL(path, import.meta.url), "utf8");
const SEEDED = { seed: 7, numRuns: 300 };

test("the sample of version 1 reads as it always has", () => {
  const trace = parseTrace(read("../samples/trace-v1.trace"));
  assert.equal(trace.version, 1);
  assert.equal(trace.cutShort, true);
  assert.deepEqual([...trace.sessionLabels], [[1, 'request "é"']]);
  assert.deepEqual(trace.rentals, [
    { id: 0, bytes: 1048576, session: 0, label: "weights" },
    { id: 1, bytes: 1000, session: 1, label: "two\nlines", alignment: 256, guard: true },
    { id: 2, bytes: 8192, session: 1, kind: "workspace" },
    { id: 3, bytes: 24, session: 1 },
  ]);
  assert.deepEqual([...trace.events], [0, 1, 2, ~1, 3, ~2, STEP]);
});

test("the sample of version 2 reads as it always has", () => {
  const { version, rentals, events } = parseTrace(read("../samples/trace-v2.trace"));
  assert.equal(version, 2);
  assert.deepEqual(rentals[2], {
    id: 2,
    bytes: 65500,
    session: 1,
    label: "layer b",
    kind: "mapped",
  });
  assert.deepEqual([...events], [0, 1, 2, ~2, 3]);
});

test("the unversioned sample reads as it always has", () => {
  const trace = parseTrace(read("../samples/trace-v0.trace"));
  assert.equal(trace.version, 0);
  assert.equal(trace.notes.get("model"), "two layers");
  assert.equal(trace.sessionLabels.size, 0);
  assert.deepEqual(trace.rentals, [
    { id: 0, bytes: 4096, session: 0 },
    { id: 1, bytes: 1000, session: 1 },
    { id: 2, bytes: 2000, session: 1 },
  ]);
  assert.deepEqual([...trace.events], [0, 1, 2, ~1, ~2, STEP]);
});

test("each trace of traces/ has the peak that its header states", () => {
  const names = readdirSync(new URL("../../traces", import.meta.url));
  for (const name of names.filter((file) => file.endsWith(".trace"))) {
    const text = read(`../../traces/${name}`);
    const { events, rentals } = parseTrace(text);
    let [live, peak] = [0, 0];
    for (const event of events.filter((each) => each !== STEP)) {
      live += event >= 0 ? rentals[event].bytes : -rentals[~event].bytes;
      peak = Math.max(peak, live);
    }
    assert.equal(peak, Number(/peak live (?:bytes: )?(\d+)/.exec(text)[1]), name);
  }
});

test("a trace reads the same however it was saved", () => {
  const clean = read("../samples/trace-v1.trace");
  for (const text of [
    `\ufeff${clean}`,
    clean.replaceAll("\n", "\r\n"),
    clean.replaceAll("\n", "\r"),
    clean.replaceAll("\n", " \n\n\t"),
    clean.trimEnd(),
    clean.replace("cut short", "Cut\u00a0short"),
    clean.replace(/^[afs]\b.*/gm, (line) => line.toUpperCase().replaceAll(" ", "\t")),
    `# my recording\n${clean}`,
  ]) {
    assert.deepEqual(parseTrace(text), parseTrace(clean));
  }
});

test("a recording that is cut inside an event opens the whole ones before it, and says so", () => {
  const writer = new TraceWriter(2 ** 20);
  writer.session(12, "é");
  for (let id = 0; id < 103; id++) writer.rent(64, 12, id === 5 ? { label: "é" } : {});
  for (const id of [102, 10, 1]) writer.free(id);
  writer.step();
  const bytes = Buffer.from(writer.text());
  const whole = parseTrace(writer.text());
  assert.equal(missingEvents(whole), undefined);
  for (let length = bytes.indexOf("\n"); length < bytes.length; length++) {
    const start = bytes.subarray(0, length);
    if (/^[^#].*\n$|^# [st].*\n$/.test(/.*\n?$/.exec(start)[0])) continue;
    const { trace } = readMemoryFile(start);
    assert.ok(trace.events.length >= (String(start).match(/^[afs].*\n/gm)?.length ?? 0));
    assert.match(missingEvents(trace), /cut off/, `at ${length}`);
    assert.deepEqual(trace.events, whole.events.subarray(0, trace.events.length));
    assert.deepEqual(trace.rentals, whole.rentals.slice(0, trace.rentals.length), `at ${length}`);
  }
});

test("a trace typed without a last newline opens whole", () => {
  const typed = "a 1 64 0\na 2 64 0\nf 1";
  assert.deepEqual(parseTrace(typed), parseTrace(`${typed}\n`));
  assert.deepEqual([...parseTrace(`# tensorheap-trace: 1\n${typed}`).events], [0, 1, ~0]);
});

test("a bad trace is refused, with its line and its cause", () => {
  for (const [text, message] of [
    ["", /no events/],
    ["# tensorheap-trace: 3\na 0 1 0", /^line 1: trace version "3" is unknown/],
    ["s\n# tensorheap-trace: 1", /^line 2: a second trace/],
    ["s\r\n\r\na 0 64", /^line 3: expected "a <id>/],
    ["a 0 64 0 9", /^line 1: expected/],
    ["a 0 1,024 0", /size must be a whole number in plain digits, not "1,024"/],
    ["a 0 1e3 0", /size must be/],
    ["a 0 -1 0", /size must be/],
    ["a 0 9007199254740993 0", /size must be/],
    ["a 0 1 0\na 0 1 0", /^line 2: id 0 is rented again/],
    ["a 0 1 0\nf 0\nf 0", /^line 3: id 0 is freed, but it is not live/],
    ['# rental 1: {"label":"x"}\na 0 1 0', /^line 2: .*describes rental 1, not 0/],
    ['# rental 0: {"alignment":96}\na 0 1 0', /96 is not a valid alignment/],
    ['# rental 0: {"Guard":true}\na 0 1 0', /unknown field "Guard"/],
    ['# rental 0: {"label":"x\na 0 1 0', /expected a JSON object/],
    ["\u001b[2Jhello", /found "\\u001b\[2Jhello"/],
    [" ".repeat(MAX_TRACE_BYTES + 1), /limit of 64.0 MiB/],
  ]) {
    assert.throws(() => parseTrace(text), { code: "INVALID_ARGUMENT", message });
  }
});

const label = fc.string({
  unit: fc.oneof(fc.constantFrom(...'\n\r\u2028#:"\\ ', "\ud800"), fc.string({ unit: "binary" })),
  maxLength: 4,
});
const details = fc.record(
  {
    label,
    kind: fc.constantFrom(...RENTAL_KINDS.filter((kind) => kind !== "tensor")),
    alignment: fc.integer({ min: 7, max: 32 }).map((power) => 2 ** power),
    guard: fc.constant(true),
  },
  { requiredKeys: [] },
);
const operations = fc.array(
  fc.oneof(
    fc.record({ bytes: fc.maxSafeNat(), session: fc.nat(5), details }),
    fc.record({ free: fc.nat() }),
    fc.record({ session: fc.nat(5), label }),
    fc.constant({}),
  ),
  { maxLength: 200, size: "max" },
);

/** Drives a writer, and keeps the trace that a reader should find. */
function record(ops, maxBytes) {
  const writer = new TraceWriter(maxBytes);
  const expected = { rentals: [], events: [], sessionLabels: new Map() };
  const live = [];
  for (const op of ops) {
    if ("bytes" in op) {
      const id = writer.rent(op.bytes, op.session, op.details);
      expected.rentals.push({ id, bytes: op.bytes, session: op.session, ...op.details });
      expected.events.push(id);
      live.push(id);
    } else if ("label" in op) {
      writer.session(op.session, op.label);
      expected.sessionLabels.set(op.session, op.label);
    } else if ("free" in op && live.length > 0) {
      const [id] = live.splice(op.free % live.length, 1);
      writer.free(id);
      expected.events.push(~id);
    } else {
      writer.step();
      expected.events.push(STEP);
    }
  }
  return { writer, expected };
}

test("what is written is read back, whatever the labels hold", () => {
  const roundTrips = fc.property(operations, (ops) => {
    const { writer, expected } = record(ops, 2 ** 20);
    const { rentals, events, sessionLabels, cutShort } = parseTrace(writer.text());
    assert.deepEqual({ rentals, events: [...events], sessionLabels }, expected);
    assert.equal(cutShort, false);
    assert.match(writer.text(), /^((#.*|a \d+ \d+ \d+|f \d+|s)\n)+$/);
  });
  fc.assert(roundTrips, SEEDED);
});

test("a full writer keeps a prefix within its limit, and says so", () => {
  const bounded = fc.property(operations, fc.integer({ min: 100, max: 6000 }), (ops, maxBytes) => {
    const { writer, expected } = record(ops, maxBytes);
    const { rentals, events, cutShort } = parseTrace(writer.text());
    assert.ok(Buffer.byteLength(writer.text()) <= maxBytes);
    assert.deepEqual([...events], expected.events.slice(0, events.length));
    assert.deepEqual(rentals, expected.rentals.slice(0, rentals.length));
    assert.equal(cutShort, writer.full);
    assert.ok(cutShort || events.length === expected.events.length);
  });
  fc.assert(bounded, SEEDED);
});

test("a mangled trace is either still sound or refused with a typed error", () => {
  const edit = fc.tuple(fc.nat(), fc.nat(12), fc.oneof(label, fc.stringMatching(/^[ \d]{0,3}$/)));
  const mangled = fc.property(operations, fc.array(edit, { maxLength: 3 }), (ops, edits) => {
    let text = record(ops.slice(0, 20), 2 ** 20).writer.text();
    for (const [place, cut, insert] of edits) {
      const at = place % (text.length + 1);
      text = text.slice(0, at) + insert + text.slice(at + cut);
    }
    let trace;
    try {
      trace = parseTrace(text);
    } catch (error) {
      assert.equal(error.code, "INVALID_ARGUMENT");
      assert.doesNotMatch(error.message, /\p{Cc}/u);
      return;
    }
    const live = new Set();
    for (const event of trace.events.filter((each) => each !== STEP)) {
      if (event < 0) assert.ok(live.delete(~event));
      else assert.ok(live.add(event) && Number.isSafeInteger(trace.rentals[event].bytes));
    }
  });
  fc.assert(mangled, { ...SEEDED, numRuns: 1000 });
});
