/** What a call of either loader has in common: its options, and its end with the session. */
import { checkedOptions } from "../../base/arguments.js";
import { invalid } from "../../base/errors.js";
import { onAbort } from "../../base/signals.js";
import { describe } from "../../base/text.js";
import { checkedFileSettings, FILE_OPTIONS, type FileSettings } from "../../io/settings.js";
import { ownerOf } from "../../pool/owners.js";
import type { Session } from "../../pool/session.js";
import type { Filter } from "./survey.js";

function checkedFilter(filter: unknown): Filter | undefined {
  if (filter === undefined) return undefined;
  if (typeof filter !== "function") {
    throw invalid(`filter must be a function; got ${describe(filter)}`);
  }
  return (name) => {
    const answer: unknown = filter(name);
    if (answer instanceof Promise) throw invalid("filter must answer at once, not with a promise");
    return answer;
  };
}

export function releaseAll(tensors: Map<string, Disposable>): void {
  for (const tensor of tensors.values()) tensor[Symbol.dispose]();
  tensors.clear();
}

/** Runs `work`, whose signal also aborts when the session closes. If it fails, `tensors` go. */
export async function inSession<T extends Disposable, Result>(
  session: Session,
  options: unknown,
  work: (tensors: Map<string, T>, settings: FileSettings, filter?: Filter) => Promise<Result>,
): Promise<Result> {
  const owner = ownerOf(session);
  const given = checkedOptions(options, ["filter", ...FILE_OPTIONS]);
  const [settings, filter] = [checkedFileSettings(given), checkedFilter(given.filter)];
  const { signal } = settings;

  const stop = new AbortController();
  const untilClosed = session.use({ dispose: () => stop.abort(owner.closedError()) });
  if (signal?.aborted) stop.abort(signal.reason);
  const stopListening = signal && onAbort(signal, () => stop.abort(signal.reason));
  const tensors = new Map<string, T>();
  try {
    const result = await work(tensors, { ...settings, signal: stop.signal }, filter);
    stop.signal.throwIfAborted();
    return result;
  } catch (error) {
    releaseAll(tensors);
    if (signal?.aborted) throw signal.reason;
    // Only now does the session's error know whether the whole pool was disposed.
    owner.checkOpen();
    throw error;
  } finally {
    stopListening?.();
    if (!session.closed) session.disown(untilClosed);
  }
}
