// How much of a run's CPU time is tensorheap's, by Node's sampling profiler.
import { mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import type { Profiler } from "node:inspector";
import { tmpdir } from "node:os";
import { join } from "node:path";

/** Whose time a frame is. A built-in or wasm function belongs to its caller. */
function isOurs(
  { url, functionName }: Profiler.ProfileNode["callFrame"],
  caller: boolean,
): boolean {
  // This one function of ours instantiates and runs jax-js's kernels.
  if (/[\\/]pkg[\\/]node[\\/]/.test(url)) return functionName !== "runProgram";
  // Any loader has to read the weights.
  return url.startsWith("file:") || url.startsWith("node:fs") ? false : caller;
}

/** The share of the samples from the first request on, without idle ones, that are ours. */
function shareIn({ nodes, samples = [] }: Profiler.Profile): number {
  const byId = new Map(nodes.map((node) => [node.id, node]));
  const [ours, inRequest] = [new Set<number>(), new Set<number>()];
  // A parent is listed before its children.
  for (const { id, children = [] } of nodes) {
    for (const child of children) {
      const { callFrame } = byId.get(child)!;
      if (isOurs(callFrame, ours.has(id))) ours.add(child);
      if (inRequest.has(id) || callFrame.functionName === "forward") inRequest.add(child);
    }
  }
  const busy = samples
    .slice(samples.findIndex((id) => inRequest.has(id)))
    .filter((id) => byId.get(id)!.callFrame.functionName !== "(idle)");
  return busy.filter((id) => ours.has(id)).length / busy.length;
}

/** `run` starts a Node process with the options that it is given, and waits for its end. */
export async function shareOfTime(run: (nodeOptions: string[]) => Promise<unknown>) {
  const folder = mkdtempSync(join(tmpdir(), "tensorheap-profile-"));
  try {
    await run(["--cpu-prof", `--cpu-prof-dir=${folder}`]);
    // Each thread writes a file, with its number after the process's. The main one is 0.
    const main = readdirSync(folder).find((name) => name.split(".")[4] === "0")!;
    return shareIn(JSON.parse(readFileSync(join(folder, main), "utf8")));
  } finally {
    rmSync(folder, { recursive: true });
  }
}
