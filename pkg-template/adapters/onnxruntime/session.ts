import { invalid } from "../../base/errors.js";
import { describe } from "../../base/text.js";
import { onAbort } from "../../base/signals.js";
import { bytesOf } from "../../io/data.js";
import { readsFiles } from "./facade.js";
import type { Runtime } from "./runtime.js";
import { loadSession } from "./load.js";
import { checkedSettings, prepare } from "./prepare.js";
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
  const { signal, sessionOptions } = settings;
  if (sessionOptions.maxBytes !== undefined) {
    throw invalid(
      "createSession has no maxBytes, since all sessions share ORT's memory; openModel has",
    );
  }
  const { outline, files, close } = await prepare(source, settings);
  // Reading rows from the caller's bytes would hold all of them, and see later changes to them.
  const weights = settings.weights === "auto" && bytesOf(source) ? "resident" : settings.weights;
  // Stages are loaded in later runs too, which the signal must not cancel.
  const loading = new AbortController();
  const stopListening = signal && onAbort(signal, () => loading.abort(signal.reason));
  const load = { ...settings, outline, files, weights, signal: loading.signal, onRelease: close };
  let session;
  try {
    signal?.throwIfAborted();
    session = await loadSession(ort as Ort<unknown> as Runtime, load);
  } finally {
    stopListening?.();
    if (!session || !readsFiles(session)) close();
  }
  // ORT cannot be interrupted.
  if (signal?.aborted) {
    await session.release();
    throw signal.reason;
  }
  return session as unknown as Session;
}
