import { spawn } from "node:child_process";
import { once } from "node:events";
import { ROOT } from "./toolchain.mjs";

/** Starts `tensorheap view`, which ends with the test `t`, and returns the address it prints. */
export async function startView(t, ...args) {
  const child = spawn(process.execPath, ["pkg/cli.js", "view", ...args], { cwd: ROOT });
  t.after(() => child.kill());
  let errors = "";
  child.stderr.on("data", (text) => (errors += text));
  const [printed] = await Promise.race([once(child.stdout, "data"), once(child, "close")]);
  if (child.exitCode !== null) throw new Error(`exit status ${child.exitCode}: ${errors}`);
  return new URL(/http:\S+/.exec(printed)[0]);
}
