import { globbySync } from "globby";
import { ROOT } from "./setup/commands.mjs";

/** The matching files that git does not ignore, relative to the root. It needs no repository. */
export function projectFiles(...patterns: string[]): string[] {
  const ignore = ["**/node_modules", "**/target"];
  return globbySync(patterns, { cwd: ROOT, gitignore: true, ignore }).sort();
}
