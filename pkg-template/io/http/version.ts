/** Telling one version of a server's file from the next, and HTTP's rules for keeping it. */
import CachePolicy from "http-cache-semantics";
import { sha256 } from "../digests.js";

export interface Version {
  readonly etag: string | undefined;
  readonly lastModified: string | undefined;
  /** Stands for the path that redirects ended at, if any. Files of two paths may have the same tag. */
  readonly place: string;
}

export function versionOf({ headers, url }: Response, wasRedirected: boolean): Version {
  const lastModified = headers.get("last-modified") ?? "";
  // It counts in seconds, so a file that is younger than that may change again and keep it.
  const nowMs = Date.parse(headers.get("date") ?? "") || Date.now();
  return {
    etag: headers.get("etag") || undefined,
    lastModified: nowMs - Date.parse(lastModified) >= 1000 ? lastModified : undefined,
    place: wasRedirected && url ? sha256(new URL(url).pathname).slice(0, 16) : "",
  };
}

const isWeak = (etag: string) => etag.startsWith("W/");
/** Servers mark the tag as weak when they compress, which they do not for a range. */
const opaque = (etag: string | undefined) => etag?.replace(/^W\//, "");

/** Whether the server can be asked if this version still holds. */
export function canCheck({ etag, lastModified }: Version): boolean {
  return etag !== undefined || lastModified !== undefined;
}

/** Whether bytes of two responses of this version may be joined. A weak tag alone does not say so. */
export function canJoin({ etag, lastModified }: Version): boolean {
  return (etag !== undefined && !isWeak(etag)) || lastModified !== undefined;
}

export function ifChanged({ etag, lastModified }: Version): Record<string, string> {
  if (etag) return { "if-none-match": etag };
  return lastModified ? { "if-modified-since": lastModified } : {};
}

export function ifUnchanged({ etag, lastModified }: Version): Record<string, string> {
  const validator = etag === undefined ? lastModified : !isWeak(etag) && etag;
  return validator ? { "if-range": validator } : {};
}

/** `isConfirmed` says that the server has compared them itself, and need not repeat its validators. */
export function isSame(known: Version, now: Version, isConfirmed: boolean): boolean {
  const agree = (ours?: string, theirs?: string) =>
    ours === undefined || (theirs === undefined ? isConfirmed : ours === theirs);
  const hasStrongTag = known.etag !== undefined && !isWeak(known.etag);
  return (
    canCheck(known) &&
    known.place === now.place &&
    agree(opaque(known.etag), opaque(now.etag)) &&
    (hasStrongTag || agree(known.lastModified, now.lastModified))
  );
}

/** What the rules make of a response. */
export interface Keeping {
  readonly isAllowed: boolean;
  readonly headers: Record<string, string>;
  readonly freshUntilMs: number;
}

const LASTING_HEADERS = ["cache-control", "expires", "pragma", "vary"];

/** `earlier` are the headers of the stored response, which a 304 need not repeat. */
export function keepingOf(
  { headers: given }: Response,
  wasRedirected: boolean,
  earlier: Record<string, string> = {},
): Keeping {
  const pick = (names: string[]) =>
    Object.fromEntries([...given].filter(([name]) => names.includes(name)));
  const headers = { ...earlier, ...pick(LASTING_HEADERS) };
  const policy = new CachePolicy(
    { headers: {} },
    { status: 200, headers: { ...headers, ...pick(["date", "age"]) } },
    // A guessed lifetime would keep a changed model stale.
    { shared: false, cacheHeuristic: 0 },
  );
  // The redirect's own headers are hidden from us, and it may lead elsewhere next time.
  const freshSeconds = wasRedirected ? 0 : policy.maxAge() - policy.age();
  return { isAllowed: policy.storable(), headers, freshUntilMs: Date.now() + 1000 * freshSeconds };
}

/**
 * Stands for the request's headers that a response depends on. Undefined if it depends on one that
 * we cannot see, so that we cannot tell one user from the next, unless the app has `namedTheUser`.
 */
export function variantOf(
  { vary = "" }: Record<string, string>,
  sent: Readonly<Record<string, string>>,
  namedTheUser: boolean,
): string | undefined {
  const names = vary.toLowerCase().split(/\s*,\s*/);
  const isUnseen = (name: string) => /^(cookie|authorization)$/.test(name) && !(name in sent);
  if (names.includes("*") || (!namedTheUser && names.some(isUnseen))) return undefined;
  return sha256(JSON.stringify(names.map((name) => sent[name])));
}
