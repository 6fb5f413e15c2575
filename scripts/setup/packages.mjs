import { existsSync, readFileSync } from "node:fs";
import { join, relative } from "node:path";
import { ROOT, run, say } from "./commands.mjs";

/** @typedef {Record<string, { version?: string, optional?: boolean }>} Packages */

/**
 * @param {string} lockFile
 * @returns {Packages}
 */
function packagesOf(lockFile) {
  return JSON.parse(readFileSync(lockFile, "utf8")).packages;
}

/** @param {string} folder */
function isInstalled(folder) {
  // npm writes this record last, so an interrupted install has none.
  const record = join(folder, "node_modules/.package-lock.json");
  if (!existsSync(record)) return false;
  const installed = packagesOf(record);
  return Object.entries(packagesOf(join(folder, "package-lock.json"))).every(
    ([path, { version, optional }]) =>
      !path.startsWith("node_modules/") || optional || installed[path]?.version === version,
  );
}

/**
 * Installs what the folder's package-lock.json lists, unless that is there already.
 * @param {string} folder
 */
export function installPackages(folder) {
  const locked = existsSync(join(folder, "package-lock.json"));
  if (locked && isInstalled(folder)) return;
  say(`Installing the npm packages of ${relative(ROOT, folder) || "tensorheap"}`);
  // The npm that runs us passes its settings down, `npm pack --dry-run` for one.
  const overrides = ["--include=dev", "--no-dry-run", "--no-global", `--prefix=${folder}`];
  const quiet = ["--no-audit", "--no-fund", "--loglevel=error"];
  const args = [locked ? "ci" : "install", "--ignore-scripts", ...overrides, ...quiet];
  const npm = process.env.npm_execpath;
  // Windows cannot start npm.cmd without a shell, but can start npm's own script.
  if (npm?.endsWith("npm-cli.js")) run(process.execPath, [npm, ...args], { cwd: folder });
  else run("npm", args, { cwd: folder });
}
