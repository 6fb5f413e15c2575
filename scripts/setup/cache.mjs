// The user's cache folder, which all clones and git installs share: one folder a tool.
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { isAbsolute, join } from "node:path";
import { findIn, say } from "./commands.mjs";

export function cacheFolder() {
  const base = process.env.XDG_CACHE_HOME;
  // The XDG specification has a relative or empty value ignored.
  return join(base && isAbsolute(base) ? base : join(homedir(), ".cache"), "tensorheap");
}

/**
 * A conda environment holds its own path, so it cannot be built aside and renamed. Instead this
 * file stands beside an unfinished tool, and holds the id of the process that installs it.
 * @param {string} tool
 */
const markerOf = (tool) => join(cacheFolder(), `${tool}.installing`);

/**
 * @param {string} tool
 * @param {string} program
 */
function locate(tool, program) {
  const prefixes = ["", ".pixi/envs/default"].map((path) => join(cacheFolder(), tool, path));
  const folders = prefixes.flatMap((at) => [join(at, "bin"), join(at, "Library/bin"), at]);
  return findIn(program, folders);
}

/**
 * @param {string} tool
 * @param {string} program
 * @returns {string | undefined} The program's path, if the tool was installed to the end.
 */
export function cached(tool, program) {
  return existsSync(markerOf(tool)) ? undefined : locate(tool, program);
}

/** @param {string} marker */
function isHeld(marker) {
  try {
    const pid = Number(readFileSync(marker, "utf8"));
    return pid > 0 && pid !== process.pid && process.kill(pid, 0);
  } catch {
    return false;
  }
}

/**
 * Installs a tool unless the cache has it, or another process is installing it.
 * @param {string} tool
 * @param {string} program
 * @param {(folder: string) => boolean} install Fills a folder that does not exist yet.
 * @returns {string | undefined} The program's path, unless installing failed.
 */
export function installOnce(tool, program, install) {
  const marker = markerOf(tool);
  if (isHeld(marker)) say(`Waiting for another process to install ${tool} (see ${marker})`);
  while (isHeld(marker)) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 250);
  const ready = cached(tool, program);
  if (ready) return ready;

  const folder = join(cacheFolder(), tool);
  mkdirSync(cacheFolder(), { recursive: true });
  writeFileSync(marker, String(process.pid));
  rmSync(folder, { recursive: true, force: true });
  const path = install(folder) ? locate(tool, program) : undefined;
  if (!path) rmSync(folder, { recursive: true, force: true });
  rmSync(marker, { force: true });
  return path;
}
