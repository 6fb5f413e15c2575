import { resolve } from "node:path";
import { Command, InvalidArgumentError } from "commander";

export function positiveInteger(text: string): number {
  if (!/^[1-9]\d{0,8}$/.test(text)) throw new InvalidArgumentError("Give a positive integer.");
  return Number(text);
}

/** npm runs scripts from the package's root, but paths are typed where the user is. */
export const userPath = (path: string) => resolve(process.env.INIT_CWD ?? ".", path);

/** The options that the benchmarks on jax-js share. */
export const command = (script: string) =>
  new Command(`npm run ${script} --`).option(
    "--rounds <count>",
    "timed runs of each contender",
    positiveInteger,
    3,
  );
