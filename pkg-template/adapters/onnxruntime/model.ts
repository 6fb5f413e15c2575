/** A model that runs apart from the app, so that all of its memory can be given back. */
import { checkedFields, checkedOptions, optionalBytes } from "../../base/arguments.js";
import { invalid, TensorHeapError } from "../../base/errors.js";
import { onAbort } from "../../base/signals.js";
import { describe, inert } from "../../base/text.js";
import { isLocation } from "../../io/locations.js";
import { Host } from "./host.js";
import { locateOrt } from "./isolate.js";
import { Kept } from "./kept.js";
import { withPrepared, type Prepared } from "./prepare.js";
import type { Description, RunCommand } from "./protocol.js";
import { checkedSettings } from "./settings.js";
import { packFeeds } from "./tensors.js";
import type { Model, ModelOptions, ModelSource, ModelStats, ValueMetadata } from "./types.js";

function checkedNames(names: unknown, what: string): string[] | undefined {
  if (names === undefined || Array.isArray(names)) return names?.map(String);
  throw invalid(`${what} must be an array; got ${describe(names)}`);
}

class IsolatedModel implements Model {
  readonly inputNames: readonly string[];
  readonly outputNames: readonly string[];
  readonly inputMetadata: readonly ValueMetadata[];
  readonly outputMetadata: readonly ValueMetadata[];
  readonly quantizesDynamically: boolean;
  readonly #host: Host;
  readonly #index: number;

  constructor(host: Host, index: number, description: Description) {
    this.inputNames = Object.freeze(description.inputMetadata.map(({ name }) => name));
    this.outputNames = Object.freeze(description.outputMetadata.map(({ name }) => name));
    this.inputMetadata = description.inputMetadata;
    this.outputMetadata = description.outputMetadata;
    this.quantizesDynamically = description.quantizesDynamically;
    this.#host = host;
    this.#index = index;
  }

  async run(feeds: unknown, wishes?: unknown): Promise<never> {
    this.#host.throwIfEnded();
    const isOptions = typeof wishes === "object" && !Array.isArray(wishes);
    const options = isOptions
      ? checkedOptions(wishes, ["outputNames", "keep"])
      : { outputNames: wishes };
    const outputNames = checkedNames(options.outputNames, "outputNames");
    const keep = checkedNames(options.keep, "keep") ?? [];
    const stranger = keep.find((name) => !(outputNames ?? this.outputNames).includes(name));
    if (stranger !== undefined) {
      throw invalid(`keep names ${describe(stranger)}, which is not an output of this run`);
    }
    const kept: RunCommand["kept"] = [];
    const others: [string, unknown][] = [];
    for (const [name, feed] of Object.entries(checkedFields(feeds, "feeds"))) {
      if (feed instanceof Kept) kept.push({ name, id: feed.idFor(this.#host) });
      else others.push([name, feed]);
    }
    const command = { index: this.#index, feeds: packFeeds(others), kept, outputNames, keep };
    // Which outputs are kept is for the overloads of `Model` to say.
    return this.#host.run({ kind: "run", ...command }) as Promise<never>;
  }

  stats(): ModelStats {
    return this.#host.stats();
  }

  release(): Promise<void> {
    return this.#host.end(new TensorHeapError("USE_AFTER_RELEASE", "the model has been released"));
  }

  dispose(): void {
    void this.release();
  }

  [Symbol.dispose](): void {
    this.dispose();
  }
}

/** Copied at once, so that what cannot be sent is refused before any download. */
function sendable<T>(options: T): T {
  try {
    return structuredClone(options);
  } catch (cause) {
    throw invalid(
      `an option cannot be sent to the model's worker: ${inert((cause as Error).message)}`,
    );
  }
}

/**
 * Loads several models, such as an encoder and its decoder, into one worker. They share one ORT and
 * one `maxBytes`, and each can be fed what another has kept. Releasing one releases them all.
 */
export async function openModels(
  sources: readonly ModelSource[],
  options?: ModelOptions,
): Promise<Model[]> {
  if (!Array.isArray(sources) || sources.length === 0) {
    throw invalid(`sources must be an array of at least one model; got ${describe(sources)}`);
  }
  const { maxBytes, wasm, ortUrl, ...rest } = checkedFields(options, "options");
  if (ortUrl !== undefined && !isLocation(ortUrl)) {
    throw invalid(`ortUrl must be a string or a URL; got ${describe(ortUrl)}`);
  }
  const settings = checkedSettings(rest);
  const { signal } = settings;
  const setup = sendable({
    sessionOptions: settings.sessionOptions,
    weights: settings.weights,
    lastLogits: settings.lastLogits,
    maxBytes: optionalBytes(maxBytes, "maxBytes"),
    wasm: checkedFields(wasm, "wasm"),
    ortUrl: locateOrt(ortUrl),
  });
  const prepared: Prepared[] = [];
  const host = new Host(prepared, setup);
  let stopListening: (() => void) | undefined;
  /** Each model's download is kept only if the worker's load, which is innermost, succeeds. */
  async function loadFrom(index: number): Promise<Description[]> {
    if (index === sources.length) {
      signal?.throwIfAborted();
      stopListening = signal && onAbort(signal, () => void host.end(signal.reason));
      return host.load();
    }
    const { cacheKey: key } = settings;
    const cacheKey = key && index > 0 ? `${key} (model ${index})` : key;
    return withPrepared(sources[index], { ...settings, cacheKey, forWorker: true }, (model) => {
      prepared.push(model);
      return loadFrom(index + 1);
    });
  }
  try {
    const descriptions = await loadFrom(0);
    return descriptions.map((description, index) => new IsolatedModel(host, index, description));
  } catch (error) {
    await host.end(error);
    throw error;
  } finally {
    stopListening?.();
  }
}

/**
 * Loads a model as `createSession` does, but in a worker, or in Node a process, of its own. That
 * gives it a budget, and lets `release()` return its memory to the system.
 */
export async function openModel(source: ModelSource, options?: ModelOptions): Promise<Model> {
  if (Object(source).InferenceSession) {
    throw invalid(
      "openModel does not take onnxruntime-web, since its worker imports its own: call openModel(source, options)",
    );
  }
  return (await openModels([source], options))[0];
}
