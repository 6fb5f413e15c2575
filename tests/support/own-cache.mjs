// Importing this gives the process, and its children, a download cache of their own.
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

const home = fs.mkdtempSync(join(tmpdir(), "tensorheap-cache-"));
process.env.XDG_CACHE_HOME = home;
process.on("exit", () => fs.rmSync(home, { recursive: true, force: true }));

export const CACHE = join(home, "tensorheap/downloads");

export function cachedNames() {
  return fs.existsSync(CACHE) ? fs.readdirSync(CACHE) : [];
}

export function cachedBytes() {
  // Another process may rename a file meanwhile.
  const sizeOf = (name) => fs.statSync(join(CACHE, name), { throwIfNoEntry: false })?.size ?? 0;
  return cachedNames().reduce((sum, name) => sum + sizeOf(name), 0);
}
