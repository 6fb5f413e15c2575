// npm start: ranks sentences against a query with MiniLM, and shows what the memory came to.
import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { SingleBar } from "cli-progress";
import { Command } from "commander";
import { formatBytes, inert } from "../../pkg-template/base/text.js";
import { runJob, sameBits, type Outcome } from "./job.js";
import { MAX_TOKENS, similarity, splitRows } from "./minilm.js";
import { fetchModel, MODEL } from "./model-files.js";
import { QUERY, SENTENCES } from "./sentences.js";

const BATCH_SIZE = 4;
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

function printMemory(pooled: Outcome, stock: Outcome): void {
  const row = (name: string, ...cells: string[]) =>
    console.log(`  ${name.padEnd(16)}${cells.map((cell) => cell.padStart(16)).join("")}`);
  const sizes = (run: Outcome) => [run.memoryBytes, run.peakResidentBytes].map(formatBytes);
  const weights = formatBytes(pooled.weightBytes!);
  console.log(`\nMemory for ${pooled.results.length} requests, with ${weights} of weights:\n`);
  row("", "wasm memory", "peak resident");
  row("jax-js alone", ...sizes(stock));
  row("with tensorheap", ...sizes(pooled));
  if (stock.failure) {
    console.log(`\njax-js alone failed in request ${stock.results.length + 1}: ${stock.failure}`);
  }
}

async function rank(typed: string[], options: { query: string; file?: string; model?: string }) {
  const given =
    options.file === undefined ? typed : typed.concat(readLines(userPath(options.file)));
  const own = typed.length > 0 || options.file !== undefined;
  const sentences = own ? given.map((text) => text.trim()).filter(Boolean) : SENTENCES;
  if (sentences.length === 0) throw new Error("There are no sentences to rank: all are empty");
  if (options.query.trim() === "") throw new Error("The query is empty");
  const modelFolder = options.model === undefined ? await fetchModel() : userPath(options.model);

  const requests = [[options.query]];
  for (let i = 0; i < sentences.length; i += BATCH_SIZE) {
    requests.push(sentences.slice(i, i + BATCH_SIZE));
  }
  console.error(`Running ${MODEL} on tensorheap, and on jax-js's own allocator to compare`);
  const bar = new SingleBar({ format: "[{bar}] request {value} of {total}", linewrap: true });
  bar.start(requests.length, 0);
  const [pooled, stock] = await Promise.all([
    runJob({ modelFolder, requests, allocator: "tensorheap" }, (count) => bar.update(count)),
    runJob({ modelFolder, requests, allocator: "jax-js" }),
  ]).finally(() => bar.stop());
  if (pooled.failure) throw new Error(pooled.failure);

  printMemory(pooled, stock);
  printRanking(options.query, sentences, pooled);
  if (!sameBits(pooled, stock)) throw new Error("The two allocators gave different embeddings");
  console.log("\nThe embeddings are bit-identical with and without the pool.");
}

await new Command("npm start --")
  .description(`Ranks sentences against a query with ${MODEL}, on a tensorheap pool.`)
  .argument("[sentences...]", "the sentences to rank (default: built-in ones)")
  .option("-q, --query <text>", "what to rank them against", QUERY)
  .option("-f, --file <path>", "a UTF-8 text file with one sentence a line")
  .option("-m, --model <dir>", "a local copy of the model, in place of the download")
  .action(rank)
  .parseAsync()
  .catch((error: Error) => {
    console.error(`error: ${inert(error.message)}`);
    process.exitCode = 1;
  });
