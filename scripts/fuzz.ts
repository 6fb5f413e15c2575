// Runs the fuzzers one after another: fuzz.ts [--minutes N] [pool] [planner]
import { parseArgs } from "node:util";
import { ask, attempt, main, say, Stop } from "./setup/commands.mjs";
import { rustEnv } from "./setup/toolchain.mjs";

const TARGETS = ["pool", "planner"];

const { values, positionals } = parseArgs({
  options: { minutes: { type: "string", default: "10" } },
  allowPositionals: true,
});

await main(() => {
  const unknown = positionals.find((name) => !TARGETS.includes(name));
  if (unknown)
    throw new Stop(`There is no "${unknown}" fuzzer. Choose from: ${TARGETS.join(", ")}`);
  const seconds = Math.ceil(Number(values.minutes) * 60);
  if (!(seconds > 0 && seconds < 2 ** 31)) throw new Stop("--minutes must be a positive number.");
  const env = rustEnv();
  if (!ask("cargo", ["fuzz", "--version"], { env })) {
    throw new Stop("Fuzzing needs cargo-fuzz. Install it with: cargo install --locked cargo-fuzz");
  }
  for (const target of positionals.length > 0 ? positionals : TARGETS) {
    say(`Fuzzing the ${target} for ${seconds} seconds`);
    // The code under test is safe Rust, and without a sanitizer a stable toolchain will do.
    const build = ["--sanitizer=none", "--debug-assertions", "--release", "--codegen-units=4"];
    const limits = [`-max_total_time=${seconds}`, "-max_len=2048", "-len_control=0", "-timeout=60"];
    if (!attempt("cargo", ["fuzz", "run", ...build, target, "--", ...limits], { env })) {
      throw new Stop(`Fuzzing the ${target} failed. An input that it found is in fuzz/artifacts.`);
    }
  }
});
