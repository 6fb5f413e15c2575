/** Ending a session: adopted resources first, then its rentals. */
import { invalid } from "../base/errors.js";
import { describe } from "../base/text.js";
import type { Core, Owner } from "../bridge/core.js";
import "../base/symbols.js";

/** Anything that a session can adopt, such as another runtime's tensor. */
export type Resource = { dispose(): unknown } | { [Symbol.dispose](): unknown };

export function disposerOf(resource: unknown): () => unknown {
  const methods = resource as Partial<Record<string | symbol, unknown>> | null | undefined;
  const method = methods?.[Symbol.dispose] ?? methods?.dispose;
  if (typeof method === "function") return method as () => unknown;
  throw invalid(`a resource needs a dispose() or Symbol.dispose method; got ${describe(resource)}`);
}

/** Runs every step, then throws the first error. */
export function completing<T>(items: Iterable<T>, step: (item: T) => void): void {
  const errors: unknown[] = [];
  for (const item of items) {
    try {
      step(item);
    } catch (error) {
      if (errors.length === 0) errors.push(error);
    }
  }
  if (errors.length > 0) throw errors[0];
}

function disposeAdopted({ adopted }: Owner): void {
  if (adopted === undefined) return;
  // One resource's dispose() may disown another.
  completing([...adopted].reverse(), (resource) => {
    if (adopted.delete(resource)) disposerOf(resource).call(resource);
  });
}

function releaseRentals(owner: Owner): void {
  const { core } = owner;
  // An adopted resource may have disposed of the pool.
  if (core.disposed) return;
  core.gateway.change(
    owner,
    (raw) => raw.closeSession(owner.slot),
    0,
    () => {
      owner.closed = true;
      owner.stopListening?.();
      core.owners.delete(owner.id);
      for (const watcher of core.watchers) watcher.closed?.(owner);
    },
  );
}

export function close(owner: Owner, site: string | undefined): void {
  if (owner.closing) {
    if (owner.cancellation?.errors.length) throw owner.cancellation.errors.pop();
    return;
  }
  owner.core.gateway.checkReady();
  owner.closing = true;
  owner.closeSite = site;
  if (owner.adopted === undefined) releaseRentals(owner);
  else completing([disposeAdopted, releaseRentals], (step) => step(owner));
}

/** Closes every session, newest first, and drops the memory. */
export function closeAll(core: Core, site: string | undefined): void {
  if (core.root.closing) return;
  core.gateway.checkReady();
  const owners = [...core.owners.values()].reverse();
  // All are marked first, so that a resource's dispose() cannot open a session that is then missed.
  for (const owner of owners) {
    owner.closing = true;
    owner.closeSite ??= site;
  }
  const steps = [
    ...owners.map((owner) => () => disposeAdopted(owner)),
    ...owners.map((owner) => () => releaseRentals(owner)),
    () => core.drop(),
  ];
  completing(steps, (step) => step());
}
