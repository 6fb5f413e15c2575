/** Loads a model in stages, and makes them behave as one session. */
import { invalid, TensorHeapError } from "../../base/errors.js";
import { describe, formatBytes } from "../../base/text.js";
import { DATA_TYPES } from "../../models/onnx/data-types.js";
import type { Planner, Probe, Shape } from "../../models/onnx/plans.js";
import { hiddenNames, withAddedInputs } from "./added-inputs.js";
import { create, type Context } from "./create.js";
import type { Program } from "./facade.js";
import type { Session, Tensors } from "./runtime.js";
import { Stages } from "./stages.js";
import type { ValueMetadata } from "./types.js";

const TYPE_NUMBERS = new Map(Object.entries(DATA_TYPES).map(([number, [name]]) => [name, +number]));

/** ORT's -1, read as unsigned. */
const UNKNOWN_SIZE = 2 ** 32 - 1;

/** A merged decoder has two of these, and any other model one. */
interface Branch {
  readonly probe: Probe;
  /** The probe's session, which is released but still describes the model. */
  readonly described: Session;
  readonly stages: Stages;
}

export function tooSmall(maxBytes: number, leastBytes: number, canBeCut = true): TensorHeapError {
  const why = canBeCut
    ? ""
    : "its graph cannot be cut, since it has sparse weights or an ambiguous name, so ";
  return new TensorHeapError(
    "OUT_OF_MEMORY",
    `no room for the model's load, even streamed (limit ${formatBytes(maxBytes)}): ` +
      `${why}it needs maxBytes: ${leastBytes} (${formatBytes(leastBytes)}), and more for large inputs`,
    { requestedBytes: leastBytes, liveBytes: 0, maxBytes },
  );
}

function shapesOf(metadata: readonly ValueMetadata[]): Map<string, Shape> {
  const shapes = new Map<string, Shape>();
  for (const { name, type = "", shape = [] } of metadata) {
    const dataType = TYPE_NUMBERS.get(type);
    // ORT describes a scalar just as it does a tensor of unknown rank.
    const dims =
      shape.length > 0 ? shape.map((size) => (size === UNKNOWN_SIZE ? "" : size)) : undefined;
    if (dataType) shapes.set(name, { dataType, dims });
  }
  return shapes;
}

async function planBranch(
  planner: Planner,
  condition: boolean,
  context: Context,
  maxBytes: number,
): Promise<Branch> {
  const probe = planner.probe(condition);
  // Later optimisations infer no more shapes.
  const isOptimised = context.sessionOptions.graphOptimizationLevel !== "disabled";
  const level = { graphOptimizationLevel: isOptimised ? "basic" : "disabled" };
  const sessionOptions = { ...context.sessionOptions, ...level };
  const described = await create(probe.loadable, { ...context, sessionOptions });
  await described.release();
  const { stages, leastBytes } = planner.stages(condition, shapesOf(described.outputMetadata));
  if (leastBytes) throw tooSmall(maxBytes, leastBytes);
  return { probe, described, stages: new Stages(stages, context) };
}

/** No one session sees all of a run's names, so none would refuse a wrong one. */
function checkNames(given: readonly string[], known: readonly string[], what: string): void {
  const unknown = given.find((name) => !known.includes(name));
  if (unknown !== undefined) throw invalid(`the model has no ${what} ${describe(unknown)}`);
}

export async function loadStreamed(
  planner: Planner,
  context: Context,
  maxBytes: number,
  listsLastLogits: boolean,
): Promise<Program> {
  const branches = [await planBranch(planner, true, context, maxBytes)];
  const [{ probe, described }] = branches;
  const { condition, inputs, outputs } = probe;
  if (condition !== undefined) branches.push(await planBranch(planner, false, context, maxBytes));
  const release = async () => {
    for (const { stages } of branches) await stages.release();
  };
  try {
    for (const { stages } of branches) await stages.load();
  } catch (error) {
    await release();
    throw error;
  }

  async function run(own: Tensors, fetches?: unknown): Promise<Tensors> {
    const isElse = condition !== undefined && !own[condition]?.data[0];
    const { probe, stages } = branches[Number(isElse)];
    checkNames(Object.keys(own), probe.inputs, "input");
    const named = Object.keys(fetches ?? {}).filter((name) => outputs.includes(name));
    const wanted = Array.isArray(fetches) ? fetches : named.length > 0 ? named : outputs;
    checkNames(wanted, outputs, "output");
    return withAddedInputs(own, probe.rewrites, context, (feeds) => {
      const missing = probe.inputs.find((name) => feeds[name] === undefined);
      if (missing !== undefined)
        throw invalid(`input ${describe(missing)} is missing in the feeds`);
      return stages.run(feeds, wanted);
    });
  }

  const hidden = hiddenNames(probe.rewrites, listsLastLogits);
  return {
    described,
    addsLastLogits: probe.rewrites.lastLogits,
    inputNames: inputs.filter((name) => !hidden.includes(name)),
    outputNames: outputs,
    readsFiles: branches.some(
      ({ probe, stages }) => stages.readsFiles || probe.rewrites.tables.length > 0,
    ),
    run,
    release,
  };
}
