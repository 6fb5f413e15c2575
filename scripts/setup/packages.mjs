import { existsSync, readFileSync } from "node:fs";
import { join, relative } from "node:path";
import { ROOT, run, say } from "./commands.mjs";

/**
 * @typedef {object} Package
 * @property {string} [version]
 * @property {boolean} [optional]
 * @property {Record<string, string>} [optionalDependencies]
 * @property {string[]} [os]
 * @property {string[]} [cpu]
 */
/** @typedef {Record<string, Package>} Packages */

/**
 * @param {string} lockFile
 * @returns {Packages}
 */
function packagesOf(lockFile) {
  return JSON.parse(readFileSync(lockFile, "utf8")).packages;
}

/**
 * A tool lists its binary for each platform as optional, and npm leaves that out in silence on a
 * Node that is too old. The tool then stays broken after Node is upgraded.
 * @param {Package} tool
 * @param {Packages} locked
 * @param {Packages} installed
 */
function lacksBinary({ optionalDependencies = {} }, locked, installed) {
  const binaries = Object.keys(optionalDependencies)
    .map((name) => `node_modules/${name}`)
    .filter((path) => locked[path]?.os?.includes(process.platform))
    .filter((path) => locked[path].cpu?.includes(process.arch));
  return binaries.length > 0 && !binaries.some((path) => path in installed);
}

/** @param {string} folder */
export function isInstalled(folder) {
  // npm writes this record last, so an interrupted install has none.
  const record = join(folder, "node_modules/.package-lock.json");
  if (!existsSync(record)) return false;
  const installed = packagesOf(record);
  const locked = packagesOf(join(folder, "package-lock.json"));
  return Object.entries(locked).every(([path, entry]) => {
    if (!path.startsWith("node_modules/") || entry.optional) return true;
    return installed[path]?.version === entry.version && !lacksBinary(entry, locked, installed);
  });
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
  const overrides = [
    "--include=dev",
    "--include=optional",
    "--no-dry-run",
    "--no-global",
    `--prefix=${folder}`,
  ];
  const quiet = ["--no-audit", "--no-fund", "--loglevel=error"];
  const args = [locked ? "ci" : "install", "--ignore-scripts", ...overrides, ...quiet];
  const npm = process.env.npm_execpath;
  // Windows cannot start npm.cmd without a shell, but can start npm's own script.
  if (npm?.endsWith("npm-cli.js")) run(process.execPath, [npm, ...args], { cwd: folder });
  else run("npm", args, { cwd: folder });
}
