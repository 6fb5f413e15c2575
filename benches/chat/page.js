// The work of examples/chat, with and without `lean`. Each step is called by benches/chat.ts.
import { env, pipeline } from "@huggingface/transformers";
import { leanStats } from "tensorheap/transformers";
import { BUDGETS, EMBEDDER, load, WRITER } from "../../examples/chat/models.js";
import { answer, chatFor, embed, nearest } from "../../examples/chat/notes.js";

const [PROMPT_TOKENS, ANSWER_TOKENS] = [600, 16];

const { wasm } = env.backends.onnx;
const served = (url) => url.replace(/.*\//, `${location.origin}/ort/`);
wasm.wasmPaths = { mjs: served(wasm.wasmPaths.mjs), wasm: served(wasm.wasmPaths.wasm) };

/** The page's own wasm memories, which are those of plain pipelines. */
const memories = [];
WebAssembly.Memory = class extends WebAssembly.Memory {
  constructor(limits) {
    memories.push(new WeakRef(super(limits)));
  }
};

const THINGS = "key passport charger umbrella drill tent camera ladder kettle atlas".split(" ");
const PLACES = "attic garage cellar hall shed office pantry porch".split(" ");
const COLOURS = "red green blue black white grey yellow".split(" ");
const NOTES = Array.from({ length: 200 }, (_, n) => {
  const [thing, place, colour] = [THINGS, PLACES, COLOURS].map((list) => list[n % list.length]);
  return `The ${colour} ${thing} was put in box ${n} in the ${place}, after the move in week ${n % 52}.`;
});
const QUESTIONS = ["red key", "blue tent", "grey camera"].map((it) => `Where is the ${it}?`);

const loaded = [];

async function open(way, model, budget) {
  const [task, name, dtype] = model;
  const progress_callback = () => {};
  const one = await (way === "stock"
    ? pipeline(task, name, { dtype, progress_callback })
    : load(model, budget, { progress_callback }));
  if (leanStats(one).applied === (way === "stock")) throw new Error(leanStats(one).reason);
  loaded.push(one);
  return one;
}

const wasmBytes = () =>
  [
    ...loaded.map((one) => leanStats(one).memoryBytes),
    ...memories.map((memory) => memory.deref()?.buffer.byteLength ?? 0),
  ].reduce((a, b) => a + b);

/** The question with as many notes as make a prompt of `PROMPT_TOKENS`. */
function longChat({ tokenizer }, question, notes) {
  for (let count = 1; ; count++) {
    const chat = chatFor(question, notes.slice(0, count));
    if (tokenizer.apply_chat_template(chat).input_ids.size >= PROMPT_TOKENS) return chat;
  }
}

const median = (numbers) => numbers.toSorted((a, b) => a - b)[numbers.length >> 1];

globalThis.steps = {
  async chat(way, dtype) {
    const embedder = await open(way, EMBEDDER, BUDGETS.embedder);
    const vectors = new Map();
    for (const note of NOTES) vectors.set(note, await embed(embedder, note));
    const budget = way === "streamed" ? BUDGETS.streamedWriter : BUDGETS.writer;
    const writer = await open(way, WRITER.with(2, dtype ?? WRITER[2]), budget);
    const [prompts, tokens, words] = [[], [], []];
    for (const question of QUESTIONS) {
      const notes = nearest(vectors, await embed(embedder, question), NOTES.length);
      const chat = longChat(writer, question, notes);
      const times = [performance.now()];
      await answer(writer, chat, (text) => words.push(text), {
        min_new_tokens: ANSWER_TOKENS,
        max_new_tokens: ANSWER_TOKENS,
        logits_processor: [(_, logits) => (times.push(performance.now()), logits)],
      });
      const [prompt, ...others] = times.slice(1).map((time, index) => time - times[index]);
      prompts.push(prompt);
      tokens.push(...others);
    }
    const [promptMs, tokenMs] = [prompts, tokens].map(median);
    return { output: words.join(""), promptMs, tokenMs, wasmBytes: wasmBytes() };
  },

  async batch(way, maxBytes) {
    const embedder = await open(way, EMBEDDER.with(2, "fp32"), { maxBytes });
    // The tokenizer cuts each off at 512 tokens.
    const texts = Array.from({ length: 32 }, (_, n) => NOTES.slice(n, n + 30).join(" "));
    const start = performance.now();
    const vectors = await embed(embedder, texts);
    const promptMs = performance.now() - start;
    return { output: vectors.join(), promptMs, wasmBytes: wasmBytes() };
  },

  dispose: () => Promise.all(loaded.splice(0).map((one) => one.dispose())),
};
