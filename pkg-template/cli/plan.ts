import { InvalidArgumentError, Option, type Command } from "commander";
import { invalid, TensorHeapError } from "../base/errors.js";
import type { Row } from "../inspect/csv-read.js";
import { formatBufferCsv, isFormula } from "../inspect/csv-write.js";
import { watchedPlan } from "../plan/buffers.js";
import { watchedPlanGraph } from "../plan/graph.js";
import type { GraphOptions, Plan, PlanOptions } from "../plan/types.js";
import type { Watcher } from "../plan/wire.js";
import { counted, describe, inert } from "../base/text.js";
import { withInlinedPlanner } from "../bridge/wasm/inlined-planner.js";
import { inFile } from "./input.js";
import { checkOutput, writeWhole } from "./output.js";
import { readPlanInput } from "./plan-files.js";

interface Flags {
  input?: string;
  output?: string;
  alignment?: number;
  dims?: Record<string, number>;
  capacity?: number;
  timeout?: number;
  validate?: boolean;
  "validate=true"?: boolean;
}

const FORMAT_HELP = `
The CSV is minimalloc's. Its columns are id, lower, upper and size, and optionally
alignment, offset, hint and gaps. A buffer is live from lower until just before upper.
The output is the same rows with their offsets.

A graph is what planGraph() takes, as JSON. The output is then the plan as JSON, which
session.bind() takes. The exit status is 1 if there is no plan.

Examples:
  tensorheap plan model.csv --capacity 1048576 --output planned.csv
  tensorheap plan graph.json --dims batch=1,seq=512 --output plan.json`;

export function addPlanCommand(program: Command): void {
  program
    .command("plan")
    .description(
      "give each buffer of a CSV file, graph or trace an offset, in as little memory as it can",
    )
    .argument("[file]", "a CSV file, a graph, a trace, or - for standard input")
    .option("--input <file>", "the same as [file]")
    .option("--output <file>", "write here instead of to standard output")
    .option(
      "--alignment <bytes>",
      "make every offset a multiple of this (default: 1; for a graph, 64)",
      byteCount(1),
    )
    .option("--dims <name=size,...>", "give a graph's named dimensions their sizes", parseDims)
    .option("--capacity <bytes>", "stop at the first plan that fits, or fail", byteCount(0))
    .option("--timeout <time>", "search this long, as in 500ms, 30s or 1m30s", parseDurationMs)
    .option("--validate", "print PASS once the plan is verified (it always is)")
    // minimalloc's other spellings. An optional value would swallow the file's name.
    .addOption(new Option("--validate=true").hideHelp())
    .addOption(new Option("--validate=false").hideHelp())
    .addHelpText("after", FORMAT_HELP)
    .action(withInlinedPlanner(run));
}

function byteCount(least: number): (text: string) => number {
  return (text) => {
    const bytes = Number(text);
    if (/^\d+$/.test(text) && Number.isSafeInteger(bytes) && bytes >= least) return bytes;
    throw new InvalidArgumentError(`Give a number of bytes in plain digits, ${least} or more.`);
  };
}

/** The flag may be given several times. */
function parseDims(text: string, earlier: Record<string, number> = {}): Record<string, number> {
  const dims = new Map(Object.entries(earlier));
  for (const setting of text.split(",")) {
    const [, name, size] = /^\s*(.*\S)\s*=\s*(\d+)\s*$/.exec(setting) ?? [];
    if (name === undefined) throw new InvalidArgumentError("Write it as in batch=1,seq=512.");
    if (dims.has(name)) throw new InvalidArgumentError(`${describe(name)} is given twice.`);
    dims.set(name, Number(size));
  }
  return Object.fromEntries(dims);
}

const UNIT_MS = { ns: 1e-6, us: 1e-3, ms: 1, s: 1e3, m: 60e3, h: 3600e3 };

/** Durations as minimalloc takes them. */
function parseDurationMs(text: string): number {
  if (text === "0" || text === "inf") return text === "0" ? 0 : Infinity;
  let ms = 0;
  const rest = text.replace(/(\d*\.?\d+)(ns|us|ms|s|m|h)/gy, (_, count, unit) => {
    ms += Number(count) * UNIT_MS[unit as keyof typeof UNIT_MS];
    return "";
  });
  if (text !== "" && rest === "") return ms;
  throw new InvalidArgumentError("Give a time with its unit, such as 500ms, 30s or 1m30s.");
}

