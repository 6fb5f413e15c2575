/** From what the caller names to a model's outline, and the open files that hold its weights. */
import type { OpenFile } from "../../io/file.js";
import { missingExternal } from "../../io/locations.js";
import { openTogether } from "../../io/together.js";
import { openOutline, type Outline } from "../../models/onnx/outline.js";
import type { Settings } from "./settings.js";

export interface Prepared {
  readonly outline: Outline;
  readonly files: OpenFile[];
  close(): Promise<void>;
}

/**
 * Gives `load` the model, whose files are then its to close. If it fails they are closed, and a
 * download that it may have failed on does not stay in the cache.
 */
export function withPrepared<Result>(
  source: unknown,
  settings: Settings,
  load: (prepared: Prepared) => Promise<Result>,
): Promise<Result> {
  return openTogether(
    source,
    settings,
    (main, beside) => {
      const openExternal = async (location: string) =>
        beside(location, await settings.externalData(location)).catch((error: unknown) => {
          throw missingExternal(error, location, main.name);
        });
      return openOutline(main, openExternal, settings.signal);
    },
    ({ outline, files }) => {
      const close = async () => void (await Promise.all(files.map((file) => file.close())));
      return load({ outline, files, close });
    },
  );
}
