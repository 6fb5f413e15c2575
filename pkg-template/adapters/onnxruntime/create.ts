/** Has ORT make one session, in the leanest way that this ORT allows. */
import { TensorHeapError } from "../../base/errors.js";
import { describe } from "../../base/text.js";
import { takingTurns } from "../../base/turns.js";
import type { ModelFile } from "../../io/file.js";
import { withSubgraphsInline, type Loadable, type Piece } from "../../models/onnx/plans.js";
import { fileOf, readInto } from "../../models/onnx/ranges.js";
import { Mount, type Route } from "./mount.js";
import type { Runtime, Session } from "./runtime.js";
import { Weights } from "./weights.js";

/** What all sessions of one model have in common. */
export interface Context {
  readonly ort: Runtime;
  readonly files: readonly ModelFile[];
  readonly sessionOptions: Record<string, unknown>;
  /** Also ends a load after a failed try, where another would follow. */
  readonly signal?: AbortSignal | undefined;
}

/** `hasRead` tells whether ORT got as far as the weights. */
type Create = (weights?: Uint8Array, hasRead?: () => boolean) => Promise<Session>;

/**
 * ORT 1.31 asks whether a subgraph's external data is a link. It has no file system, so the answer is
 * left over on its stack. That is often an address, and one address in 16 reads as a link. Such a
 * model is therefore tried again with its heap shifted, and at last with those weights inside it.
 */
const SUBGRAPH_TRIES = 6;
/** An empty entry of a model's `metadata_props`, which onnxruntime-web parses and never shows. */
const PADDING = [0x72, 0];
const PADDINGS_PER_TRY = 300;

/** ORT unmounts all external data at the end of any load, that of other loads too. */
const inTurn = takingTurns();

/** Other providers upload a tensor themselves, and need it as an array. */
export function isOnCpu(providers: unknown = []): boolean {
  return [providers].flat().every((one) => /^(wasm|cpu)$/.test(Object(one).name ?? one));
}

/** With `proxy`, ORT sends models, options and feeds to a worker of its own. */
export function isProxied(ort: Runtime): boolean {
  return Boolean(ort.env?.wasm?.proxy);
}

/** Up to 1.22 at least, ORT throws the address of a C++ exception. */
export function asError(thrown: unknown): Error {
  if (typeof thrown === "object" && thrown !== null) return thrown as Error;
  const message = `onnxruntime-web failed, and gave only ${describe(thrown)} as the reason. A newer version may say more`;
  return new Error(message, { cause: thrown });
}

async function fill(bytes: Uint8Array, pieces: Piece[], context: Context): Promise<Uint8Array> {
  for (const { range, atBytes } of pieces) {
    context.signal?.throwIfAborted();
    const target = bytes.subarray(atBytes, atBytes + range.lengthBytes);
    await readInto(target, fileOf(context.files, range), range);
  }
  return bytes;
}

/** Undefined if the weights must be mounted in another way. */
async function onDemand(
  create: Create,
  { pieces, weightBytes }: Loadable,
  { files, sessionOptions, signal }: Context,
): Promise<Session | undefined> {
  const weights = new Weights(files);
  const route: Route = isOnCpu(sessionOptions.executionProviders) ? "direct" : "array";
  const mount = new Mount(weights, weightBytes, route);
  try {
    await weights.add(pieces, signal);
    const [outcome] = await Promise.allSettled([create(mount.data, () => mount.wasUsed)]);
    if (outcome.status === "fulfilled") {
      // An optimizer may get over a failed read, and leave a graph that gives other bits.
      if (!mount.fellShort && !mount.failure) return outcome.value;
      await outcome.value.release();
    }
    if (mount.failure) throw mount.failure.error;
    // Cloning is the one use of the stand-in that it cannot notice.
    if (
      outcome.status === "rejected" &&
      !mount.fellShort &&
      outcome.reason?.name !== "DataCloneError"
    )
      throw outcome.reason;
    return undefined;
  } finally {
    mount.close();
    weights.close();
  }
}

function padded(model: Uint8Array, count: number): Uint8Array {
  const bytes = new Uint8Array(model.length + count * PADDING.length);
  bytes.set(model);
  for (let at = model.length; at < bytes.length; at += PADDING.length) bytes.set(PADDING, at);
  return bytes;
}

async function mounted(loadable: Loadable, context: Context): Promise<Session> {
  const { ort, sessionOptions, signal } = context;
  const { model, gaps, location, pieces, weightBytes, structure } = loadable;
  // A stage may be loaded many times, but its gaps need filling only once.
  await fill(model, gaps, context);
  gaps.length = 0;
  const tryCount = structure.length > 0 ? SUBGRAPH_TRIES : 1;
  const attempt: Create = async (data, hasRead) => {
    const external = data && { externalData: [{ path: location, data }] };
    for (let done = 0; ; done++) {
      signal?.throwIfAborted();
      try {
        const bytes = tryCount > 1 ? padded(model, done * PADDINGS_PER_TRY) : model;
        return await ort.InferenceSession.create(bytes, { ...sessionOptions, ...external });
      } catch (error) {
        if (done + 1 === tryCount || hasRead?.()) throw asError(error);
      }
    }
  };
  return inTurn(async () => {
    if (pieces.length === 0) return attempt();
    const lean = isProxied(ort) ? undefined : await onDemand(attempt, loadable, context);
    // The documented way: all of the weights in one array.
    return lean ?? attempt(await fill(new Uint8Array(weightBytes), pieces, context));
  });
}

export async function create(loadable: Loadable, context: Context): Promise<Session> {
  try {
    return await mounted(loadable, context);
  } catch (error) {
    const isOrts = !(error instanceof TensorHeapError || context.signal?.aborted);
    if (!isOrts || loadable.structure.length === 0) throw error;
    const inline = await withSubgraphsInline(loadable, context.files[0].name).catch(() => {
      throw error;
    });
    return mounted(inline, context);
  }
}
