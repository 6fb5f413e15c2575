/** `pool.admit`: a session with room set aside for it, as soon as there is that much. */
import { checkedBytes, checkedFields } from "../base/arguments.js";
import type { Core } from "../bridge/core.js";
import { waitFor } from "./waiting.js";
import type { Session, SessionOptions } from "./session.js";
import { checkedTerms, ownerFor, SESSION_OPTIONS, sessionOf, warnIfForgotten } from "./sessions.js";

export interface AdmitOptions extends SessionOptions {
  /** The room that other sessions cannot take. Padding, guards and page tables count against it. */
  reserveBytes: number;
}

const OPTIONS = ["reserveBytes", ...SESSION_OPTIONS];

/** @internal */
export async function admit(
  core: Core,
  options: unknown,
  site: string | undefined,
): Promise<Session> {
  const terms = checkedTerms(options, OPTIONS);
  const bytes = checkedBytes(checkedFields(options, "options").reserveBytes, "reserveBytes");
  const { maxBytes = -1, signal } = terms;
  const owner = await waitFor(core, {
    owner: undefined,
    bytes,
    signal,
    check: (raw) => raw.reservableBytes(bytes, maxBytes),
    call: (raw) => raw.admit(bytes, maxBytes),
    grant: (slot) => ownerFor(core, slot, terms),
  });
  // Other code has run since the grant.
  if (owner.cancellation) throw owner.cancellation.reason;
  owner.checkOpen();
  const session = sessionOf(owner);
  if (core.debug) warnIfForgotten(session, site);
  return session;
}
