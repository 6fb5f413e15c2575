import { Stop } from "./commands.mjs";

/**
 * The build's tools, Vite above all, need a newer Node than the package does.
 * @param {string} version
 */
export function checkNode(version) {
  const [major, minor] = version.split(".").map(Number);
  if (major > 22 || (major === 22 && minor >= 12) || (major === 20 && minor >= 19)) return;
  throw new Stop(
    `Building tensorheap needs Node 20.19 or a later 20, or 22.12 or later; this is ${version}. ` +
      "Upgrade Node and run this again. A built tarball also runs on Node 20.6.",
  );
}
