/** Sessions that an `AbortSignal` closes. */
import { close } from "./closing.js";
import type { Owner } from "../bridge/core.js";
import { onAbort } from "../base/signals.js";

export function closeOnAbort(owner: Owner, signal: AbortSignal): void {
  if (signal.aborted) cancel(owner, signal);
  else owner.stopListening = onAbort(signal, () => cancel(owner, signal));
}

function cancel(owner: Owner, signal: AbortSignal): void {
  if (owner.closing) return;
  owner.cancellation = { reason: signal.reason, errors: [] };
  try {
    close(owner, undefined);
  } catch (error) {
    // `abort()` has no way to throw, so the session's own `close()` does.
    if (owner.closing) owner.cancellation.errors.push(error);
    // It was refused: this is inside a call of the pool, or the stack is nearly full.
    else void Promise.resolve().then(() => cancel(owner, signal));
  }
}
