import { invalid } from "../../base/errors.js";
import { describe } from "../../base/text.js";
import { onAbort } from "../../base/signals.js";
import { bytesOf } from "../../io/data.js";
import { readsFiles } from "./facade.js";
import type { Runtime } from "./runtime.js";
import { loadSession } from "./load.js";
import { withPrepared, type Prepared } from "./prepare.js";
import { checkedSettings, type Settings } from "./settings.js";
import type { LoadOptions, ModelSource, Ort } from "./types.js";
import { checkVersion } from "./version.js";

/**
 * Like `ort.InferenceSession.create`, but holds the weights once while it loads, not three times,
 * and leaves embedding tables in the file. The result is an `ort.InferenceSession` with the model's
 * own inputs and outputs, and it gives the same bits. Release it to close the file.
 *
 * @param options - ORT's session options, and {@link LoadOptions}.
 */
export async function createSession<Session extends { release(): Promise<void> }, Options = object>(
  ort: Ort<Session, Options>,
  source: ModelSource,
  options?: Omit<Options, "externalData"> & LoadOptions,
): Promise<Session> {
  if (typeof ort?.InferenceSession?.create !== "function") {
    throw invalid(`the first argument must be the module onnxruntime-web; got ${describe(ort)}`);
  }
  checkVersion(ort);
  const settings = checkedSettings(options);
  if (settings.sessionOptions.maxBytes !== undefined) {
    throw invalid(
      "createSession has no maxBytes, since all sessions share ORT's memory; openModel has",
    );
  }
  // Reading rows from the caller's bytes would hold all of them, and see later changes to them.
  const listed = Array.isArray(options?.externalData) ? options.externalData : [];
  const hasBytes = [source, ...listed.map(({ data }) => data)].some((one) => bytesOf(one));
  const weights = settings.weights === "auto" && hasBytes ? "resident" : settings.weights;
  const load = (prepared: Prepared) =>
    loadHere(ort as Ort<unknown> as Runtime, prepared, { ...settings, weights });
  return withPrepared(source, settings, load) as Promise<unknown> as Promise<Session>;
}

async function loadHere(ort: Runtime, { outline, files, close }: Prepared, settings: Settings) {
  const { signal } = settings;
  // Stages are loaded in later runs too, which the signal must not cancel.
  const loading = new AbortController();
  const stopListening = signal && onAbort(signal, () => loading.abort(signal.reason));
  const load = { ...settings, outline, files, signal: loading.signal, onRelease: close };
  let session;
  try {
    signal?.throwIfAborted();
    session = await loadSession(ort, load);
  } finally {
    stopListening?.();
    if (!session || !readsFiles(session)) await close();
  }
  // ORT cannot be interrupted.
  if (signal?.aborted) {
    await session.release();
    throw signal.reason;
  }
  return session;
}
