/**
 * Has transformers.js build a model around sessions of ours. It has no option for that, and hooks
 * in its `env` would reach every other load, so this goes through the options of the one load.
 *
 * `from_pretrained` starts all of a model's sessions in one synchronous step. For each, it
 *   1. puts `subfolder` in the file's path, where ours throws, so that nothing is fetched;
 *   2. asks `use_external_data_format` whether it has the file's name, and then the bare name.
 * Still in that step, it hands the sessions' promise to `Promise.all`. That is wrapped until the
 * next microtask, to turn our own exception into our sessions; all else passes through it. With a
 * transformers.js that does otherwise, the load rejects with `NotDiverted`.
 */

/** Such as `decoder_model_merged` and `decoder_model_merged_q4.onnx`. */
export interface WantedFile {
  readonly bareName: string;
  readonly fileName: string;
}

export class NotDiverted extends Error {}

type All = (this: unknown, items: unknown) => Promise<unknown>;

/** What `Promise.all` was before the loads of this moment wrapped it. */
let unwrapped: All | undefined;

function recoverInPromiseAll(recover: (error: unknown) => unknown): void {
  const all = Promise.all as All;
  const wrapped: All = function (items) {
    const recovered = (item: unknown) => (item instanceof Promise ? item.catch(recover) : item);
    return all.call(this, Array.isArray(items) ? items.map(recovered) : items);
  };
  if (!Reflect.set(Promise, "all", wrapped) || unwrapped) return;
  unwrapped = all;
  queueMicrotask(() => {
    Reflect.set(Promise, "all", unwrapped);
    unwrapped = undefined;
  });
}

/** The options that make a load take its sessions from `open`. */
export function diverting(open: (files: WantedFile[]) => Promise<object>): object {
  const diversion = new NotDiverted();
  const names: string[] = [];
  let sessions: Promise<object> | undefined;
  const recover = (error: unknown) => {
    if (error !== diversion) throw error;
    const files = names.flatMap((fileName, index) =>
      index % 2 === 0 ? { fileName, bareName: names[index + 1] } : [],
    );
    const isAsExpected = ({ fileName, bareName }: WantedFile) =>
      fileName.endsWith(".onnx") && fileName.startsWith(bareName);
    if (files.length === 0 || !files.every(isAsExpected)) throw error;
    return (sessions ??= open(files));
  };
  return {
    subfolder: {
      toString() {
        if (names.length === 0) recoverInPromiseAll(recover);
        throw diversion;
      },
    },
    use_external_data_format: { hasOwnProperty: (name: string) => void names.push(name) },
  };
}

const MAIN_FILES = ["model", "language_model", "encoder_model"];

/**
 * transformers.js knows each session by its file's bare name, except that it calls the main one
 * `model`. Not every architecture has a main one, so that session keeps its name too, unlisted.
 */
export function byKey<Session>(files: WantedFile[], sessions: Session[]): Record<string, Session> {
  const main = files.find(({ bareName }) => MAIN_FILES.includes(bareName)) ?? files[0];
  const keyed: Record<string, Session> = {};
  files.forEach((file, index) => {
    const value = sessions[index];
    const open = { writable: true, configurable: true };
    Object.defineProperty(keyed, file.bareName, { value, enumerable: file !== main, ...open });
    if (file === main) Object.defineProperty(keyed, "model", { value, enumerable: true, ...open });
  });
  return keyed;
}
