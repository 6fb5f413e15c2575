// npm run example:generate: distilgpt2 holds several conversations at once, under one budget.
import type { AddressInfo } from "node:net";
import { Command } from "commander";
import { fetchDistilgpt2 } from "./files.js";
import task from "./fixtures/conversations.json";
import { Model } from "./model.js";
import { serve } from "./server.js";

const MIB = 2 ** 20;
const mib = (bytes: number) => `${(bytes / MIB).toFixed(1)} MiB`;

const command = new Command("npm run example:generate --")
  .argument("[texts...]", "what to continue, after the prompt")
  .option("--prompt <text>", "what every conversation begins with (default: a short story)")
  .option("--tokens <count>", "tokens to generate", Number, task.maxTokens)
  .option("--budget <MiB>", "for the weights, 312.5 MiB, and all conversations", Number, 322)
  .option("--port <port>", "serve HTTP on 127.0.0.1 instead", Number)
  .parse();
const { prompt = task.prompt, ...numbers } = command.opts();
for (const [name, value] of Object.entries(numbers)) {
  if (!Number.isInteger(value) || value < 0) command.error(`--${name} must be a whole number.`);
}
const { tokens: maxTokens, budget, port } = numbers;

async function converse(model: Model, text: string, index: number, cancelAfter: number) {
  const label = `conversation ${index + 1}`;
  const cancel = new AbortController();
  const tokens: number[] = [];
  try {
    for await (const token of model.generate(text, { maxTokens, label, signal: cancel.signal })) {
      if (tokens.push(token) === 1)
        console.log(`${label} runs; ${mib(model.pool.stats().usedBytes)} in use`);
      if (tokens.length === cancelAfter) cancel.abort();
    }
  } catch (error) {
    if (error !== cancel.signal.reason) throw error;
  }
  const reply = tokens.length > 0 ? model.decode(tokens) : "";
  const end = cancel.signal.aborted ? "was cancelled" : "ends";
  console.log(`${label} ${end}: ${JSON.stringify(text)} → ${JSON.stringify(reply)}`);
}

try {
  const model = await Model.load(await fetchDistilgpt2(), prompt, budget * MIB);
  console.log(`Weights and prompt take ${mib(model.pool.stats().usedBytes)} of ${budget} MiB.`);
  if (port === undefined) {
    const isDemo = command.args.length === 0;
    const texts = isDemo ? task.texts : command.args.map((text) => (prompt ? ` ${text}` : text));
    const cancelAfter = (index: number) => (isDemo && index === 1 ? 5 : Infinity);
    await Promise.all(texts.map((text, index) => converse(model, text, index, cancelAfter(index))));
    model.unload();
    const { highWaterBytes, peakLiveBytes, liveBytes } = model.pool.stats();
    console.log(
      `Peak live ${mib(peakLiveBytes)}, high-water mark ${mib(highWaterBytes)}, live now ${liveBytes} B.`,
    );
  } else {
    const server = serve(model, maxTokens).listen(port, "127.0.0.1", () => {
      const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
      console.log(`Try: curl -N '${url}/?text=+One+night'`);
    });
    server.on("error", ({ message }) => command.error(message));
  }
} catch (error) {
  command.error((error as Error).message);
}
