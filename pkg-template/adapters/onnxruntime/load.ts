/** From a model's outline and files to a session, by the way that `weights` asks for. */
import { invalid, TensorHeapError } from "../../base/errors.js";
import { formatBytes } from "../../base/text.js";
import { isOrtFormat, type Outline } from "../../models/onnx/outline.js";
import { MAX_MEMORY_BYTES, plannerFor, type Whole } from "../../models/onnx/plans.js";
import { hiddenNames, withAddedInputs } from "./added-inputs.js";
import { create, isOnCpu, isProxied, type Context } from "./create.js";
import { facadeOf, Meter, type Program } from "./facade.js";
import type { Runtime, Session } from "./runtime.js";
import { loadStreamed, tooSmall } from "./streamed.js";
import type { LoadOptions } from "./types.js";

type Way = NonNullable<LoadOptions["weights"]>;

export interface Load extends Omit<Context, "ort"> {
  readonly outline: Outline;
  readonly weights: Way;
  readonly lastLogits: boolean | "withPast";
  readonly maxBytes?: number | undefined;
  /** With `"streamed"`, leaves all of the budget to the runs. */
  readonly keepsNothing?: boolean | undefined;
  /** How many other models share `maxBytes`. */
  readonly otherCount?: number;
  /** Called at the release of a session that `readsFiles`. */
  readonly onRelease?: () => unknown;
}

/** Ends the message of an error that says that a model had no room. */
export function adviceFor(weights: Way): string {
  return weights === "streamed"
    ? ""
    : `. With weights: "streamed", only a part of the model is held at a time`;
}

/** A browser's worker may read the weights before ORT asks for them, which must not pass the budget. */
function checkFit(
  { loadable, leastBytes }: Whole,
  { files, weights, maxBytes, sessionOptions }: Load,
): void {
  const requestedBytes = loadable.weightBytes;
  if (
    maxBytes !== undefined &&
    requestedBytes > maxBytes &&
    isOnCpu(sessionOptions.executionProviders)
  ) {
    const enough =
      leastBytes <= MAX_MEMORY_BYTES ? `, and about maxBytes: ${leastBytes} to load` : "";
    throw new TensorHeapError(
      "OUT_OF_MEMORY",
      `no room for the model's load (limit ${formatBytes(maxBytes)}): its weights take ${formatBytes(requestedBytes)}${enough}${adviceFor(weights)}`,
      { requestedBytes, liveBytes: 0, maxBytes },
    );
  }
  if (requestedBytes >= MAX_MEMORY_BYTES) {
    throw invalid(
      `the weights of ${files[0].name} pass the limit of ${formatBytes(MAX_MEMORY_BYTES)}${adviceFor(weights)}`,
    );
  }
}

/** An input's name lies in the structure as plain text. */
const hasPast = ({ structure }: Outline): boolean =>
  new TextDecoder().decode(structure).includes("past_key_values");

function programOf(
  session: Session,
  { rewrites }: Whole,
  context: Context,
  listsLastLogits: boolean,
): Program {
  const hidden = hiddenNames(rewrites, listsLastLogits);
  return {
    described: session,
    addsLastLogits: rewrites.lastLogits,
    inputNames: session.inputNames.filter((name) => !hidden.includes(name)),
    outputNames: session.outputNames,
    readsFiles: rewrites.tables.length > 0,
    run: (own, ...rest) =>
      withAddedInputs(own, rewrites, context, (feeds) => session.run(feeds, ...rest)),
    release: () => session.release(),
  };
}

/** The files must stay open for as long as the session does, if it `readsFiles`. */
export async function loadSession(ort: Runtime, load: Load): Promise<Session> {
  const { outline, weights, sessionOptions, signal, keepsNothing = false, otherCount = 0 } = load;
  const meter = new Meter();
  const context = {
    ort,
    files: load.files.map((file) => meter.watch(file)),
    sessionOptions,
    signal,
  };
  if (isOrtFormat(outline.structure)) {
    return create(
      {
        model: outline.structure,
        gaps: [],
        location: "",
        pieces: [],
        weightBytes: 0,
        structure: new Uint8Array(),
      },
      context,
    );
  }

  const isCpu = isOnCpu(sessionOptions.executionProviders);
  const lastLogits = isCpu && (load.lastLogits === "withPast" ? hasPast(outline) : load.lastLogits);
  const maxBytes = Math.min(Math.floor(load.maxBytes ?? Infinity), MAX_MEMORY_BYTES);
  const planner = await plannerFor(outline, load.files[0].name, {
    // An app's wrapper around ORT need not pass on `Tensor`.
    keepsFiles: isCpu && weights !== "resident" && ort.Tensor !== undefined,
    // `extra` can turn off what a rewrite counts on.
    isOptimised: sessionOptions.graphOptimizationLevel !== "disabled" && !sessionOptions.extra,
    lastLogits,
    maxBytes,
    keepsNothing,
    otherCount,
  });
  const whole = planner.whole();
  if (weights === "streamed" && isCpu && !isProxied(ort) && (keepsNothing || !whole.hasRoom)) {
    const stagedBytes = planner.leastForStages() ?? Infinity;
    const leastBytes = Math.min(stagedBytes, whole.leastBytes);
    if (maxBytes < leastBytes) throw tooSmall(maxBytes, leastBytes, stagedBytes < Infinity);
    if (stagedBytes < whole.leastBytes) {
      return facadeOf(
        await loadStreamed(planner, context, maxBytes, lastLogits),
        meter,
        load.onRelease,
      );
    }
  }
  checkFit(whole, load);
  const session = await create(whole.loadable, context);
  if (whole.rewrites.tables.length === 0 && !whole.rewrites.lastLogits) return session;
  return facadeOf(programOf(session, whole, context, lastLogits), meter, load.onRelease);
}