/** A plan, and how to write it. */
interface Outcome {
  plan: Plan;
  format(isForTerminal: boolean): string;
}

async function run(file: string | undefined, flags: Flags): Promise<void> {
  const { input, output = "-", alignment, capacity, timeout, dims } = flags;
  const path = file ?? input;
  if (path === undefined) throw invalid("name the file to plan; see tensorheap plan --help");
  if (file !== undefined && input !== undefined) throw invalid("give a file or --input, not both");

  const given = await readPlanInput(path);
  if (output !== "-") await inFile(output, () => checkOutput(output, path, given.dropped));
  const options = { alignment, capacity, timeLimitMs: timeout };
  const { plan, format } = await inFile(path, async () => {
    if ("graph" in given) return graphOutcome(given.graph, { ...options, dims });
    if (dims !== undefined) throw invalid("--dims is for a graph, and this file holds buffers");
    return rowsOutcome(given.rows, { ...options, alignment: alignment ?? 1 });
  });

  if (output === "-") process.stdout.write(format(process.stdout.isTTY));
  else await inFile(output, () => writeWhole(output, format(false)));
  const { buffers, size, lowerBound, optimal } = plan;
  const verdict = optimal ? ", optimal" : "";
  console.error(`${counted(buffers.length, "buffer")}: ${standing(size, lowerBound)}${verdict}`);
  if (flags.validate || flags["validate=true"]) console.error("PASS");
}

function graphOutcome(graph: object, options: GraphOptions): Outcome {
  const plan = watchedPlanGraph(graph, options, progressReporter());
  // JSON reads the escapes of `inert` back as they were.
  return { plan, format: () => `${inert(JSON.stringify(plan))}\n` };
}

function rowsOutcome(rows: Row[], options: PlanOptions): Outcome {
  const gapped = rows.filter(({ gaps }) => gaps !== undefined).length;
  if (gapped > 0)
    console.error(`note: gaps are not used; buffers with gaps (${gapped}) are planned whole`);
  const plan = planRows(rows, options, gapped > 0);
  plan.optimal &&= gapped === 0;

  const formulas = rows.filter(({ id }) => isFormula(id)).length;
  if (formulas > 0)
    console.error(`note: ids that look like formulas (${formulas}) get a leading '`);
  const format = (isForTerminal: boolean) => {
    const shown = isForTerminal ? rows.map((row) => ({ ...row, id: inert(row.id) })) : rows;
    return formatBufferCsv(shown, plan.offsets);
  };
  return { plan, format };
}

function planRows(rows: Row[], options: PlanOptions, hasGaps: boolean): Plan {
  const attempt = (idOf: (row: Row, index: number) => string | number) => {
    const buffers = rows.map((row, index) => ({ ...row, id: idOf(row, index) }));
    return watchedPlan(buffers, options, progressReporter());
  };
  try {
    return attempt((_, index) => index);
  } catch (error) {
    if (!(error instanceof TensorHeapError)) throw error;
    if (error.code === "PLAN_DOES_NOT_FIT" && hasGaps) {
      throw invalid(`with gaps ignored, ${error.message}`);
    }
    if (error.code !== "INVALID_ARGUMENT") throw error;
    // Such errors come before any search, so names are made only now, to get it again with them.
    return attempt(({ id, line }, index) => (line === undefined ? index : `line ${line}: ${id}`));
  }
}

function standing(size: number, lowerBound: number): string {
  const ratio = size === lowerBound ? 1 : size / lowerBound;
  return `size ${size}, lower bound ${lowerBound}, ratio ${ratio.toFixed(6)}`;
}

/** Says nothing in the first second, and less often as the search goes on. */
function progressReporter(): Watcher {
  const startMs = performance.now();
  let nextSeconds = 1;
  return (size, lowerBound) => {
    const seconds = (performance.now() - startMs) / 1000;
    if (seconds < nextSeconds) return;
    nextSeconds = Math.floor(seconds) + Math.ceil(seconds / 5);
    const state = size === 0 ? "making a first plan" : `best so far: ${standing(size, lowerBound)}`;
    console.error(`searching for ${Math.floor(seconds)} s, ${state}`);
  };
}
