// Finds the notes that bear on a question, and has a model answer from them: plain transformers.js.
import { dot, TextStreamer } from "@huggingface/transformers";

export async function embed(embedder, text) {
  return (await embedder(text, { pooling: "mean", normalize: true })).data;
}

/** `vectors` maps each note to its embedding. */
export function nearest(vectors, vector, count) {
  return [...vectors]
    .map(([note, other]) => ({ note, score: dot(vector, other) }))
    .sort((a, b) => b.score - a.score)
    .slice(0, count)
    .map(({ note }) => note);
}

export const chatFor = (question, notes) => [
  { role: "system", content: "Answer the question briefly, from the notes." },
  { role: "user", content: `Notes:\n${notes.join("\n")}\n\nQuestion: ${question}` },
];

/** Calls `onText` with each piece of the answer. `options` are those of `generate`. */
export async function answer(writer, chat, onText, options) {
  const streamer = new TextStreamer(writer.tokenizer, {
    skip_prompt: true,
    callback_function: onText,
  });
  await writer(chat, { max_new_tokens: 128, streamer, ...options });
}
