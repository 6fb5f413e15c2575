// Ranks sentences against a query: npm start -- [QUERY SENTENCE…]
import { createPool } from "tensorheap";
import { embed } from "./embed.js";
import { loadMiniLM } from "./model.js";

const SAMPLE = ["a pet", "Interest rates rose again.", "The cat slept on the sofa."];
const texts = process.argv.length > 2 ? process.argv.slice(2) : SAMPLE;

// Growing a memory that is not shared would detach the feeds of a pending run.
const pool = createPool({ shared: true, maxBytes: 64 * 2 ** 20 });
const { model, tokenize } = await loadMiniLM();

const vectors: Float32Array[] = [];
for (const text of texts) vectors.push(await embed(pool, model, tokenize(text)));
const ranked = vectors.slice(1).map((vector, index) => ({
  score: vector.reduce((sum, value, at) => sum + value * vectors[0][at], 0),
  text: texts[index + 1],
}));
for (const { score, text } of ranked.sort((a, b) => b.score - a.score)) {
  console.log(score.toFixed(3), JSON.stringify(text));
}
console.log(String(pool));
await model.release();
