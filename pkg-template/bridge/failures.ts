/** Turns what the module reported into an error that says what to change. */
import { invalid, TensorHeapError } from "../base/errors.js";
import { quote } from "../base/text.js";
import type { Core, Lease, Note, Owner, Scope } from "./core.js";
import { outOfMemory } from "./out-of-memory.js";
import type { Damage, Failure } from "./port.js";
import { siteLines } from "../base/sites.js";

export function errorFor(reported: Failure, owner: Owner, requestedBytes: number): TensorHeapError {
  switch (reported.kind) {
    case "refusal":
      return invalid(reported.why);
    case "shortage":
      return outOfMemory(owner, requestedBytes, reported);
    case "damage":
      return guardCorrupted(owner.core, reported);
    case "unknown pointer":
      return new TensorHeapError("UNKNOWN_POINTER", "the address is not that of a live malloc");
  }
}

function guardCorrupted(core: Core, { id, ptr, bytes, offset }: Damage): TensorHeapError {
  const rental = core.noteOf({ id, noted: core.gateway.call((raw) => raw.isNoted(id)) });
  const item = rental?.items?.get(ptr);
  const { label, site } = (item?.bytes === bytes ? item : rental) ?? {};
  const side = offset < 0 ? "before" : "after";
  return new TensorHeapError(
    "GUARD_CORRUPTED",
    `the guard ${side} ${nameOf("tensor", label)} (${bytes} bytes at ${ptr}) was overwritten, ` +
      `first at offset ${offset}${siteLines("rented", site)}`,
    { label, side, offset },
  );
}

export function nameOf(what: string, label: string | undefined): string {
  return label === undefined ? `the ${what}` : `${what} ${quote(label)}`;
}

/** For a handle whose lease is dead, or whose own `scope` has ended. */
export function useAfterRelease(
  what: string,
  lease: Lease,
  note: Note | undefined,
  scope?: Scope,
): TensorHeapError {
  const { owner } = lease;
  const ended: Scope | undefined = scope?.ended ? scope : lease.ended ? lease : undefined;
  if (owner.cancellation && !ended) {
    return new TensorHeapError(
      "USE_AFTER_RELEASE",
      `${nameOf(what, note?.label)} was released when ${owner.name} was cancelled${siteLines("rented", note?.site)}`,
      { cause: owner.cancellation.reason },
    );
  }
  const how = ended
    ? (ended.how ?? "")
    : owner.core.disposed
      ? " when its pool was disposed"
      : ` when ${owner.name} closed`;
  const sites =
    siteLines("rented", note?.site) +
    siteLines("released", ended ? ended.endSite : owner.closeSite);
  const hint = owner.core.debug ? "" : ". A pool made with `debug: true` says where";
  return new TensorHeapError(
    "USE_AFTER_RELEASE",
    `${nameOf(what, note?.label)} was released${how}${hint}${sites}`,
  );
}
