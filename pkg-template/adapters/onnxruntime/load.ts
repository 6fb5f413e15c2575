/** Has ORT load a rewritten model, in the leanest way that this ORT allows. */
import { sizeBytesOf, type Layout } from "../../models/onnx/layout.js";
import { describe } from "../../base/text.js";
import { Mount, type Route } from "./mount.js";
import { takingTurns } from "../../base/turns.js";
import type { Ort } from "./types.js";
import { Weights } from "./weights.js";

export interface Load {
  readonly model: Uint8Array;
  readonly layout: Layout;
  readonly sessionOptions: Record<string, unknown>;
  /** Also ends the load after a failed try, where another would follow. */
  readonly signal?: AbortSignal | undefined;
}

type Releasable = { release(): Promise<void> };
type Create<Session> = (weights?: Uint8Array) => Promise<Session>;

/** ORT unmounts all external data at the end of any load, that of other loads too. */
const inTurn = takingTurns();

/** Other providers upload a tensor themselves, and need it as an array. */
export function isOnCpu(providers: unknown = []): boolean {
  return [providers].flat().every((one) => /^(wasm|cpu)$/.test(Object(one).name ?? one));
}

/** Up to 1.22 at least, ORT throws the address of a C++ exception. */
export function asError(thrown: unknown): Error {
  if (typeof thrown === "object" && thrown !== null) return thrown as Error;
  const message = `onnxruntime-web failed, and gave only ${describe(thrown)} as the reason. A newer version may say more`;
  return new Error(message, { cause: thrown });
}

/** Whether another way of mounting could end otherwise. */
function mayBeMounting({ message }: Error, mount: Mount): boolean {
  if (mount.fellShort || /external data/i.test(message)) return true;
  return !mount.wasUsed && !/ERROR_CODE|no available backend/.test(message);
}

/** Undefined if the weights must be mounted in another way. */
async function onDemand<Session extends Releasable>(
  create: Create<Session>,
  load: Load,
): Promise<Session | undefined> {
  const { layout, sessionOptions, signal } = load;
  const weights = new Weights();
  const route: Route = isOnCpu(sessionOptions.executionProviders) ? "direct" : "array";
  const mount = new Mount(weights, () => sizeBytesOf(layout), route);
  try {
    await weights.add(layout, signal);
    const [outcome] = await Promise.allSettled([create(mount.data)]);
    if (outcome.status === "fulfilled") {
      // An optimizer may get over a failed read, and leave a graph that gives other bits.
      if (!mount.fellShort && !mount.failure) return outcome.value;
      await outcome.value.release();
    }
    if (mount.failure) throw mount.failure.error;
    if (outcome.status === "rejected" && !mayBeMounting(outcome.reason, mount))
      throw outcome.reason;
    return undefined;
  } finally {
    mount.close();
    weights.close();
  }
}

/** The documented way: all of the weights in one array. */
async function whole<Session>(create: Create<Session>, { layout, signal }: Load): Promise<Session> {
  const bytes = new Uint8Array(sizeBytesOf(layout));
  for (const { file, offsetBytes, lengthBytes, atBytes } of layout.pieces) {
    signal?.throwIfAborted();
    await file.read(bytes.subarray(atBytes, atBytes + lengthBytes), offsetBytes);
  }
  return create(bytes);
}

export function loadSession<Session extends Releasable>(
  ort: Ort<Session>,
  load: Load,
): Promise<Session> {
  const { model, layout, sessionOptions, signal } = load;
  // With `proxy`, ORT sends the model and the options to a worker of its own.
  const isProxied = Boolean((ort as { env?: { wasm?: { proxy?: boolean } } }).env?.wasm?.proxy);
  const create: Create<Session> = async (data) => {
    signal?.throwIfAborted();
    const external = data && { externalData: [{ path: layout.name, data }] };
    return ort.InferenceSession.create(model, { ...sessionOptions, ...external }).catch((error) => {
      throw asError(error);
    });
  };
  return inTurn(async () => {
    if (layout.pieces.length === 0) return create();
    return (isProxied ? undefined : await onDemand(create, load)) ?? whole(create, load);
  });
}
