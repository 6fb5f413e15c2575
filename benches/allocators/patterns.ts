/** Patterns of use that the traces do not have. */
import { createPool } from "tensorheap";
import arrayPool from "typedarray-pool";
import { planField } from "./bound-plan.js";
import { compile, instantiate, type Contestant, type Field } from "./race.js";
import { spreadSizes } from "./replays.js";
import type { Job } from "./types.js";

const STEPS = 1000;
const SESSION_BLOCKS = 1000;
/** Closed in one go, so that the time is well above the clock's resolution. */
const SESSIONS = 16;

export function patternField(job: Job): Field {
  /** Each step rents `sizes` in order, and then releases them in reverse or runs `endStep`. */
  const steps = (
    sizes: number[],
    rent: string,
    array: string,
    release: string,
    endStep: string,
    scope: object,
  ): Contestant => ({
    pairs: STEPS * sizes.length,
    pass: compile(
      `for (let step = 0; step < ${STEPS}; step++) {
        for (let id = 0; id < sizes.length; id++) {
          const bytes = sizes[id], made = held[id] = ${rent};
          sink[0] = ${array}.length;
        }
        for (let id = sizes.length - 1; id >= 0; id--) { ${release}; }
        ${endStep};
      }`,
      {
        ...scope,
        sizes: Uint32Array.from(sizes),
        held: sizes.map(() => undefined),
        sink: new Float64Array(1),
      },
    ),
  });
  const pooledArrays = (sizes: number[]) => (): Contestant =>
    steps(sizes, "arrayPool.mallocUint8(bytes)", "made", "arrayPool.freeUint8(held[id])", "", {
      arrayPool,
    });
  const [scratchSizes, itemSizes] = [spreadSizes(4, 2 ** 20), spreadSizes(16, 2 ** 16)];

  const blockCount = SESSIONS * SESSION_BLOCKS;
  const sizes = Uint32Array.from(spreadSizes(blockCount, 2 ** 14));
  const timedAfter = (setUp: string, timed: string, scope: object): Contestant => ({
    pairs: blockCount,
    pass: compile(
      `${setUp}; const start = performance.now(); ${timed}; return performance.now() - start;`,
      { ...scope, sizes },
    ),
  });
  const eachBlock = `for (let id = 0; id < ${blockCount}; id++)`;

  return {
    ...planField(job),
    workspace: () =>
      steps(scratchSizes, "session.workspace(bytes)", "made.data", "held[id].release()", "", {
        session: createPool().session(),
      }),
    "workspace in typedarray-pool": pooledArrays(scratchSizes),
    region: () =>
      steps(
        itemSizes,
        'region.dynamic("uint8", [bytes])',
        "made.data",
        "",
        "region.resetDynamic()",
        { region: createPool().root.region(2 ** 21) },
      ),
    "region in typedarray-pool": pooledArrays(itemSizes),
    close: () =>
      timedAfter(
        `const sessions = Array.from({ length: ${SESSIONS} }, () => pool.session());
        ${eachBlock} sessions[(id / ${SESSION_BLOCKS}) | 0].malloc(sizes[id])`,
        "for (const session of sessions) session.close()",
        { pool: createPool() },
      ),
    "close in talc": () => {
      const { rent, release } = instantiate(job, "talc");
      const scope = { rent, release, held: new Uint32Array(blockCount) };
      return timedAfter(
        `${eachBlock} held[id] = rent(sizes[id])`,
        `${eachBlock} release(held[id], sizes[id])`,
        scope,
      );
    },
  };
}
