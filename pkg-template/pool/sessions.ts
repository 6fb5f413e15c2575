/** Opening sessions, and finding them again. */
import { checkedLabel, checkedOptions, optionalBytes } from "../core/arguments.js";
import { Owner, poolDisposed, type Core } from "../core/core.js";
import { failure } from "../core/failures.js";
import { siteLines } from "../core/sites.js";
import { ownerOf } from "./owners.js";
import { Session } from "./session.js";

const OPTIONS = ["label", "maxBytes"];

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

export function openSession(core: Core, options: unknown): Session {
  const { label, maxBytes } = checkedOptions(options, OPTIONS);
  const [name, budget] = [checkedLabel(label), optionalBytes(maxBytes, "maxBytes")];
  if (core.root.closing) throw poolDisposed();
  const slot = core.raw.openSession(budget ?? -1);
  if (slot === 0) throw failure(core.root);
  const owner = new Owner(core, slot, ++core.lastSessionId, name, budget);
  core.owners.set(owner.id, owner);
  return sessionOf(owner);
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
