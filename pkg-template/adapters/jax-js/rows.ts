// A kernel that only picks elements of one mapped weight, as a gather of an embedding table does,
// need not have that weight in the pool. We run the kernel's own index arithmetic, and read what it
// points to from the file. This is below `jit`, which makes each gather a kernel of its own.
import { connectedMemory } from "./backend.js";
import type { LateBuffer } from "./buffer.js";
import { runProgram, type Backend, type Expression, type Source } from "./runtime.js";
import { readParts, type Part } from "./weight.js";
import type { Work } from "./work.js";

/** Many reads that are shorter than this on average cost more than reading the weight whole. */
const MIN_MEAN_RUN_BYTES = 64;
const FEW_RUNS = 1024;

/** A kernel of the form `output[i] = inputs[position][index(i)]`. */
interface Picking {
  position: number;
  lengthElements: number;
  index: Expression;
}

/** jax-js's load of one element. Its argument is the input's position and its length. */
const isLoad = (node: Expression): boolean => node.op === "GlobalIndex";
const loadArguments = ({ arg }: Expression) => arg as [position: number, lengthElements: number];

const pickings = new WeakMap<Source, Picking | undefined>();

function analyse(expression: Expression): Picking | undefined {
  if (!isLoad(expression)) return undefined;
  const [position, lengthElements] = loadArguments(expression);
  const [index] = expression.src;
  const needsItself = index.collect(isLoad).some((load) => loadArguments(load)[0] === position);
  return needsItself ? undefined : { position, lengthElements, index };
}

/** How the kernel picks from a weight, if that is larger than the output and not in the pool. */
export function pickingOf(
  backend: Backend<LateBuffer>,
  kernel: Source,
  inputs: LateBuffer[],
): Picking | undefined {
  const { bytes: outputBytes, reduction } = kernel;
  if (!outputBytes || reduction) return undefined;
  const isTable = ({ weight, bytes }: LateBuffer) =>
    weight !== undefined && bytes > outputBytes && !weight.tensor.resident;
  if (!inputs.some(isTable)) return undefined;
  if (!pickings.has(kernel)) pickings.set(kernel, analyse(backend.expressionOf(kernel)));
  const picking = pickings.get(kernel);
  return picking && isTable(inputs[picking.position]) ? picking : undefined;
}

/** Elements that follow each other both in the table and in the output. */
interface Run {
  from: number;
  to: number;
  count: number;
}

function runsOf(indices: Uint32Array, lengthElements: number, mostRuns: number): Run[] | undefined {
  const runs: Run[] = [];
  let run: Run | undefined;
  for (let to = 0; to < indices.length; to++) {
    // As in jax-js's kernels, an index that is out of range reads the first element.
    const from = indices[to] < lengthElements ? indices[to] : 0;
    if (run && from === run.from + run.count) run.count += 1;
    else if (runs.push((run = { from, to, count: 1 })) > mostRuns) return undefined;
  }
  return runs;
}

/**
 * Fills `output` as the kernel would, and returns true, unless the elements are too scattered.
 * `addresses` are those of the kernel's buffers, of which the table's is not used.
 */
export function* readPicked(
  backend: Backend<LateBuffer>,
  kernel: Source,
  { position, lengthElements, index }: Picking,
  [inputs, output]: [LateBuffer[], LateBuffer],
  addresses: number[],
): Work<boolean> {
  const [memory, size] = [connectedMemory(), kernel.size!];
  const elementBytes = output.bytes / size;
  // The indices go where the elements will, so those must be as wide.
  if (elementBytes < Uint32Array.BYTES_PER_ELEMENT) return false;
  runProgram(backend.compileLike(kernel, index), memory, addresses);
  const indices = new Uint32Array(memory.buffer, output.address, size);
  const mostRuns = Math.max(FEW_RUNS, output.bytes / MIN_MEAN_RUN_BYTES);
  const runs = runsOf(indices, lengthElements, mostRuns);
  if (!runs) return false;

  // A repeated row, such as that of padding, is read once.
  const firsts = new Map<number, Run>();
  for (const run of runs) {
    if (run.count > (firsts.get(run.from)?.count ?? 0)) firsts.set(run.from, run);
  }
  // While a read waits, the memory may grow, which would detach a view of it.
  const staged = new Uint8Array(output.bytes);
  const bytesAt = (to: number, count: number) =>
    staged.subarray(to * elementBytes, (to + count) * elementBytes);
  const parts = Array.from(firsts.values(), ({ from, to, count }): Part => {
    return { target: bytesAt(to, count), offsetBytes: from * elementBytes };
  });
  yield* readParts(inputs[position].weight!, parts);
  const target = output.view();
  for (const { from, to, count } of runs) {
    target.set(bytesAt(firsts.get(from)!.to, count), to * elementBytes);
  }
  return true;
}
