import { InvalidArgumentError, Option, type Command } from "commander";
import "../index.js";
import { invalid, TensorHeapError } from "../errors.js";
import type { Row } from "../formats/csv-read.js";
import { formatBufferCsv, isFormula } from "../formats/csv-write.js";
import { watchedPlan } from "../plan/buffers.js";
import type { Plan, PlanOptions } from "../plan/types.js";
import type { Watcher } from "../plan/wire.js";
import { inert } from "../text.js";
import { inFile } from "./input.js";
import { readRows, writeWhole } from "./plan-files.js";

interface Flags {
  input?: string;
  output?: string;
  alignment: number;
  capacity?: number;
  timeout?: number;
  validate?: boolean;
  "validate=true"?: boolean;
}

const FORMAT_HELP = `
The CSV is minimalloc's. Its columns are id, lower, upper and size, and optionally
alignment, offset, hint and gaps. A buffer is live from lower until just before upper.
The output is the same rows with their offsets. The exit status is 1 if there is no plan.

Example:
  tensorheap plan model.csv --capacity 1048576 --output planned.csv`;

export function addPlanCommand(program: Command): void {
  program
    .command("plan")
    .description("give each buffer of a CSV file or trace an offset, in as little memory as it can")
    .argument("[file]", "a CSV file, a .trace, or - for CSV on standard input")
    .option("--input <file>", "the same as [file]")
    .option("--output <file>", "write here instead of to standard output")
    .option("--alignment <bytes>", "make every offset a multiple of this", byteCount(1), 1)
    .option("--capacity <bytes>", "stop at the first plan that fits, or fail", byteCount(0))
    .option("--timeout <time>", "search this long, as in 500ms, 30s or 1m30s", parseDurationMs)
    .option("--validate", "print PASS once the plan is verified (it always is)")
    // minimalloc's other spellings. An optional value would swallow the file's name.
    .addOption(new Option("--validate=true").hideHelp())
    .addOption(new Option("--validate=false").hideHelp())
    .addHelpText("after", FORMAT_HELP)
    .action(run);
}

function byteCount(least: number): (text: string) => number {
  return (text) => {
    const bytes = Number(text);
    if (/^\d+$/.test(text) && Number.isSafeInteger(bytes) && bytes >= least) return bytes;
    throw new InvalidArgumentError(`Give a number of bytes in plain digits, ${least} or more.`);
  };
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

async function run(file: string | undefined, flags: Flags): Promise<void> {
  const { input, output = "-", alignment, capacity, timeout } = flags;
  const path = file ?? input;
  if (path === undefined) throw invalid("name the file to plan; see tensorheap plan --help");
  if (file !== undefined && input !== undefined) throw invalid("give a file or --input, not both");

  const rows = await readRows(path);
  const gapped = rows.filter(({ gaps }) => gaps !== undefined).length;
  if (gapped > 0)
    console.error(`note: gaps are not used; buffers with gaps (${gapped}) are planned whole`);
  const options = { alignment, capacity, timeLimitMs: timeout };
  const plan = await inFile(path, async () => planRows(rows, options, gapped > 0));

  const formulas = rows.filter(({ id }) => isFormula(id)).length;
  if (formulas > 0)
    console.error(`note: ids that look like formulas (${formulas}) get a leading '`);
  if (output === "-") {
    const shown = process.stdout.isTTY ? rows.map((row) => ({ ...row, id: inert(row.id) })) : rows;
    process.stdout.write(formatBufferCsv(shown, plan.offsets));
  } else {
    await inFile(output, () => writeWhole(output, formatBufferCsv(rows, plan.offsets)));
  }
  const verdict = plan.optimal && gapped === 0 ? ", optimal" : "";
  console.error(`${rows.length} buffers: ${standing(plan.size, plan.lowerBound)}${verdict}`);
  if (flags.validate || flags["validate=true"]) console.error("PASS");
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
