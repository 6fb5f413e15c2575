/** The link between a `Session` and its state, for the modules that cannot import `Session`. */
import type { Owner } from "../bridge/core.js";
import { invalid } from "../base/errors.js";
import { describe } from "../base/text.js";

/** A {@link Session}, where it is only the one that receives a rental. */
export interface AnySession {
  readonly id: number;
  readonly closed: boolean;
  close(): void;
}

/**
 * A key that only the package knows.
 * @internal
 */
export const OWNER = Symbol("owner");

/** @internal */
export function ownerOf(session: unknown): Owner {
  const owner = (session as { [OWNER]?: Owner } | null | undefined)?.[OWNER];
  if (owner === undefined) throw invalid(`expected a session; got ${describe(session)}`);
  return owner;
}
