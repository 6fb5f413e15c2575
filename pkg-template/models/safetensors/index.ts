import { checkedOptions } from "../../base/arguments.js";
import { checkedSignal, onAbort } from "../../base/signals.js";
import { invalid } from "../../base/errors.js";
import { ownerOf } from "../../pool/owners.js";
import type { Session } from "../../pool/session.js";
import type { Tensor } from "../../pool/tensor.js";
import type { DataSource } from "../../io/data.js";
import { describe } from "../../base/text.js";
import { Load } from "./load.js";

/** Both count the bytes of the wanted tensors, in all shards. */
export interface LoadProgress {
  loadedBytes: number;
  totalBytes: number;
}

export interface LoadOptions {
  /** Says which tensors to load. The others take no memory. */
  filter?: ((name: string) => boolean) | undefined;
  /** Ends the load, with the signal's reason. */
  signal?: AbortSignal | undefined;
  /** Called after each chunk. The last call has `loadedBytes` equal to `totalBytes`. */
  onProgress?: ((progress: LoadProgress) => void) | undefined;
}

/**
 * Reads a safetensors file, or all shards of an index, straight into tensors of `session`. A string
 * is a URL, or in Node a path. If the load fails, nothing stays rented.
 */
export async function loadSafetensors(
  session: Session,
  source: string | URL | DataSource,
  options?: LoadOptions,
): Promise<Map<string, Tensor>> {
  const owner = ownerOf(session);
  const given: LoadOptions = checkedOptions(options, ["filter", "signal", "onProgress"]);
  const { filter = () => true, onProgress = () => {} } = given;
  const signal = checkedSignal(given.signal);
  for (const [name, callback] of Object.entries({ filter, onProgress })) {
    if (typeof callback !== "function")
      throw invalid(`${name} must be a function; got ${describe(callback)}`);
  }

  const stop = new AbortController();
  const untilClosed = session.use({ dispose: () => stop.abort(owner.closedError()) });
  if (signal?.aborted) stop.abort(signal.reason);
  const stopListening = signal && onAbort(signal, () => stop.abort(signal.reason));
  const isWanted = (name: string): unknown => {
    const answer: unknown = filter(name);
    if (answer instanceof Promise) throw invalid("filter must answer at once, not with a promise");
    return answer;
  };
  const load = new Load(session, isWanted, stop.signal, (loadedBytes, totalBytes) =>
    onProgress({ loadedBytes, totalBytes }),
  );
  try {
    await load.run(source);
    stop.signal.throwIfAborted();
    return load.tensors;
  } catch (error) {
    for (const tensor of load.tensors.values()) tensor[Symbol.dispose]();
    if (signal?.aborted) throw signal.reason;
    // Only now does the session's error know whether the whole pool was disposed.
    owner.checkOpen();
    throw error;
  } finally {
    stopListening?.();
    if (!session.closed) session.disown(untilClosed);
  }
}
