/** `tensorheap/safetensors`: a safetensors model as tensors of a session, resident or mapped. */
import { Progress } from "../../io/progress.js";
import { loadTogether } from "../../io/together.js";
import type { FileOptions, FileSource } from "../../io/types.js";
import type { MappedTensor } from "../../pool/mapped.js";
import type { Session } from "../../pool/session.js";
import type { Tensor } from "../../pool/tensor.js";
import { inSession, releaseAll } from "./call.js";
import { loadInto } from "./load.js";
import { mapInto, openShards } from "./map.js";
import { survey, withMetadata } from "./survey.js";

/** The options of `openFile`, and a filter. */
export interface LoadOptions extends FileOptions {
  /** Says which tensors are wanted. The others are not downloaded, where the server has ranges. */
  filter?: ((name: string) => boolean) | undefined;
}

/** A model's tensors by name, in the order of the file. */
export interface Weights<T> extends Map<string, T> {
  /** The file's `__metadata__`, or that of all the shards that were opened, where the last one wins. */
  readonly metadata: Record<string, string>;
}

/**
 * Reads a safetensors file, or all shards of an index, straight into tensors of `session`.
 * `onProgress` counts the bytes of the wanted tensors. If the load fails, nothing stays rented.
 */
export function loadSafetensors(
  session: Session,
  source: FileSource,
  options?: LoadOptions,
): Promise<Weights<Tensor>> {
  return inSession(session, options, async (tensors: Map<string, Tensor>, settings, filter) => {
    const progress = new Progress(settings.onProgress);
    const quiet = { ...settings, onProgress: undefined };
    const model = await loadTogether(source, quiet, async (main, beside) => {
      releaseAll(tensors);
      progress.startOver();
      const found = await survey(main, beside, { how: "stream", filter });
      settings.signal?.throwIfAborted();
      await loadInto(tensors, session, found, progress.nextFile());
      return found;
    });
    progress.end();
    return withMetadata(tensors, model);
  });
}

/**
 * Gives a safetensors file, or all shards of an index, as mapped tensors of `session`. It reads only
 * the headers and rents nothing, so the model may be larger than the pool. A URL is downloaded into
 * the cache first, which `onProgress` counts. A file is closed when its last tensor is released.
 */
export function mapSafetensors(
  session: Session,
  source: FileSource,
  options?: LoadOptions,
): Promise<Weights<MappedTensor>> {
  return inSession(session, options, (tensors: Map<string, MappedTensor>, settings, filter) =>
    loadTogether(
      source,
      settings,
      async (main, beside) => {
        const model = await survey(main, beside, { how: "peek", filter });
        return { model, files: await openShards(model) };
      },
      ({ model, files }) => {
        mapInto(tensors, session, model, files);
        return withMetadata(tensors, model);
      },
    ),
  );
}
