/** One step of a graph, from a plan that is bound once, and from talc. */
import { createPool, plan } from "tensorheap";
import { compile, instantiate, type Contestant, type Field } from "./race.js";
import { spreadSizes } from "./replays.js";
import type { Job } from "./types.js";

const STEPS = 100;
const BUFFERS = 400;
/** Each buffer is made by one op, and is live for this many. */
const LIFE = 4;

export function planField(job: Job): Field {
  const sizes = spreadSizes(BUFFERS, 2 ** 20).map((bytes) => 64 * Math.ceil(bytes / 64));
  const ids = sizes.map((_, at) => `layer.${at >> 4}/output.${at & 15}`);
  const steps = (step: string, scope: object): Contestant => ({
    pairs: STEPS * BUFFERS,
    pass: compile(`for (let step = 0; step < ${STEPS}; step++) { ${step} }`, {
      ...scope,
      addresses: new Uint32Array(BUFFERS),
    }),
  });
  const bound = (rest: string) => () => {
    const buffers = sizes.map((size, at) => ({ id: ids[at], lower: at, upper: at + LIFE, size }));
    return steps(
      `for (let at = 0; at < ${BUFFERS}; at++) addresses[at] = binding.get(ids[at]${rest}).ptr;`,
      {
        binding: createPool().root.bind(plan(buffers, { timeLimitMs: 0 })),
        ids,
        shapes: sizes.map((bytes) => [1, bytes / 64, 16]),
      },
    );
  };
  return {
    plan: bound(""),
    "plan, shaped": bound(', "float32", shapes[at]'),
    "plan in talc": () => {
      const { rent, release } = instantiate(job, "talc");
      return steps(
        `for (let at = 0; at < ${BUFFERS + LIFE}; at++) {
          if (at >= ${LIFE}) release(addresses[at - ${LIFE}], sizes[at - ${LIFE}]);
          if (at < ${BUFFERS}) addresses[at] = rent(sizes[at]);
        }`,
        { rent, release, sizes: Uint32Array.from(sizes) },
      );
    },
  };
}
