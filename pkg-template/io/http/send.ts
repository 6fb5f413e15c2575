/** Sending a request so that its credentials reach no other origin, and no message. */
import { nameOfUrl } from "../data.js";
import type { FileOptions } from "../types.js";

const MAX_REDIRECTS = 20;

type Fields = Readonly<Record<string, string>>;

/** A URL, and the credentials that are meant for its origin. */
export class Address {
  /** Without a user and a password, which `fetch` refuses. */
  readonly url: string;
  readonly origin: string;
  readonly name: string;
  readonly credentials: Fields;
  readonly #secrets: string[];

  /** `headers` are used only if the URL is of `headersOrigin`. */
  constructor(given: string, headers: Fields, headersOrigin: string) {
    const url = new URL(given);
    const { username, password, search, origin } = url;
    // `unescape` gives a character for each byte, as `btoa` needs.
    const basic = (username || password) && btoa(unescape(`${username}:${password}`));
    url.username = url.password = url.hash = "";
    [this.url, this.origin, this.name] = [url.href, origin, nameOfUrl(url.href)];
    this.credentials = {
      ...(basic && { authorization: `Basic ${basic}` }),
      ...(origin === headersOrigin && headers),
    };
    const values = [...url.searchParams.values(), ...Object.values(this.credentials)];
    // Shorter ones are no secret, and would blot out a status.
    const words = values.flatMap((value) => value.split(" ")).filter(({ length }) => length > 5);
    this.#secrets = [search, password, ...words].filter(({ length }) => length > 1);
  }

  /** Why a request failed. Engines, and callers' own `fetch`, quote what they were given. */
  explain(error: unknown): string {
    // Node's `fetch` says only "fetch failed", and keeps the reason as the cause.
    const reason = (error instanceof TypeError && error.cause) || error;
    const { message, code } = Object(reason) as { message?: unknown; code?: unknown };
    const text = String(message || code || reason);
    return this.#secrets.reduce((rest, secret) => rest.replaceAll(secret, "…"), text);
  }
}

/**
 * `fetch` drops `Authorization` when a redirect leaves the origin, but passes on any other header.
 * So with one of those, redirects are followed here.
 */
export async function send(
  address: Address,
  asked: Fields,
  { signal, fetch: given }: { signal: AbortSignal; fetch: FileOptions["fetch"] },
): Promise<{ response: Response; wasRedirected: boolean }> {
  const request = (url: string, credentials: Fields, redirect: RequestRedirect) =>
    // The browser's own cache would hold a second copy, and could answer with a stale one.
    (given ?? fetch)(url, {
      headers: { ...credentials, ...asked },
      cache: "no-store",
      redirect,
      signal,
    });
  const { authorization, ...others } = address.credentials;
  const safe: Fields = authorization ? { authorization } : {};
  const isHome = (url: string) => new URL(url).origin === address.origin;

  let url = address.url;
  for (let count = 0; count <= MAX_REDIRECTS; count++) {
    const isByHand = isHome(url) && Object.keys(others).length > 0;
    let response = await (isByHand
      ? request(url, address.credentials, "manual")
      : request(url, isHome(url) ? safe : {}, "follow"));
    let next: string | undefined;
    if (response.type === "opaqueredirect") {
      // A browser does not say where it leads, so that is learnt without the other headers.
      response = await request(url, safe, "follow");
      if (response.redirected && isHome(response.url)) next = response.url;
    } else if ([301, 302, 303, 307, 308].includes(response.status)) {
      next = response.headers.get("location") ?? undefined;
    }
    if (next === undefined) return { response, wasRedirected: count > 0 || response.redirected };
    await response.body?.cancel();
    url = new URL(next, url).href;
  }
  throw new Error(`it has more than ${MAX_REDIRECTS} redirects`);
}
