// npm start: builds the package while the model downloads, and then runs examples/minilm.
import { parseArgs } from "node:util";
import { fetchModel } from "../examples/minilm/model-files.js";
import { inert } from "../pkg-template/base/text.js";
import { main, runMeanwhile, Stop } from "./setup/commands.mjs";

const { values } = parseArgs({
  options: { model: { type: "string", short: "m" }, help: { type: "boolean", short: "h" } },
  strict: false,
});

async function download(): Promise<void> {
  if (values.help || values.model !== undefined) return;
  await fetchModel().catch(({ message }: Error) => {
    throw new Stop(`error: ${inert(message)}`);
  });
}

await main(async () => {
  const build = ["--import", "tsx", "scripts/build.ts", "--fast"];
  // If one fails, the other still ends, so that the next start has less to do.
  const outcomes = await Promise.allSettled([runMeanwhile(process.execPath, build), download()]);
  for (const outcome of outcomes) if (outcome.status === "rejected") throw outcome.reason;
  await import("../examples/minilm/main.js");
});
