// Finding and running programs. Like all of this folder, it works before anything is installed.
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { accessSync, constants, statSync } from "node:fs";
import { delimiter, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";

/** @typedef {NodeJS.ProcessEnv} Env */
/** @typedef {{ env?: Env, cwd?: string }} Where */

export const ROOT = resolve(fileURLToPath(import.meta.url), "../../..");

/** A failure that its message explains in full, so that a stack trace would only be noise. */
export class Stop extends Error {}

/**
 * Runs a script's body, and turns a `Stop` into its message and a failing status.
 * @param {() => unknown} body
 */
export async function main(body) {
  try {
    await body();
  } catch (error) {
    if (!(error instanceof Stop)) throw error;
    console.error(`\n${error.message}`);
    process.exitCode = 1;
  }
}

/**
 * Progress goes to standard error, since `npm pack --json` and the like own standard output.
 * @param {string} message
 */
export function say(message) {
  // A download's progress bar may be on this line.
  console.error(`${process.stderr.isTTY ? "\r\x1b[K" : ""}» ${message}`);
}

/**
 * @param {string} name
 * @param {string[]} folders
 * @returns {string | undefined} The program's path in the first folder that has it.
 */
export function findIn(name, folders) {
  const file = process.platform === "win32" ? `${name}.exe` : name;
  return folders
    .map((folder) => join(folder, file))
    .find((path) => {
      try {
        accessSync(path, constants.X_OK);
        return statSync(path).isFile();
      } catch {
        return false;
      }
    });
}

/**
 * @param {string} name
 * @param {Env} env
 */
export function which(name, env = process.env) {
  return findIn(name, (env.PATH ?? env.Path ?? "").split(delimiter).filter(Boolean));
}

/**
 * @param {Env} env
 * @param {string} folder
 * @returns {Env} A copy that looks for programs in `folder` first.
 */
export function withPath({ PATH, Path, ...env }, folder) {
  return { ...env, PATH: [folder, PATH ?? Path].filter(Boolean).join(delimiter) };
}

/**
 * Runs a program with its output shown on standard error.
 * @param {string} program
 * @param {string[]} args
 * @param {Where} where
 * @returns {boolean} Whether it succeeded.
 */
export function attempt(program, args, where = {}) {
  const result = spawnSync(program, args, { cwd: ROOT, ...where, stdio: ["ignore", 2, 2] });
  if (result.signal === "SIGINT") throw new Stop("Interrupted.");
  if (result.error) console.error(result.error.message);
  return result.status === 0;
}

/**
 * Like `attempt`, where failure ends the script.
 * @param {string} program
 * @param {string[]} args
 * @param {Where} where
 */
export function run(program, args, where = {}) {
  if (!attempt(program, args, where)) throw new Stop(`Failed: ${program} ${args.join(" ")}`);
}

/**
 * Like `run`, but the program goes on while the script does other things, blocking ones too.
 * @param {string} program
 * @param {string[]} args
 * @param {Where} where
 */
export async function runMeanwhile(program, args, where = {}) {
  const child = spawn(program, args, { cwd: ROOT, ...where, stdio: ["ignore", 2, 2] });
  const [status] = await once(child, "exit");
  if (status !== 0) throw new Stop(`Failed: ${program} ${args.join(" ")}`);
}

/**
 * @param {string} program
 * @param {string[]} args
 * @param {Where} where
 * @returns {string | undefined} What the program printed, unless it is missing or failed.
 */
export function ask(program, args, where = {}) {
  const result = spawnSync(program, args, {
    cwd: ROOT,
    ...where,
    encoding: "utf8",
    maxBuffer: Infinity,
  });
  return result.status === 0 ? result.stdout.trim() : undefined;
}
