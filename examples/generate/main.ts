// npm run example:generate: GPT-2 holds several conversations at once, in a pool that may be far
// smaller than its weights.
import type { AddressInfo } from "node:net";
import { setImmediate } from "node:timers/promises";
import { Command, InvalidArgumentError, Option } from "commander";
import { MODELS } from "./config.js";
import { fetchParts } from "./files.js";
import task from "./fixtures/conversations.json";
import { Model } from "./model.js";
import { serve } from "./server.js";

const MIB = 2 ** 20;
const mib = (bytes: number) => `${(bytes / MIB).toFixed(1)} MiB`;

function whole(text: string): number {
  if (!/^\d{1,9}$/.test(text)) throw new InvalidArgumentError("It must be a whole number.");
  return Number(text);
}

const command = new Command("npm run example:generate --")
  .argument("[texts...]", "what to continue, after the prompt")
  .option("--prompt <text>", "what every conversation begins with (default: a short story)")
  .option("--tokens <count>", "tokens to generate", whole, task.maxTokens)
  .option("--max-mib <MiB>", "the pool's budget, for weights and conversations", whole, 32)
  .addOption(
    new Option("--model <name>", "312.5 or 474.7 MiB of weights")
      .choices(Object.keys(MODELS))
      .default("distilgpt2"),
  )
  .option("--port <port>", "serve HTTP on 127.0.0.1 instead", whole)
  .parse();
const { prompt = task.prompt, tokens: maxTokens, maxMib, model: name, port } = command.opts();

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
  const reply = model.decode(tokens);
  const end = cancel.signal.aborted ? "was cancelled" : "ends";
  console.log(`${label} ${end}: ${JSON.stringify(text)} → ${JSON.stringify(reply)}`);
}

try {
  const options = { maxBytes: maxMib * MIB, prompt, takeTurn: setImmediate };
  const model = await Model.load(await fetchParts(name), options);
  console.log(`${name} runs in a pool of at most ${maxMib} MiB.`);
  if (port === undefined) {
    const isDemo = command.args.length === 0;
    const texts = isDemo ? task.texts : command.args.map((text) => (prompt ? ` ${text}` : text));
    const cancelAfter = (index: number) => (isDemo && index === 1 ? 5 : Infinity);
    await Promise.all(texts.map((text, index) => converse(model, text, index, cancelAfter(index))));
    model.unload();
    const { highWaterBytes, readBytes, liveBytes } = model.pool.stats();
    console.log(`High-water mark ${mib(highWaterBytes)}, live now ${liveBytes} B.`);
    console.log(`Read from the weights' file: ${mib(readBytes)}.`);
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
