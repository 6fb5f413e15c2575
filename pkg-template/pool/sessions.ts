/** Opening sessions, and finding them again. */
import { checkedLabel, checkedOptions, optionalBytes } from "../base/arguments.js";
import { closeOnAbort } from "./cancelling.js";
import { Owner, poolDisposed, type Core } from "../bridge/core.js";
import { checkedSignal } from "../base/signals.js";
import { siteLines } from "../base/sites.js";
import { ownerOf } from "./owners.js";
import { Session } from "./session.js";

export const SESSION_OPTIONS = ["label", "maxBytes", "signal"];

interface Opened {
  /** Weak, since the pool may refer to the session, and both would then be kept for ever. */
  owner: WeakRef<Owner>;
  site: string | undefined;
}

let forgotten: FinalizationRegistry<Opened> | undefined;

function warnIfOpen(opened: Opened): void {
  const [owner, site] = [opened.owner.deref(), opened.site];
  if (owner === undefined || owner.closing) return;
  const message = `tensorheap: ${owner.name} was collected without having been closed, and what it holds stays rented`;
  console.warn("%s", message + siteLines("opened", site));
}

/** Checked `SessionOptions`. */
export interface Terms {
  readonly label: string | undefined;
  readonly maxBytes: number | undefined;
  readonly signal: AbortSignal | undefined;
}

export function checkedTerms(options: unknown, known = SESSION_OPTIONS): Terms {
  const { label, maxBytes, signal } = checkedOptions(options, known);
  return {
    label: checkedLabel(label),
    maxBytes: optionalBytes(maxBytes, "maxBytes"),
    signal: checkedSignal(signal),
  };
}

export function openSession(core: Core, terms: Terms): Session {
  if (terms.signal?.aborted) throw terms.signal.reason;
  if (core.root.closing) throw poolDisposed();
  core.gateway.checkReadyForSession();
  core.checkKernelRoom();
  const slot = core.gateway.change(core.root, (raw) => raw.openSession(terms.maxBytes ?? -1));
  return sessionOf(ownerFor(core, slot, terms));
}

/** Takes up a session that the ledger has just opened. */
export function ownerFor(core: Core, slot: number, { label, maxBytes, signal }: Terms): Owner {
  const owner = new Owner(core, slot, ++core.lastSessionId, label, maxBytes);
  core.owners.set(owner.id, owner);
  if (signal) closeOnAbort(owner, signal);
  return owner;
}

/** For `debug`: warns if the session is collected while it is open. */
export function warnIfForgotten(session: Session, site: string | undefined): void {
  forgotten ??= new FinalizationRegistry(warnIfOpen);
  forgotten.register(session, { owner: new WeakRef(ownerOf(session)), site });
}

/** The handle of an open session. With `debug` the pool holds it weakly, to see it forgotten. */
export function sessionOf(owner: Owner): Session {
  const known = owner.handle instanceof WeakRef ? (owner.handle.deref() as unknown) : owner.handle;
  if (known instanceof Session) return known;
  const session = new Session(owner);
  owner.handle = owner.core.debug ? new WeakRef(session) : session;
  return session;
}
