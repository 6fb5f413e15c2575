import { InterruptableStoppingCriteria } from "@huggingface/transformers";
import { BUDGETS, bytesInUse, EMBEDDER, load, WRITER } from "./models.js";
import { answer, chatFor, embed, nearest } from "./notes.js";

const NOTES_PER_QUESTION = 5;

const page = Object.fromEntries([...document.querySelectorAll("[id]")].map((e) => [e.id, e]));
const models = {};
let vectors = new Map();
/** Stops the question that is being answered, if there is one. */
let stopper;

function show(status, percent) {
  const loaded = Object.values(models);
  const bytes = loaded.reduce((sum, model) => sum + bytesInUse(model), 0);
  page.status.textContent = status;
  page.progress.hidden = percent === undefined;
  page.progress.value = percent ?? 0;
  page.memory.value = Math.round(bytes / 2 ** 20);
  page.ask.disabled = stopper !== undefined;
  page.stop.disabled = stopper === undefined;
  page.free.disabled = stopper !== undefined || loaded.length === 0;
  page.streamed.disabled = stopper !== undefined || "writer" in models;
}

function addLine(className, textContent) {
  const line = Object.assign(document.createElement("li"), { className, textContent });
  return page.talk.appendChild(line);
}

async function loadModel(role, model, budget, signal) {
  const progress_callback = ({ status, progress }) => {
    if (status === "progress_total" && !signal.aborted) show(`Loading ${model[1]}`, progress);
  };
  return (models[role] ??= await load(model, budget, { signal, progress_callback }));
}

/** Embeds the notes that are new, and forgets those that have gone. */
async function readNotes(embedder, signal) {
  const notes = page.notes.value.split("\n").filter((line) => line.trim());
  for (const [index, note] of notes.entries()) {
    signal.throwIfAborted();
    show("Reading the notes", (100 * index) / notes.length);
    if (!vectors.has(note)) vectors.set(note, await embed(embedder, note));
  }
  vectors = new Map(notes.map((note) => [note, vectors.get(note)]));
}

async function ask(question, signal) {
  addLine("question", question);
  show("Loading");
  const embedder = await loadModel("embedder", EMBEDDER, BUDGETS.embedder, signal);
  await readNotes(embedder, signal);
  const notes = nearest(vectors, await embed(embedder, question), NOTES_PER_QUESTION);
  const budget = page.streamed.checked ? BUDGETS.streamedWriter : BUDGETS.writer;
  const writer = await loadModel("writer", WRITER, budget, signal);
  signal.throwIfAborted();

  const stopping_criteria = new InterruptableStoppingCriteria();
  signal.addEventListener("abort", () => stopping_criteria.interrupt());
  const line = addLine("answer", "");
  const onText = (text) => {
    line.append(text);
    show("Answering");
  };
  show("Thinking");
  await answer(writer, chatFor(question, notes), onText, { stopping_criteria });
}

page.form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const { signal } = (stopper = new AbortController());
  const outcome = await ask(page.question.value, signal).then(
    () => "Ready.",
    (error) => {
      if (error.code !== "OUT_OF_MEMORY") return `That failed: ${error.message}`;
      return "That needs more memory than this page allows itself. Try shorter notes.";
    },
  );
  stopper = undefined;
  show(signal.aborted ? "Stopped." : outcome);
});

page.stop.addEventListener("click", () => stopper.abort());

page.free.addEventListener("click", async () => {
  const loaded = Object.values(models);
  for (const role of Object.keys(models)) delete models[role];
  await Promise.all(loaded.map((model) => model.dispose()));
  show("The models are freed. The next question loads them from the cache.");
});
