import { invalid } from "../../base/errors.js";
import { describe } from "../../base/text.js";
import { loadSession } from "./load.js";
import { checkedSettings, prepare } from "./prepare.js";
import type { LoadOptions, ModelSource, Ort } from "./types.js";
import { checkVersion } from "./version.js";

/**
 * Like `ort.InferenceSession.create`, but holds the weights once while it loads, not three times.
 * The session is ORT's own, and gives the same bits. `options` are ORT's, and `LoadOptions`.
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
  const { model, layout, close } = await prepare(source, settings);
  const load = { model, layout, sessionOptions, signal };
  const session = await loadSession(ort as Ort<Session>, load).finally(close);
  // ORT cannot be interrupted.
  if (signal?.aborted) {
    await session.release();
    throw signal.reason;
  }
  return session;
}
