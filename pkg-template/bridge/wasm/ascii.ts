/** Text to and from bytes, with the language alone: an AudioWorklet has no more. */

const BASE64 = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

/** For an inlined module. */
export function fromBase64(text: string): Uint8Array {
  const values = new Uint8Array(128);
  for (let value = 0; value < BASE64.length; value++) values[BASE64.charCodeAt(value)] = value;
  const valueAt = (index: number): number => values[text.charCodeAt(index)] as number;
  const digitCount = text.includes("=") ? text.indexOf("=") : text.length;
  return new Uint8Array(Math.floor(0.75 * digitCount)).map((_, index) => {
    const first = Math.floor(index / 0.75);
    return ((valueAt(first) << 6) | valueAt(first + 1)) >> (4 - 2 * (index % 3));
  });
}

/** The glue's `TextDecoder`. The module passes only names and messages of its own, all ASCII. */
export class AsciiDecoder {
  decode(bytes: Iterable<number> = []): string {
    return String.fromCharCode(...bytes);
  }
}
