// Loads MiniLM, runs it and drops it, twice, and then shows what running out of memory looks like:
//   npm run example:rten
import { Tokenizer } from "@huggingface/tokenizers";
import { main } from "../../scripts/setup/commands.mjs";
import { fetchModel, readModel } from "../minilm/model-files.js";
import { buildModule } from "./build.js";
import { mib } from "./heap.js";
import { Runtime } from "./runtime.js";

const SENTENCES = ["A dog runs on the beach.", "A puppy plays by the sea.", "Taxes are due today."];

/** The mean of the tokens' states, scaled to length 1. */
function pooled(states: Float32Array, tokenCount: number): number[] {
  const sums = new Array<number>(states.length / tokenCount).fill(0);
  states.forEach((value, index) => (sums[index % sums.length] += value));
  const norm = Math.hypot(...sums);
  return sums.map((sum) => sum / norm);
}

await main(async () => {
  const files = await readModel(await fetchModel());
  const tokenizer = new Tokenizer(files.tokenizer, files.tokenizerConfig);
  const module = buildModule("tensorheap");

  const runtime = new Runtime(module);
  for (const round of [1, 2]) {
    const model = runtime.load(files.onnx);
    const [first, ...others] = SENTENCES.map((sentence) => {
      const { ids } = tokenizer.encode(sentence);
      return pooled(model.run([ids]), ids.length);
    });
    model.unload();

    const peakBytes = runtime.heap!.tensorheap_peak_live_bytes();
    console.log(
      `Load ${round}: ${mib(runtime.memoryBytes)} of memory, peak ${mib(peakBytes)} live`,
    );
    for (const [index, other] of others.entries()) {
      const cosine = other.reduce((sum, value, at) => sum + value * first[at], 0);
      console.log(`  ${cosine.toFixed(2).padStart(5)}  ${SENTENCES[0]} / ${SENTENCES[index + 1]}`);
    }
  }

  const limited = new Runtime(module);
  limited.heap!.tensorheap_set_max_bytes(128 * 2 ** 20);
  try {
    limited.load(files.onnx);
  } catch (error) {
    console.log(`With a budget: ${(error as Error).message}`);
  }
});
