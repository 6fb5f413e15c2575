// npm start: ranks sentences against a query with MiniLM, and shows what the memory came to.
import { readFileSync, statSync } from "node:fs";
import { resolve } from "node:path";
import { SingleBar } from "cli-progress";
import { Command, InvalidArgumentError } from "commander";
import { formatBytes, inert } from "../../pkg-template/base/text.js";
import { readFolder } from "./folder.js";
import { runJob, sameBits, type Outcome } from "./job.js";
import { MAX_TOKENS, similarity, splitRows } from "./minilm.js";
import { fetchModel, MODEL } from "./model-files.js";
import { QUERY, requestsFor, SENTENCES } from "./sentences.js";

const MIB = 2 ** 20;
const DEFAULT_BUDGET_MIB = 16;
const SHOWN_LENGTH = 80;

/** npm runs scripts from the package's root, but paths are typed where the user is. */
const userPath = (path: string) => resolve(process.env.INIT_CWD ?? ".", path);

function readLines(path: string): string[] {
  const bytes = readFileSync(path);
  let text;
  try {
    text = new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch (cause) {
    throw new Error(`${path} is not UTF-8 text`, { cause });
  }
  return text.split(/[\r\n]+/);
}

function printRanking(query: string, sentences: string[], { results }: Outcome): void {
  const [target, ...vectors] = results.flatMap((r) => splitRows(r.vectors, r.tokenCounts.length));
  const tokenCounts = results.flatMap((result) => result.tokenCounts);
  const ranked = sentences
    .map((text, i) => ({ text, score: similarity(target, vectors[i]), tokens: tokenCounts[i + 1] }))
    .sort((a, b) => b.score - a.score);

  console.log(`\nQuery: ${inert(query)}\n\n  score  tokens  sentence`);
  for (const { text, score, tokens } of ranked) {
    const characters = [...text];
    const shown = characters.slice(0, SHOWN_LENGTH).join("");
    const columns = `${score.toFixed(3).padStart(7)}${String(tokens).padStart(8)}`;
    console.log(`${columns}  ${inert(shown)}${characters.length > SHOWN_LENGTH ? "…" : ""}`);
  }
  if (tokenCounts.includes(MAX_TOKENS))
    console.log(`\nText past ${MAX_TOKENS} tokens is not read.`);
}

function printMemory(runs: Record<string, Outcome>, requestCount: number, fileBytes: number): void {
  const row = (name: string, ...cells: string[]) =>
    console.log(`  ${name.padEnd(24)}${cells.map((cell) => cell.padStart(15)).join("")}`);
  const weights = formatBytes(fileBytes);
  console.log(`\nLoading ${weights} of weights, and serving ${requestCount} requests:\n`);
  row("", "wasm memory", "peak resident", "CPU time");
  for (const [name, { memoryBytes, peakResidentBytes, cpuMs }] of Object.entries(runs)) {
    const seconds = `${(cpuMs / 1000).toFixed(1)} s`;
    row(name, formatBytes(memoryBytes), formatBytes(peakResidentBytes), seconds);
  }
}

function parseMebibytes(text: string): number {
  if (/^[1-9]\d{0,3}$/.test(text) && Number(text) < 4096) return Number(text);
  throw new InvalidArgumentError("Give a whole number from 1 to 4095.");
}

/** Room for the arrays of the largest request, and beside them for the weights of one kernel. */
const budgetFor = ({ stats }: Outcome): number =>
  Math.max(DEFAULT_BUDGET_MIB, 8 * Math.ceil((1.25 * stats!.peakLiveBytes) / MIB / 8 + 0.5));

interface Options {
  query: string;
  file?: string;
  model?: string;
  maxMib?: number;
}

async function rank(typed: string[], options: Options) {
  const given =
    options.file === undefined ? typed : typed.concat(readLines(userPath(options.file)));
  const own = typed.length > 0 || options.file !== undefined;
  const sentences = own ? given.map((text) => text.trim()).filter(Boolean) : SENTENCES;
  if (sentences.length === 0) throw new Error("There are no sentences to rank: all are empty");
  if (options.query.trim() === "") throw new Error("The query is empty");
  const modelFolder = options.model === undefined ? await fetchModel() : userPath(options.model);

  const requests = requestsFor(options.query, sentences);
  const job = { modelFolder, requests };
  console.error(`Running ${MODEL} three times, each in a process of its own`);
  const bar = new SingleBar({ format: "[{bar}] request {value} of {total}", linewrap: true });
  bar.start(3 * requests.length, 0);
  async function runPooled(maxBytes?: number): Promise<Outcome> {
    const outcome = await runJob({ ...job, allocator: "tensorheap", maxBytes }, () =>
      bar.increment(),
    );
    if (outcome.failure) throw new Error(outcome.failure);
    return outcome;
  }
  async function runAll() {
    const pooled = await runPooled();
    const budgetMib = options.maxMib ?? budgetFor(pooled);
    const budgeted = await runPooled(budgetMib * MIB);
    const stock = await runJob({ ...job, allocator: "jax-js" }, () => bar.increment());
    return { stock, pooled, budgeted, budgetMib };
  }
  const { stock, pooled, budgeted, budgetMib } = await runAll().finally(() => bar.stop());

  printRanking(options.query, sentences, pooled);
  const runs = {
    "jax-js alone": stock,
    "with tensorheap": pooled,
    [`in a budget of ${budgetMib} MiB`]: budgeted,
  };
  printMemory(runs, requests.length, statSync((await readFolder(modelFolder)).onnxPath).size);
  if (stock.failure) {
    console.log(`\njax-js alone failed in request ${stock.results.length + 1}: ${stock.failure}`);
  }
  if (!sameBits(pooled, stock) || !sameBits(budgeted, pooled)) {
    throw new Error("The runs gave different embeddings");
  }
  console.log("\nThe embeddings of all three are bit-identical.");
}

await new Command("npm start --")
  .description(`Ranks sentences against a query with ${MODEL}, on a tensorheap pool.`)
  .argument("[sentences...]", "the sentences to rank (default: built-in ones)")
  .option("-q, --query <text>", "what to rank them against", QUERY)
  .option("-f, --file <path>", "a UTF-8 text file with one sentence a line")
  .option("-m, --model <dir>", "a local copy of the model, in place of the download")
  .option("--max-mib <size>", "the budget (default: 16, or more for long text)", parseMebibytes)
  .action(rank)
  .parseAsync()
  .catch((error: Error) => {
    console.error(`error: ${inert(error.message)}`);
    process.exitCode = 1;
  });
