/** How contestants are timed. It runs in Node and in a page alike. */
import type { Build, Figures, Job, Results } from "./types.js";

export interface Contestant {
  /** Makes `pairs` rentals and releases them. May return the milliseconds that are to count. */
  pass(): number | void;
  pairs: number;
  /** Read after the first pass. */
  footprint?(): Pick<Figures, "highWaterBytes" | "grownBytes" | "movedBytes">;
}

export type Field = Record<string, () => Contestant>;

/** Long enough for a browser's coarse clock, and short enough to fit between interruptions. */
const SAMPLE_MS = 2;
/** A contestant that is slow enough to use this up sits out the remaining rounds. */
const BUDGET_MS = 2500;

let compiledCount = 0;

/**
 * A function of its own from `body`, with `scope` in reach. Contestants that shared a loop would
 * share its call sites, and the engine would optimise it for none of them.
 */
export function compile(body: string, scope: Record<string, unknown>): () => number | void {
  const constants = Object.keys(scope).map((name) => `const ${name} = scope.${name};`);
  const source = `${constants.join("")} return function pass${compiledCount++}() { ${body} };`;
  return new Function("scope", source)(scope) as () => number | void;
}

export interface PeerExports {
  memory: WebAssembly.Memory;
  rent(bytes: number): number;
  release(ptr: number, bytes: number): void;
  reserve(bytes: number): number;
  block_bytes(): number;
  replay(events: number, sizes: number, blocks: number, rentals: number): void;
}

export function instantiate(job: Job, build: Build): PeerExports {
  const bytes = Uint8Array.from(atob(job.modules[build]), (char) => char.charCodeAt(0));
  return new WebAssembly.Instance(new WebAssembly.Module(bytes)).exports as unknown as PeerExports;
}

function timed(contestant: Contestant): number {
  const start = performance.now();
  return contestant.pass() ?? performance.now() - start;
}

/** Contestants take turns, so that a busy moment costs each of them a round and no more. */
export async function race(field: Field, job: Pick<Job, "rounds">): Promise<Results> {
  const results: Results = {};
  const entrants = Object.entries(field).map(([name, make]) => {
    const contestant = make();
    const coldMs = timed(contestant);
    const figures = (results[name] = { ns: Infinity, coldMs, ...contestant.footprint?.() });
    return { contestant, figures, spentMs: 0 };
  });
  for (let round = 0; round < job.rounds; round++) {
    for (const entrant of entrants.filter(({ spentMs }) => spentMs < BUDGET_MS)) {
      let [ms, passes] = [0, 0];
      for (; ms < SAMPLE_MS; passes++) ms += timed(entrant.contestant);
      entrant.spentMs += ms;
      const ns = (ms * 1e6) / (passes * entrant.contestant.pairs);
      entrant.figures.ns = Math.min(entrant.figures.ns, ns);
    }
    // Lets the engine install what it has compiled in the background.
    await new Promise((resume) => setTimeout(resume));
  }
  return results;
}
