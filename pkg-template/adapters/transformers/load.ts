/** One load through `lean`: transformers.js builds the pipeline, around sessions in our worker. */
import { TensorHeapError } from "../../base/errors.js";
import { onAbort } from "../../base/signals.js";
import { inert } from "../../base/text.js";
import { isOlder } from "../../base/versions.js";
import type { Model } from "../onnxruntime/index.js";
import { byKey, diverting, NotDiverted, type WantedFile } from "./divert.js";
import { obstacleTo, type Env, type PretrainedOptions } from "./env.js";
import { generateLeanly } from "./generation.js";
import { NoWorker, openFiles } from "./open.js";
import type { LeanOptions } from "./options.js";
import { Progress } from "./progress.js";
import { Session, type Context, type Pretrained } from "./session.js";
import { outcomes } from "./stats.js";
import { tensorClassOf } from "./tensors.js";

export interface Request {
  readonly env: Env;
  readonly settings: LeanOptions;
  /** The model's id or path. Undefined for a task's default model. */
  readonly name: string | undefined;
  readonly options: PretrainedOptions;
  /** The caller's `pipeline` or `from_pretrained`, on the caller's other arguments. */
  call(options: object): Promise<object>;
}

const OLDEST = "4.0";

/** What a pipeline runs on, or the model itself. */
const modelOf = (loaded: object) => (Object(loaded).model ?? loaded) as Pretrained;

function record(loaded: object, outcome: readonly Model[] | string): object {
  for (const key of [loaded, modelOf(loaded)]) outcomes.set(key, outcome);
  return loaded;
}

/** transformers.js cannot be interrupted, so what it goes on to load is disposed of. */
function unlessAborted(loading: Promise<object>, signal: AbortSignal | undefined): Promise<object> {
  if (!signal) return loading;
  return new Promise((resolve, reject) => {
    const cancel = () => {
      reject(signal.reason);
      loading.then((loaded) => Object(loaded).dispose()).catch(() => {});
    };
    if (signal.aborted) return cancel();
    loading.finally(onAbort(signal, cancel)).then(resolve, reject);
  });
}

async function loadInWorker({ env, settings, name, options, call }: Request): Promise<object> {
  const failure = new AbortController();
  const progress = new Progress(name, options.progress_callback);
  const context = { env, settings } as Context;
  let opening: Promise<Model[]> | undefined;
  const open = async (files: WantedFile[]) => {
    failure.signal.throwIfAborted();
    if (progress.name === undefined) throw new NotDiverted();
    const repository = { env, name: progress.name, options, progress, signal: failure.signal };
    const fileNames = files.map(({ fileName }) => fileName);
    opening = openFiles(repository, fileNames, settings);
    const sessions = (await opening).map((model) => new Session(model, context));
    return byKey(files, sessions);
  };
  try {
    const loading = call({
      ...options,
      // Otherwise the model's configuration could choose one that is not the CPU.
      device: options.device ?? "wasm",
      progress_callback: progress.relay,
      // It would download the files that these list.
      session_options: {},
      ...diverting(open),
    });
    const loaded = await unlessAborted(loading, settings.signal);
    if (!opening) return record(loaded, "it has no ONNX model");
    const pretrained = modelOf(loaded);
    context.Tensor = tensorClassOf(pretrained);
    // A graph of the user's own may do anything across a batch, unless a task says what it is for.
    context.hasIndependentItems =
      loaded !== pretrained || pretrained.config.model_type !== "custom";
    generateLeanly(pretrained);
    return record(loaded, await opening);
  } catch (error) {
    // The model may still be loading, as when the tokenizer has failed.
    failure.abort(error);
    const models = await opening?.catch(() => []);
    await Promise.all(models?.map((model) => model.release()) ?? []);
    throw error;
  }
}

export async function loadLeanly(request: Request): Promise<object> {
  const { env, settings, options, call } = request;
  if (env.version && isOlder(env.version, OLDEST)) {
    const message = `lean needs transformers.js ${OLDEST} or newer; this is ${inert(env.version)}`;
    throw new TensorHeapError("UNSUPPORTED", message);
  }
  settings.signal?.throwIfAborted();
  const unchanged = async (reason: string) =>
    record(await unlessAborted(call(options), settings.signal), reason);
  const obstacle = obstacleTo(env, options);
  if (obstacle) return unchanged(obstacle);
  try {
    return await loadInWorker(request);
  } catch (cause) {
    if (!(cause instanceof NotDiverted || cause instanceof NoWorker)) throw cause;
    const reason = cause.message || "this transformers.js builds its models in an unknown way";
    if (settings.maxBytes !== undefined) {
      throw new TensorHeapError("UNSUPPORTED", `lean cannot keep to maxBytes: ${reason}`, {
        cause,
      });
    }
    // Unlike a choice of device, this is nothing that the app has asked for.
    console.warn(`tensorheap: this model loads without lean, since ${reason}`);
    return unchanged(reason);
  }
}
